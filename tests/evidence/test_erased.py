"""Erasing decisions never earns a certificate, and costs one only where it hides too much."""

from dataclasses import replace

import pytest
from msgspec import structs

from audits.evidence.certificates import learn_policies
from audits.evidence.erased import Erasures
from audits.evidence.items import Reading
from audits.evidence.subject import Scoring
from audits.observations import Pick, RuleScores
from audits.summary import band_of
from policies.taxonomy import NodeSpec, Taxonomy
from tests.evidence.scenario import (
    MODELS,
    answered_by,
    certificate,
    concluded,
    erased,
    items,
    mixed,
    subject,
)

# The first test comes at 125 labels.
PROMISE = {"max_error": 0.1}
REASONS = ["spot_check", "uncertified"]


def is_wrong(item):
    return not item.was_right


def without_turn(item):
    return replace(item, draw=structs.replace(item.draw, turn=None))


def unanswered(item):
    return replace(without_turn(item), reference=None)


def erasing(drawn, chosen, state=lambda item: item):
    """`state` turns an item into what it was when it was erased."""
    return [erased(state(item)) if chosen(item) else item for item in drawn]


def every(drawn, step):
    ids = {item.id for item in drawn[step - 1 :: step]}
    return lambda item: item.id in ids


def of_customers(drawn, *names):
    return [
        replace(item, segments={"customer": names[n % len(names)]}) for n, item in enumerate(drawn)
    ]


def replayed(drawn):
    """The items as a new model sees them, which is as right as the old one was, and 95% sure."""
    return answered_by(drawn, lambda item: item.was_right)


def threshold(drawn, **settings):
    return certificate(concluded(drawn, **PROMISE | settings)).threshold


def test_erasing_the_mistakes_earns_no_certificate_and_undoes_no_revocation():
    for drawn in (mixed(300, wrong_one_in=5), [*items(200), *mixed(40, wrong_one_in=2)]):
        assert threshold(erasing(drawn, is_wrong)) is None
        assert threshold([item for item in drawn if item.was_right])


@pytest.mark.parametrize("reason", REASONS)
@pytest.mark.parametrize("state", [unanswered, without_turn])
def test_nor_does_erasing_them_before_their_turn(reason, state):
    assert threshold(erasing(mixed(900, 4, reason=reason), is_wrong, state)) is None


def test_drift_shows_though_its_mistakes_are_erased_unanswered():
    drawn = [*items(200), *mixed(40, wrong_one_in=2), *items(1)]
    found = certificate(concluded(erasing(drawn, is_wrong, unanswered), **PROMISE))
    assert (found.threshold, found.to_review) == (None, 0)
    assert found.reason.startswith("erasures took too many of the draws")


def test_erased_mistakes_are_in_the_first_test_where_all_draws_had_their_turn_at_once():
    drawn = [replace(item, draw=structs.replace(item.draw, turn=1e5)) for item in mixed(166, 4)]
    assert threshold(erasing(drawn, is_wrong, without_turn)) is None


def test_keeping_only_a_few_picked_draws_earns_no_certificate():
    drawn = items(3000)
    is_kept = every(drawn, 20)
    left = [item if is_kept(item) else erased(unanswered(item), 7 * 86400) for item in drawn]
    assert threshold(left) is None


@pytest.mark.parametrize("served_probability", [0.3, 0.95, 0.99])
@pytest.mark.parametrize("state", [unanswered, lambda item: item], ids=["waiting", "answered"])
def test_another_model_is_not_certified_on_what_is_left(state, served_probability):
    drawn = replayed(mixed(900, 4, served_probability=served_probability))
    assert threshold(erasing(drawn, is_wrong, state)) is None
    assert threshold([item for item in drawn if item.was_right])


def test_nor_is_a_model_version_that_answered_earlier():
    drawn = erasing(mixed(900, 4), is_wrong)
    kept, gone = ([item for item in drawn if item.is_erased == flag] for flag in (False, True))
    (learned,) = learn_policies(kept, subject(**PROMISE), ("newer",), erasures=Erasures(gone))
    assert learned.certificates_for(MODELS)[""].threshold is None


def test_a_better_model_is_certified_on_the_decisions_after_the_erased_mistakes():
    before = erasing(replayed(mixed(2000, 4, served_by="old")), is_wrong)
    found = certificate(concluded([*before, *items(125)], **PROMISE))
    assert (found.threshold, found.labels) == (0.95, 125)
    assert found.revoked_at is None


@pytest.mark.parametrize("state", [unanswered, lambda item: item], ids=["waiting", "answered"])
def test_a_customer_s_erased_mistakes_count_against_that_customer_alone(state):
    drawn = erasing(of_customers(mixed(1200, 8), "sound", "poor"), is_wrong, state)
    found = concluded(drawn, max_error_by="customer", **PROMISE).state.certificates
    assert {group: found[0, group].threshold for _, group in found} == {"sound": 0.95, "poor": None}


def test_a_forecast_names_no_customer_since_it_would_outlast_their_erasure():
    drawn = of_customers(items(125), "acme")
    served, coming = (concluded(found, max_error_by="customer", **PROMISE) for found in (drawn, []))
    lost = served.state.lost_to(coming.state)
    assert lost == "would lose its certificate for a segment: no label tests it"


def test_erased_mistakes_count_against_a_threshold_for_parents():
    leaves = {"a": ("pass", "near"), "b": ("fail", "far")}
    tree = {name: NodeSpec(children=dict.fromkeys(leaves[name], NodeSpec())) for name in leaves}
    taxonomy = Taxonomy(NodeSpec(children=tree))
    scoring = Scoring(taxonomy, ("marginal",))
    of = replace(subject(parents=True, **PROMISE), taxonomy=taxonomy, scoring=scoring)

    def with_path(item):
        pick = Pick("pass" if item.was_right else "fail", 0.5, path=[0.9, 0.5])
        return replace(
            item, readings=[Reading(MODELS, RuleScores({"marginal": pick}), False, True)]
        )

    drawn = [*map(with_path, mixed(900, 4, probability=0.5))]
    assert certificate(concluded(erasing(drawn, is_wrong), of)).threshold is None


def test_a_customer_who_was_served_like_the_others_is_forgotten_whole():
    drawn = mixed(900, wrong_one_in=25)
    for sample in (drawn, replayed(drawn)):
        left = erasing(sample, every(drawn, 3))
        kept = [item for item in left if not item.is_erased]
        assert certificate(concluded(left, **PROMISE)) == certificate(concluded(kept, **PROMISE))


def leaving(drawn, state=unanswered):
    """The items once all but the customer "stays" are erased, and when each of those was."""
    moment = drawn[-1].time + 1
    left = {("customer", item.segments["customer"]): moment for item in drawn}
    del left["customer", "stays"]
    return [
        item if item.segments["customer"] == "stays" else erased(state(item), moment - item.time)
        for item in drawn
    ], left


def test_a_customer_s_waiting_draws_cost_nothing_though_the_erasure_is_repeated():
    drawn, left = leaving(of_customers(items(300), "stays", "leaves"))
    assert threshold(drawn, left=left) == 0.95
    assert threshold(drawn, left=dict.fromkeys(left, drawn[-1].time + 1000)) == 0.95
    assert threshold(drawn) is None


@pytest.mark.parametrize(
    ("labels", "wrong_one_in", "expected"), [(1, 99, None), (20, 99, 0.95), (20, 4, None)]
)
def test_they_count_at_the_error_of_a_customer_who_returns(labels, wrong_one_in, expected):
    drawn, left = leaving(of_customers(items(300), "stays", "leaves"))
    returned = of_customers(mixed(labels, wrong_one_in), "leaves")
    assert threshold(drawn + returned, left=left) == expected


def test_a_segment_s_erasure_excuses_none_of_its_later_draws():
    drawn = of_customers(mixed(900, 4), "acme")
    left = {("customer", "acme"): drawn[0].time - 1}
    assert threshold(erasing(drawn, is_wrong, unanswered), left=left) is None


def test_a_customer_who_is_erased_again_and_again_has_not_left():
    days = [leaving(of_customers(items(100), "leaves", "stays")) for _ in range(4)]
    assert threshold([item for drawn, _ in days for item in drawn], left=days[-1][1]) is None


@pytest.mark.parametrize("state", [unanswered, lambda item: item], ids=["waiting", "answered"])
@pytest.mark.parametrize("is_replayed", [False, True])
def test_small_customers_who_leave_after_a_mistake_still_count(state, is_replayed):
    drawn = [
        replace(item, segments={"customer": "stays" if item.was_right else item.id})
        for item in mixed(400, 5)
    ]
    drawn, left = leaving(replayed(drawn) if is_replayed else drawn, state)
    found = concluded(drawn, left=left, **PROMISE)
    assert certificate(found).threshold is None
    assert found.state.quality.accuracy.value == pytest.approx(0.8)


def test_erasing_a_customer_undoes_no_revocation():
    sound, drifted = of_customers(items(200), "stays"), of_customers(mixed(40, 2), "leaves")
    left = {("customer", "leaves"): drifted[-1].time}
    assert threshold([*sound, *map(erased, drifted)], left=left) is None


@pytest.mark.parametrize("reason", REASONS)
def test_erasing_a_whole_backlog_costs_no_certificate(reason):
    before, backlog, after = (items(number, reason=reason) for number in (130, 500, 50))
    gone = [erased(unanswered(item), after=7 * 86400) for item in backlog]
    found = certificate(concluded([*before, *gone, *after], **PROMISE))
    assert (found.threshold, "2 erased decisions count as wrong" in found.reason) == (0.95, True)


@pytest.mark.parametrize("later", [0, 10])
def test_erasing_an_incident_before_review_costs_the_certificate_as_review_would(later):
    before, incident, after = items(150), items(50, right=False), items(later)
    assert threshold([*before, *(erased(unanswered(item)) for item in incident), *after]) is None


def test_a_certificate_that_lapses_for_lack_of_labels_names_the_erasure():
    drawn = items(130)
    reason = certificate(concluded(erasing(drawn, every(drawn, 10)), **PROMISE)).reason
    assert reason.endswith("needs 8 more labels; erasures have taken 13 labels in all")


def test_erasing_the_trials_before_the_real_traffic_costs_nothing():
    trials, traffic = items(50), items(125)
    found = concluded([*(erased(unanswered(item)) for item in trials), *traffic], **PROMISE)
    assert certificate(found) == certificate(concluded(traffic, **PROMISE))


def test_a_trickle_of_erasures_costs_no_certificate():
    drawn = mixed(1000, wrong_one_in=40)
    assert threshold(erasing(drawn, every(drawn, 97), unanswered)) == 0.95


def test_erased_draws_that_reviewers_have_not_reached_do_not_count():
    answered, backlog = items(125), [*map(unanswered, items(300))]
    found = concluded([*answered, *erasing(backlog, every(backlog, 3))], **PROMISE)
    assert certificate(found) == certificate(concluded(answered, **PROMISE))


@pytest.mark.parametrize("chosen", [is_wrong, lambda item: item.was_right and item.time % 5 > 0])
def test_erasing_answered_draws_leaves_the_accuracy_as_it_was(chosen):
    drawn = mixed(300, wrong_one_in=4)
    before, after = (
        concluded(found).state.quality.accuracy for found in (drawn, erasing(drawn, chosen))
    )
    assert (after, after.value) == (before, 0.75)


def test_another_model_s_accuracy_counts_them_as_wrong_and_allows_for_them_to_be_right():
    accuracy = concluded(erasing(replayed(mixed(300, 4)), is_wrong)).state.quality.accuracy
    assert (accuracy.value, accuracy.high) == (0.75, 1)


def test_so_does_accuracy_with_draws_that_were_erased_unanswered():
    drawn = erasing([*mixed(299, 4), *items(1, False), *items(1)], is_wrong, unanswered)
    accuracy = concluded(drawn).state.quality.accuracy
    assert (accuracy.value, accuracy.high) == (pytest.approx(226 / 301), 1)


def test_erasing_the_latest_draws_is_not_taken_for_a_change_in_the_model():
    drawn = [*items(450), *(erased(unanswered(item)) for item in items(50))]
    quality = concluded(drawn).state.quality
    assert (quality.accuracy.value, quality.is_recent) == (0.9, False)


def test_unsure_items_whose_mistakes_were_erased_do_not_flatter_the_accuracy():
    low = {"probability": 0.5, "was_accepted": False}
    draws = [item for _ in range(50) for item in (*items(2), *mixed(2, 2, **low))]
    sample = [*erasing(draws, is_wrong), *items(1000, reason="unsure", **low)]
    traffic = {band_of(0.5, False): 5000, band_of(0.95, False): 5000}
    found = concluded(sample, traffic=traffic, min_probability=0.8)
    assert found.state.quality.accuracy.value == pytest.approx(0.75)


@pytest.mark.parametrize("state", [unanswered, lambda item: item], ids=["waiting", "answered"])
def test_erased_drift_suspends_the_certificate_of_a_replica_that_was_left_behind(state):
    drifted = replayed([*items(1), *mixed(40, wrong_one_in=2), *items(1)])
    assert concluded(erasing(drifted, is_wrong, state), **PROMISE).standing.contradicted_at
