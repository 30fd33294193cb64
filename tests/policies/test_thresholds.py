"""Certified thresholds. `make simulate` runs the simulations in full."""

import pytest

from loadtest.simulations import certificates as sim
from policies.thresholds import certify, certify_file, threshold_for

RUNS = 100


@pytest.mark.parametrize("kind", [sim.smooth_scores, sim.tied_scores])
def test_a_certified_threshold_keeps_its_error_and_automates_no_less_than_mapie(kind):
    found = sim.thresholds(sim.simulated(kind), RUNS)
    assert found["one look"][0] <= 0.05
    assert found["as served"][0] <= 0.05
    assert found["one look"][1] >= found["MAPIE"][1]
    assert found["as served"][1] > 0.3


def test_equal_scores_stay_together():
    checks = [(1.0, True)] * 500 + [(1.0, False)] * 100
    assert threshold_for(checks, 0.05) is None
    assert "out of reach" in certify_file(checks, 0.05).reason


def test_looks_come_at_preset_sizes_and_say_what_is_missing():
    sure = [(0.9, True)] * 250
    waiting = certify(sure[:-10], 0.05)
    assert (waiting.threshold, waiting.labels_missing, certify(sure, 0.05).threshold) == (
        None,
        10,
        0.9,
    )


def test_later_errors_above_the_threshold_revoke_it_and_the_looks_start_again():
    sure, wrong = [(0.9, True)] * 5000, [(0.9, False)] * 7
    assert certify(sure + [(0.5, False)] * 50, 0.05).threshold == 0.9
    revoked = certify(sure + wrong, 0.05)
    assert (revoked.threshold, revoked.labels_missing) == (None, 250)
    assert "contradicted" in revoked.reason
    assert certify(sure + wrong + sure[:250], 0.05).threshold == 0.9
    assert certify(wrong, 0.05, from_file=sure).threshold is None
