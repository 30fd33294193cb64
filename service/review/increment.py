"""Counting new labels without reading the old ones.

A refit reads every label, so its cost grows with them. With many labels it therefore waits until
there are 2% more, and the work for each label stays flat. Until then each new label is counted and
is checked against its certificate. Whatever might change what is served brings the refit forward.
"""

import time

from msgspec.structs import replace

from audits.results import Labels
from service.domain.ids import key_at
from service.domain.review import PolicyState, Refit
from service.engine.predictor import Predictor
from service.review.check_plan import is_drifting
from service.review.evidence import Evidence, evidence_of, read_evidence
from service.review.fit_policy import update_policies
from service.review.weighing import output_of
from service.store.base import Store
from service.store.layout import LABEL_LOG

# Up to this many labels, a refit follows every change.
_FEW_LABELS = 1000
_GROWTH_PER_REFIT = 0.02
_SECONDS_PER_REFIT = 3600
# A revision can land after a later one, from a slower process or one whose clock is behind.
_LATE_SECONDS = 60
_MOST_LOGGED = 100_000


async def read_for_refit(store: Store, predictor: Predictor) -> tuple[list[Evidence], Refit]:
    """All of the evidence, and a note of which revisions it takes in."""
    log, now = LABEL_LOG.under(predictor.name), time.time()
    await log.trim(store, key_at(now - 2 * _SECONDS_PER_REFIT), _MOST_LOGGED)
    until = key_at(now - _LATE_SECONDS)
    revisions = {revision async for revision, _ in log.stream(store, until)}
    evidence = await read_evidence(store, predictor)
    labelled = {one.id for one in evidence if one.record.feedback}
    revisions |= {revision async for revision, ref in log.stream(store, until) if ref in labelled}
    if len(labelled) <= _FEW_LABELS:
        return evidence, Refit()
    room = int(len(labelled) * _GROWTH_PER_REFIT)
    return evidence, Refit(now + _SECONDS_PER_REFIT, room, 0, until, sorted(revisions))


async def count_new_labels(store: Store, predictor: Predictor, state: PolicyState) -> bool:
    """Bring `state` up to its `revision`. False where that takes a refit, which replaces it."""
    refit, known = state.refit, set(state.refit.revisions)
    if time.time() >= refit.due:
        return False
    log = LABEL_LOG.under(predictor.name).stream(store, refit.logged_until)
    news = {revision: ref async for revision, ref in log if revision not in known}
    refit.labels_since += len(news)
    refit.revisions += news
    if state.revision not in refit.revisions:
        return False
    if not all(news.values()) or refit.labels_since > refit.room:
        return False
    was_drifting, suspects = is_drifting(state), state.checks.by_segment
    policies = predictor.configured_policies.with_learned(state.learned_policies)
    for one in await evidence_of(store, predictor, list(news.values())):
        if one.gold is None or not output_of(one, predictor, policies, state.models):
            return False
        if not update_policies(predictor, state.learned_policies, one, state.models):
            return False
        # What a suspect's own check says decides whether it gets more.
        if one.review and any(
            one.segments[name] in suspects.get(name, ()) for name in one.review.within
        ):
            return False
        state.labels = _count(state.labels, one)
    return was_drifting or not is_drifting(state)


def _count(labels: Labels, one: Evidence) -> Labels:
    reason = one.review.reason if one.review and one.counts else None
    return replace(
        labels,
        spot_checks=labels.spot_checks + (reason == "spot_check"),
        segment_checks=labels.segment_checks + (reason == "segment_check"),
        reviewed=labels.reviewed + (reason in ("unsure", "uncertified")),
        volunteered=labels.volunteered + (reason is None),
    )
