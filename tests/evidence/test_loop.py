"""A quick share of the simulation of the whole loop. `make simulate` runs 2,000 histories."""

from functools import cache

import pytest

from audits.evidence import roles, verdict
from audits.evidence.erased import Erasures, Missing
from audits.evidence.roles import Origin, Role
from loadtest.simulations.loop import reports
from loadtest.simulations.loop.history import History
from loadtest.simulations.loop.promises import figures
from loadtest.simulations.loop.run import BrokenInvariant, run

SEEDS = range(20)


@cache
def result_of(seed):
    return run(History.of(seed))


@pytest.mark.slow
def test_random_histories_keep_every_promise():
    found = figures([result_of(seed) for seed in SEEDS])
    assert [str(figure) for figure in found if figure.is_refuted] == []
    assert all(len(figure.outcomes) >= 2 for figure in found)


@pytest.mark.slow
def test_a_seed_decides_the_whole_history():
    assert run(History.of(3)) == result_of(3)


def first_failure(is_relevant):
    """Return the message of the first random history that breaks an invariant."""
    with pytest.raises(BrokenInvariant) as failure:
        any(not run(history) for history in map(History.of, range(200)) if is_relevant(history))
    return str(failure.value)


@pytest.mark.slow
def test_random_seeds_catch_seen_texts_being_exempt_from_watching(monkeypatch):
    monkeypatch.setattr(roles, "_IF_SEEN", roles._IF_SEEN & ~Role.WATCHES)
    message = first_failure(lambda history: history.ending == "flood of a seen text")
    assert "a false certificate was never revoked: History(seed=" in message


@pytest.mark.slow
def test_random_seeds_catch_volunteered_labels_judging_a_model(monkeypatch):
    monkeypatch.setitem(roles._ROLES, Origin.VOLUNTEERED, Role.TRAINS | Role.JUDGES)
    monkeypatch.setattr(verdict, "takes_uniform_only", lambda _: False)
    message = first_failure(
        lambda history: history.learn != "off" and not history.has_correct_labels
    )
    assert "labels that nobody asked for judged a model" in message
    assert "a caller" in message


@pytest.mark.slow
def test_random_seeds_catch_a_report_that_forgets_erased_draws(monkeypatch):
    monkeypatch.setattr(reports, "with_erased", lambda stored, *_: stored)
    assert "erasing the mistakes met a target" in first_failure(lambda _: True)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before review", "after review"])
def test_histories_catch_a_certificate_that_forgets_erased_draws(monkeypatch, moment):
    history = History(0, accuracy=0.8, learn="auto", erases_mistakes=moment)
    assert not run(history).has_invalid_certificate
    monkeypatch.setattr(Erasures, "missing_from", lambda *_: Missing())
    assert run(history).has_invalid_certificate
