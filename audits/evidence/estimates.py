"""How accurate a variant is, from labels that were gathered at uneven rates.

Random draws are pooled over time, whatever their chance was then, so that one recent spot check
can't outweigh hundreds of earlier draws. They are grouped by band of probability, and each band is
weighted by its known share of the traffic.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace
from scipy.special import bdtr

from audits import slices
from audits.evidence.erased import Missing, is_untested
from audits.evidence.items import LabelledItem
from audits.evidence.roles import Origin, Role, mistakes_made_examples, origin_of, roles_of
from audits.evidence.subject import Subject
from audits.evidence.turns import in_turn
from audits.observations import (
    ASSUMED_WRONG,
    LEAF,
    UNASKED,
    Observation,
    Pick,
    RuleScores,
    branch_slice,
)
from audits.results import Labels, Quality
from audits.slice_tests import LEAST_OBSERVATIONS
from audits.stats.estimate import Estimate
from audits.summary import BANDS, BARRED, band_of
from policies.policy import PolicySet

# Neighbouring bands are joined until each group has this many labels.
_LABELS_IN_A_GROUP = 25
# With fewer decisions than this, the bands' shares of the traffic say less than the draws do.
_LEAST_TRAFFIC = 100
# Unsure items estimate nothing once the erased draws are more than this share of the stored
# ones, among the mistakes or among all.
_FEW_ERASED = 0.1
# The newest 25, 50, 100 and more draws are each compared with those before them, at this risk.
_FEWEST_RECENT, _RISK_OF_A_FALSE_CHANGE = 25, 0.0005


@dataclass(frozen=True, slots=True)
class Estimates:
    """A variant's accuracy, and the observations behind it."""

    quality: Quality
    labels: Labels
    # The labels that had their turn, oldest first. Those in no estimate have a weight of 0.
    counted: list[Observation]
    volunteered: list[Observation]

    @property
    def weighted(self) -> list[Observation]:
        return [observation for observation in self.counted if observation.weight]

    @property
    def unweighted(self) -> list[Observation]:
        return [
            *(observation for observation in self.counted if not observation.weight),
            *self.volunteered,
        ]


class _Point(NamedTuple):
    item: LabelledItem
    observation: Observation
    band: int
    roles: Role


def estimate(
    items: Sequence[LabelledItem],
    subject: Subject,
    policies: PolicySet,
    models: Sequence[str],
    traffic: Mapping[int, int],
    erased: Missing,
) -> Estimates:
    """Return a variant's accuracy, with the observations and the counts of labels behind it.

    `policies` are the policies in force, and `traffic` counts the variant's decisions by band.
    `erased` draws count towards the accuracy alone.
    """
    items = [item for item in items if item.source == "traffic"]
    assumed_wrong = mistakes_made_examples(items, models)
    points = [
        point
        for item in items
        if item.gold is not None
        if (point := _observe(item, subject, policies, models, item.id in assumed_wrong))
    ]
    counted = [point for point in points if point.item.has_had_turn]
    out_of_turn = [point for point in points if not point.item.has_had_turn]
    volunteered = [
        point.observation
        for point in out_of_turn
        if origin_of(point.item, policies) is Origin.VOLUNTEERED
    ]
    draws = [point for point in counted if Role.ESTIMATES in point.roles]
    quality = Quality(len(counted), None, None, None, LEAST_OBSERVATIONS - len(draws))
    if draws and len(draws) >= min(LEAST_OBSERVATIONS, len(counted)):
        gone = [
            _observe(item, subject, policies, models, not item.was_right)
            for item in erased.for_accuracy
        ]
        sample = sorted([*counted, *filter(None, gone)], key=lambda point: point.item.time)
        since = _last_change([point for point in sample if Role.ESTIMATES in point.roles])
        # Draws that are only assumed to be wrong can't show that the model has got worse.
        if any(is_untested(item, models) and item.time >= since for item in erased.wrong):
            tested = [point for point in sample if not is_untested(point.item, models)]
            since = _last_change([point for point in tested if Role.ESTIMATES in point.roles])
        recent = [point for point in sample if point.item.time >= since]
        drawn = [
            item
            for item in items
            if item.time >= since and Role.ESTIMATES in roles_of(item, policies)
        ]
        # A chain's probability is that of whichever step answers, so it makes no steady bands.
        # Nor does a probability that may be a parent's.
        is_unsteady = subject.scoring.pipeline == "first" or any(
            policy.parents for policy in policies
        )
        shares = {} if is_unsteady else traffic
        if _are_many_erased(draws, erased):
            recent = [point for point in recent if Role.ESTIMATES in point.roles]
        used = _weigh(recent, drawn, _bands_all_queued(items, policies, models), shares, models)
        quality = _quality(used, drawn, models, is_recent=since > 0)
    labels = _count_labels(items, counted, volunteered, len(assumed_wrong))
    labels.chosen = sum(
        item.taught is not None
        and (not item.reference or origin_of(item, policies) is Origin.CHOSEN)
        for item in items
    )
    labels.replayed = sum(not point.item.was_served_by(models) for point in points)
    return Estimates(quality, labels, [point.observation for point in counted], volunteered)


def _observe(
    item: LabelledItem,
    subject: Subject,
    policies: PolicySet,
    models: Sequence[str],
    is_assumed_wrong: bool,
) -> _Point | None:
    """Return the item as a point of the sample, or None if the variant has not yet answered it."""
    policy, places = policies.for_segments(item.segments), {**item.segments, **item.slices}
    if is_assumed_wrong or item.is_erased:
        label = item.gold if item.gold is not None and not is_assumed_wrong else ASSUMED_WRONG
        pick, scores = Pick(label, item.served_probability), RuleScores()
        is_barred, fired = False, None
    else:
        reading = item.reading(models)
        outcome = reading and subject.scoring.outcome(reading.scores, policy, item.segments, models)
        if not (reading and outcome) or outcome.pick.label == UNASKED:
            return None
        pick, scores, fired = outcome.pick, outcome.scores, outcome.fired
        places |= branch_slice(subject.taxonomy, subject.taxonomy.labelled(pick.label))
        is_doubted = pick.label == "fail" if subject.scoring.pipeline else not outcome.contenders
        is_barred = reading.truncated or is_doubted
    origin = origin_of(item, policies)
    within = item.draw.within if item.draw else ()
    if origin is Origin.RANDOM_FOR_CERTIFICATE and policy.max_error_by and not policies.overrides:
        within = (*within, policy.max_error_by)
    observation = Observation(
        item.id,
        pick,
        item.was_accepted,
        places,
        scores.coherence,
        scores,
        item.gold,
        dict(item.reference.gates) if item.reference else {},
        weight=0,
        uniform=origin is Origin.RANDOM,
        within=within,
        is_under_parent=pick.level != LEAF and subject.scoring.is_right(pick.label, item.gold),
        always=str(fired) if fired else None,
    )
    return _Point(item, observation, band_of(pick.probability, is_barred), roles_of(item, policies))


def _are_many_erased(draws: Sequence[_Point], erased: Missing) -> bool:
    """Return whether erasures may have taken enough to skew the unsure items.

    An erased unsure item leaves no outcome, so only the random draws can tell.
    """
    mistakes = sum(not point.observation.right for point in draws)
    pairs = (erased.wrong, mistakes), (erased.for_accuracy, len(draws))
    return any(len(gone) > _FEW_ERASED * stored for gone, stored in pairs)


def _last_change(draws: Sequence[_Point]) -> float:
    """Return the time from which the draws contradict the earlier ones, or 0 if none do."""
    errors = [not point.observation.right for point in draws]
    p_values, size = {}, _FEWEST_RECENT
    while size <= len(errors) - _FEWEST_RECENT:
        # With no change, each error is as likely to be among the recent draws as any draw is.
        recent, total, chance = sum(errors[-size:]), sum(errors), size / len(errors)
        tails = bdtr(recent, total, chance), bdtr(total - recent, total, 1 - chance)
        p_values[draws[-size].item.time] = 2 * min(tails)
        size *= 2
    since = min(p_values, key=p_values.__getitem__, default=0)
    return since if since and p_values[since] <= _RISK_OF_A_FALSE_CHANGE else 0


def _bands_all_queued(
    items: Sequence[LabelledItem], policies: PolicySet, models: Sequence[str]
) -> set[int]:
    """Return the bands whose every decision went to review, so that unsure items speak for them."""
    accepted = [
        item.served_probability
        for item in items
        if item.was_accepted and item.was_served_by(models)
    ]
    lowest = min([policies.lowest_threshold(models), *accepted])
    bands = {band for band in range(BANDS) if (band + 1) / BANDS <= lowest}
    rejects = any(policy.out_of_scope == "reject" for policy in policies)
    return bands if rejects else bands | {BARRED}


def _weigh(
    points: Sequence[_Point],
    drawn: Sequence[LabelledItem],
    all_queued: set[int],
    traffic: Mapping[int, int],
    models: Sequence[str],
) -> list[_Point]:
    """Set the weight of each observation that may be used, and return the weighted points."""
    draws = [point for point in points if Role.ESTIMATES in point.roles]
    _even_out_repeats(draws, drawn, models)
    if sum(traffic.values()) < max(_LEAST_TRAFFIC, len(draws)):
        return draws
    unsure = [
        point
        for point in points
        if Role.ESTIMATES_STRATUM in point.roles and point.band in all_queued
        if point.item.was_served_by(models)
    ]
    usable, groups = [*draws, *unsure], []
    for bands in (all_queued, {BARRED, *range(BANDS)} - all_queued):
        joined = _join_bands(sorted(bands), Counter(point.band for point in usable))
        if not joined and any(traffic.get(band) for band in bands):
            return draws
        groups += joined
    for point in unsure:
        point.observation.weight = 1
    for group in groups:
        members = [point.observation for point in usable if point.band in group]
        scale = sum(traffic.get(band, 0) for band in group) / sum(
            member.weight for member in members
        )
        for member in members:
            member.weight *= scale
    return [point for point in usable if point.observation.weight]


def _even_out_repeats(
    draws: Sequence[_Point], drawn: Sequence[LabelledItem], models: Sequence[str]
) -> None:
    """Weight the draws equally, except for the repeated inputs of a replay.

    A trained model is asked about every repeated input, but about the others only if it has not
    seen them. The repeats would otherwise count for more than their share of the traffic.
    """
    copies = Counter(item.key for item in drawn)
    singles = [
        item.is_seen and not item.readings
        for item in drawn
        if copies[item.key] == 1 and item.gold is not None and not item.was_served_by(models)
    ]
    unseen_share = 1 - sum(singles) / (len(singles) + 1)
    for item, observation, *_ in draws:
        is_replayed_repeat = copies[item.key] > 1 and not item.was_served_by(models)
        observation.weight = unseen_share if is_replayed_repeat else 1


def _join_bands(bands: Sequence[int], labels: Counter[int]) -> list[set[int]]:
    """Return groups of neighbouring bands that each have enough labels, or at least some."""
    groups: list[set[int]] = [set()]
    for band in bands:
        if sum(labels[member] for member in groups[-1]) >= _LABELS_IN_A_GROUP:
            groups.append(set())
        groups[-1].add(band)
    if len(groups) > 1 and sum(labels[member] for member in groups[-1]) < _LABELS_IN_A_GROUP:
        last = groups.pop()
        groups[-1] |= last
    return groups if any(labels[band] for band in bands) else []


def _quality(
    used: Sequence[_Point], drawn: Sequence[LabelledItem], models: Sequence[str], *, is_recent: bool
) -> Quality:
    """Return the accuracy and calibration of the weighted points.

    The accuracy's interval allows for the draws whose label is unknown to be all right, or all
    wrong. It also allows for the model to be right on the erased draws that never tested it.
    """
    quality = slices.quality([point.observation for point in used])
    assert quality.accuracy
    unknown = fmean([item.gold is None for item, _ in in_turn(drawn)] or [0])
    untested = fmean(
        [is_untested(point.item, models) for point in used],
        [point.observation.weight for point in used],
    )
    low, high = quality.accuracy.low, min(quality.accuracy.high + untested, 1)
    times = [point.item.time for point in used]
    return replace(
        quality,
        accuracy=Estimate(quality.accuracy.value, low * (1 - unknown), high + (1 - high) * unknown),
        first=datetime.fromtimestamp(min(times), UTC),
        last=datetime.fromtimestamp(max(times), UTC),
        is_recent=is_recent,
    )


def _count_labels(
    items: Sequence[LabelledItem],
    counted: Sequence[_Point],
    volunteered: Sequence[Observation],
    assumed_wrong: int,
) -> Labels:
    reasons = Counter(point.item.draw.reason for point in counted if point.item.draw)
    unanswered = [item.taught is None and not item.is_orphan for item in items if item.draw]
    confirmed = [
        item.reference.is_confirmed
        for item in items
        if item.reference and item.reference.is_confirmed is not None
    ]
    return Labels(
        spot_checks=reasons["spot_check"],
        reviewed=reasons["unsure"] + reasons["uncertified"],
        unanswered=sum(unanswered),
        unanswered_share=fmean(unanswered) if unanswered else None,
        volunteered=len(volunteered),
        volunteered_accuracy=slices.share([observation.right for observation in volunteered]),
        segment_checks=reasons["segment_check"],
        orphaned=sum(item.is_orphan for item in items),
        mistakes_made_examples=assumed_wrong,
        second_opinions=len(confirmed),
        reviewer_agreement=slices.share(confirmed),
    )
