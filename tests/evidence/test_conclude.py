"""Each of these is a way in which two features once met to break a promise."""

import random
from dataclasses import replace
from zlib import crc32

import pytest

from audits.evidence.forecast import forecast
from audits.evidence.holdout import held_out, training_items
from audits.evidence.items import Draw, Reading, Reference
from audits.evidence.risk import PERIOD_SECONDS, risk_for
from audits.evidence.state import Standing
from audits.evidence.subject import Scoring
from audits.observations import RuleScores
from policies.pipelines import PASS_OR_FAIL, StepResult
from tests.evidence.scenario import (
    MODELS,
    answered_by,
    certificate,
    concluded,
    items,
    mixed,
    subject,
)

# The first test comes at 125 labels.
PROMISE = {"max_error": 0.1}


def test_a_text_that_the_model_has_seen_is_watched_with_every_copy():
    certified = items(125)
    flood = items(6, right=False, key="seen", is_seen=True)
    assert certificate(concluded(certified, **PROMISE)).threshold == 0.95
    revoked = certificate(concluded(certified + flood, **PROMISE))
    assert (revoked.threshold, "contradicted" in revoked.reason) == (None, True)


def test_a_frequent_seen_text_that_is_wrong_keeps_a_certificate_from_being_granted():
    sample = [*items(50, right=False, key="seen", is_seen=True), *items(125)]
    assert certificate(concluded(sample, **PROMISE)).threshold is None
    assert certificate(concluded(sample[50:], **PROMISE)).threshold == 0.95


def test_mistakes_that_became_examples_count_against_a_model_that_is_surer_than_the_last():
    drawn = answered_by(mixed(900, 4, served_probability=0.6), lambda _: True)
    example = {"readings": [], "is_example": True, "is_seen": True}
    left = [item if item.was_right else replace(item, **example) for item in drawn]
    assert certificate(concluded(left, **PROMISE)).threshold is None


def test_they_stay_below_the_threshold_where_the_model_is_as_sure_as_it_was():
    drawn = answered_by(mixed(900, 4), lambda _: True)
    example = {"readings": [], "is_example": True, "is_seen": True, "served_probability": 0.6}
    left = [item if item.was_right else replace(item, **example) for item in drawn]
    assert certificate(concluded(left, **PROMISE)).threshold == 0.95


def test_seen_texts_that_are_right_certify_nothing():
    waiting = certificate(concluded(items(500, is_seen=True) + items(5), **PROMISE))
    assert (waiting.threshold, waiting.labels_missing) == (None, 120)


def test_a_new_model_is_asked_about_a_seen_text_only_if_it_keeps_coming():
    once, often = items(1, is_seen=True, readings=[]), items(2, key="k", is_seen=True, readings=[])
    plan = concluded(once + often).plan
    assert (plan.replays, plan.state.progress.left_out) == (often[::-1], {"trained": 1})


def verdict(served, new):
    return concluded(new).verdict_against(concluded(served))


@pytest.mark.parametrize("good_labels", [0, 100])
def test_one_caller_s_wrong_labels_judge_no_model(good_labels):
    good, mislabelled = mixed(good_labels, 16), items(900, right=False, reason=None)
    new = answered_by(good, lambda _: False) + answered_by(mislabelled, lambda _: True)
    found = verdict(good + mislabelled, new)
    assert not found.is_better
    assert (found.comparison.difference.value if found.comparison else None) == (
        pytest.approx(-0.94) if good_labels else None
    )


def test_a_caller_that_alone_answers_every_draw_cannot_overturn_a_confident_model():
    mislabelled = items(300, False, reference=Reference("pass", was_asked_for=False))
    found = verdict(mislabelled, answered_by(mislabelled, lambda _: True))
    assert (found.is_better, "a reviewer must confirm" in found.reason) == (False, True)
    reviewed = items(300, False)
    assert verdict(reviewed, answered_by(reviewed, lambda _: True)).is_better


def test_a_caller_that_answers_the_draws_too_does_not_outvote_the_reviewers():
    good = items(40)
    mislabelled = items(300, False, "uncertified", reference=Reference("pass", was_asked_for=False))
    new = answered_by(good, lambda _: False) + answered_by(mislabelled, lambda _: True)
    found = verdict(good + mislabelled, new)
    assert (found.is_better, "worse on the labels that reviewers gave" in found.reason) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("draws", "trained_on", "is_promoted"),
    [(120, (400, 600), True), (120, (400, 420), False), (30, (400, 600), False)],
)
def test_a_tie_goes_to_many_more_labels_if_the_draws_rule_out_a_large_loss(
    draws, trained_on, is_promoted
):
    served = mixed(draws, 10)
    tied = concluded(answered_by(served, lambda item: item.was_right))
    assert tied.verdict_against(concluded(served), trained_on).is_better == is_promoted


def test_feedback_on_mistakes_alone_does_not_inflate_the_gain():
    draws, mistakes = mixed(100, 10), items(300, right=False, reason=None)
    new = answered_by(draws, lambda item: item.was_right or item is draws[9])
    found = verdict(draws + mistakes, new + answered_by(mistakes, lambda _: True))
    assert (found.comparison.rows, found.comparison.difference.value) == (100, pytest.approx(0.01))


def test_unsure_items_judge_where_random_draws_are_too_few_and_the_verdict_says_so():
    unsure = mixed(60, 2, reason="unsure")
    new = answered_by(unsure, lambda _: True)
    found = verdict(unsure, new)
    assert (found.is_better, found.comparison.uniform) == (True, False)
    assert "most of them unsure items" in found.reason
    trained_on = items(1, reason=None)
    assert not verdict(unsure + trained_on, [*new, replace(trained_on[0], is_seen=True)]).is_better


def test_a_model_that_breaks_one_frequent_text_is_not_better():
    rare, frequent = mixed(100, 4), items(60, key="frequent")
    new = answered_by(rare, lambda _: True) + answered_by(frequent, lambda _: False)
    found = verdict(rare + frequent, new)
    assert (found.comparison.verdict, found.is_better) == ("better", False)


def test_scarce_random_draws_are_held_out_and_a_reviewer_s_label_outranks_a_caller_s():
    draws, volunteered = items(30), items(500, reason=None)
    policies = subject().policies
    assert {item.key for item in draws} <= held_out(draws + volunteered, policies)
    twice = [*items(1, key="k"), *items(1, key="k", reason=None)]
    assert training_items(twice, policies, set()) == twice[:1]


def test_trained_models_share_one_risk_in_any_period_and_each_keeps_its_share():
    standing, sample = Standing(), items(125)
    for hour in range(300):
        model = subject(f"model {hour}", **PROMISE)
        standing = concluded(sample, model, now=hour * 3600, standing=standing).standing
    risks = [risk for _, risk in sorted(standing.risks.values())]
    assert (len(risks), risks[0], sum(risks) < 0.05) == (300, pytest.approx(0.01), True)
    assert risk_for("model 0", standing, 300 * 3600) == risks[0]
    assert risk_for("new", standing, 300 * 3600 + PERIOD_SECONDS) == risks[0]


def test_a_model_that_takes_no_test_spends_no_risk():
    assert concluded(items(124), subject("model", **PROMISE)).standing.risks == {}


def test_an_input_that_a_flapping_backend_failed_on_is_asked_again():
    def plan(failures, seconds_later):
        failed = items(1, readings=[Reading(MODELS, RuleScores(), failures=failures, made=100)])
        found = concluded(items(124, served=False) + failed, now=100 + seconds_later).plan
        return found.finished, len(found.replays), found.resume_at

    assert plan(1, 0) == (False, 0, 101)
    assert plan(1, 1)[:2] == (False, 1)
    assert plan(4, 0) == (True, 0, 108)
    assert plan(40, 86400)[:2] == (True, 1)


def test_a_revocation_suspends_the_certificate_of_a_config_that_no_worker_has():
    sample = items(125)
    old = concluded(sample, **PROMISE)
    new = concluded(sample + items(6, right=False, was_accepted=False), **PROMISE)
    assert old.state.in_force(old.standing) == old.state.learned_policies
    (learned,) = old.state.in_force(new.standing)
    assert learned.certificates_for(MODELS)[""].threshold is None
    # Its own worker, if it has one, counts the labels again and may find it sound.
    recounted = concluded(sample, standing=new.standing, **PROMISE).state
    assert recounted.in_force(new.standing)[0].certificates_for(MODELS)[""].threshold == 0.95


def test_an_old_replica_is_watched_even_where_the_new_config_has_no_certificate():
    errors = answered_by(items(6, right=False), lambda _: True)
    new = concluded(errors, **PROMISE)
    assert (certificate(new).threshold, new.standing.contradicted_at > 0) == (None, True)


def test_a_proposal_s_revocation_leaves_the_served_certificate_alone():
    sample = items(125) + answered_by(items(6), lambda _: False)
    proposal = replace(subject("model", **PROMISE), is_proposal=True)
    assert concluded(sample, proposal).standing.contradicted_at == 0


def test_a_new_topic_s_orphans_are_forecast_and_blamed_and_no_spot_check_is():
    before, topic = items(125), items(30, right=False, probability=0.2, was_accepted=False)
    served = concluded(before + topic, **PROMISE).state
    orphans = answered_by(topic, lambda _: True, reference=Reference(None))
    unasked = [replace(item, readings=[]) for item in before + orphans]
    assert "review 30 items again to keep it" in forecast(served, concluded(unasked, **PROMISE))

    replayed = concluded(before + orphans, **PROMISE)
    lost = certificate(replayed)
    assert (lost.threshold, lost.to_review, replayed.standing.contradicted_at) == (None, 30, 0)
    assert lost.reason.startswith("30 labels count as wrong until they have been reviewed again")
    assert "spot checks" not in lost.reason
    assert forecast(served, replayed).endswith("(30 to review)")


def test_an_input_that_one_step_cuts_short_still_tests_the_chain():
    steps = [
        StepResult("small", "review", None, "fail"),
        StepResult("large", "accept", 0.9, "pass"),
    ]
    plain = subject().policies
    chain = replace(
        subject(**PROMISE),
        scoring=Scoring(PASS_OR_FAIL, (), "first", ("small", "large"), (plain, plain)),
    )
    cut = items(125, readings=[Reading(MODELS, RuleScores(steps=steps), truncated=True)])
    assert certificate(concluded(cut, chain)).threshold == 0.9
    alone = [
        replace(item, readings=[replace(item.readings[0], truncated=True)]) for item in items(125)
    ]
    assert concluded(alone, **PROMISE).state.certificates == {}


def test_what_a_full_queue_rationed_is_no_random_draw():
    rationed = items(125, draw=Draw("uncertified", 1, [], 1, is_rationed=True))
    found = concluded(rationed, **PROMISE).state
    assert (found.certificates, found.quality.accuracy) == ({}, None)


def test_a_chain_s_labels_judge_its_step_but_do_not_certify_it():
    borrowed = mixed(200, 4, source="borrowed")
    assert concluded(borrowed, **PROMISE).state.certificates == {}
    assert verdict(borrowed, answered_by(borrowed, lambda _: True)).is_better


def width(estimate):
    return estimate.high - estimate.low


def test_a_few_heavy_spot_checks_do_not_widen_the_interval():
    early = mixed(900, 8, reason="uncertified")
    alone = concluded(early).state.quality.accuracy
    later = concluded(early + mixed(7, 4), traffic={9: 1600}).state.quality.accuracy
    assert width(later) <= width(alone) + 0.001 < 0.08
    assert later.low < 0.875 < later.high


def test_bands_are_weighted_by_their_share_of_the_traffic():
    sure, unsure = mixed(40, 10), mixed(400, 2, reason="unsure", probability=0.45)
    found = concluded(sure + unsure, traffic={9: 8000, 4: 2000}, min_probability=0.8)
    assert found.state.quality.accuracy.value == pytest.approx(0.8 * 0.9 + 0.2 * 0.5)
    assert concluded(unsure, traffic={9: 8000, 4: 2000}).state.quality.accuracy is None


def test_recent_draws_that_contradict_the_earlier_ones_are_used_alone():
    earlier, recent = mixed(900, 20), mixed(50, 2)
    quality = concluded(earlier + recent).state.quality
    assert (quality.accuracy.value, quality.labelled, quality.is_recent) == (0.5, 50, True)
    assert quality.first.timestamp() == recent[0].time
    assert not concluded(earlier + mixed(50, 16)).state.quality.is_recent


def test_a_segment_pools_its_draws_or_says_how_many_more_it_needs():
    large = mixed(92, 8, reason="uncertified", segments={"customer": "large"})
    small = mixed(6, 3, segments={"customer": "small"})
    found = {part.segment: part.quality for part in concluded(large + small).state.slices}
    assert width(found["large"].accuracy) < 0.16
    assert (found["small"].accuracy, found["small"].labelled, found["small"].labels_missing) == (
        None,
        6,
        11,
    )


def test_the_interval_allows_for_skipped_items():
    accuracy = concluded(items(20, reference=None) + items(180)).state.quality.accuracy
    assert accuracy.value == 1
    assert accuracy.low < 0.9


def test_spot_checks_that_choose_a_rule_watch_the_certificate_too():
    auto = subject(auto=True, **PROMISE)
    auto = replace(auto, rule_costs={0: {"marginal": 1, "flat": 1}})
    certified = items(400)
    assert certificate(concluded(certified, auto)).threshold == 0.95
    choosers = [item for item in items(40, right=False) if crc32(item.key.encode()) % 2 == 0]
    assert certificate(concluded(certified + choosers, auto)).threshold is None


def test_a_certified_model_does_not_give_way_to_a_tie():
    served = items(125)
    tied = concluded(answered_by(served, lambda _: True), **PROMISE)
    assert not tied.verdict_against(concluded(served, **PROMISE), (400, 600)).is_better


def test_confirming_only_the_right_decisions_earns_no_certificate():
    rng, waiting = random.Random(0), Draw("uncertified", 1, [])
    drawn = [
        items(1, draw=waiting)[0]
        if rng.random() < 0.8
        else items(1, right=False, draw=waiting, reference=None)[0]
        for _ in range(6000)
    ]
    assert certificate(concluded(drawn, max_error=0.15)).threshold is None


def test_the_backlog_beside_what_reviewers_have_answered_does_not_count_as_skipped():
    backlog = items(30, draw=Draw("spot_check", 0.01, []), reference=None)
    assert concluded([*backlog, *items(40)], max_error=0.1).turns == {}
