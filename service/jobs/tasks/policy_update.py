"""Policy update: after new labels, refit the policy state and backfill the labelled decisions."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial

from audits import slices
from audits.observations import RuleScores
from service.domain.decisions import Decision
from service.domain.jobs import NextRun
from service.domain.review import AdoptedFile, PolicyState
from service.engine.classifier import Classifier
from service.engine.policy import PolicySet
from service.engine.predictor import Predictor
from service.errors import BranchwiseError, DeadlineExceeded, Overloaded, UpstreamUnavailable
from service.jobs.context import JobContext
from service.offline.backfill import CannotBackfill, backfill
from service.review import admission, evidence
from service.review.fit_policy import fit_policies
from service.store.base import Store
from service.store.documents import Transaction, transact
from service.store.layout import (
    ADOPTED_FILES,
    FIRST_VARIANTS,
    LABEL_REVISIONS,
    POLICY_STATES,
    RETAINED,
    policy_state_key,
    setup_key,
)
from service.telemetry import logs

# Results are published after each batch, so that a backlog of labels doesn't delay them.
_BATCH = 200
# Asking stops for this run after so long, so that newer labels are counted promptly.
_ASKING_SECONDS = 5
_MOST_FAILURES = 5
_RETRY_SECONDS = 60
_HOUR = 3600
# Seconds of rest for each of CPU, so that refitting takes at most a fifth of a worker's time.
_REST_PER_SECOND = 4


async def run(context: JobContext) -> NextRun:
    """The labels are counted before any question is asked, so a slow backend can't delay that."""
    store, predictor = context.store, context.predictor
    revision, started = await LABEL_REVISIONS.get(store, predictor.name), time.process_time()
    await transact(store, partial(_claim_unnamed_variant, predictor))
    decisions = {
        decision.id: decision for decision in await evidence.retained_decisions(store, predictor)
    }
    await _admit_what_counts(store, decisions)
    adopted = await ADOPTED_FILES.get(store, setup_key(predictor))
    if adopted and adopted.variant not in await evidence.own_variants(store, predictor):
        adopted = None
    classifier = context.runtime.snapshot.classifiers.get(predictor.name)
    policy_state = await asyncio.to_thread(
        _conclude, predictor, classifier, list(decisions.values()), adopted
    )
    policy_state.revision = revision
    await context.commit(POLICY_STATES.put(policy_state_key(predictor), policy_state))
    context.runtime.adopt({predictor.name: policy_state})

    rest = (time.process_time() - started) * _REST_PER_SECOND
    retry_at = await _backfill_some(context, decisions)
    return NextRun(not_before=time.time() + rest, retry_at=retry_at)


async def _claim_unnamed_variant(predictor: Predictor, transaction: Transaction) -> None:
    if not await transaction.get(FIRST_VARIANTS, setup_key(predictor)):
        transaction.write(FIRST_VARIANTS.put(setup_key(predictor), predictor.versions.variant))


async def _admit_what_counts(store: Store, decisions: dict[str, Decision]) -> None:
    def admit(moment: float, in_run: bool, decision: Decision) -> None:
        if decision.review and not decision.review.admitted:
            decision.review.admitted, decision.review.in_run = moment, in_run

    for decision_id, moment in admission.reached_by_queue(list(decisions.values())).items():
        await _amend(store, decisions, decision_id, partial(admit, moment, False))
    for decision_id in admission.in_answered_runs(list(decisions.values())):
        await _amend(store, decisions, decision_id, partial(admit, time.time(), True))


async def _backfill_some(context: JobContext, decisions: dict[str, Decision]) -> float | None:
    """Returns when to run again although no label has come, if at all."""
    unread = [r for r in decisions.values() if evidence.counts(r) and r.rule_scores is None]
    # At random, so that a few inputs that the backend always fails on can't block the others.
    unread.sort(key=lambda decision: (not evidence.is_spot_check(decision), random.random()))
    policies = context.runtime.snapshot.policies.get(context.predictor.name)
    needed = [decision for decision in unread if _policy_needs(policies, decision)]
    # Reports compare the rules on spot checks. Nothing served depends on that, so it is rationed.
    wanted = [r for r in unread if evidence.is_spot_check(r) and not _policy_needs(policies, r)]
    recent = sum(decision.completed > time.time() - _HOUR for decision in decisions.values())
    ration = max(context.config.audits.completions - recent, 0)
    if not (batch := [*needed, *wanted[:ration]][:_BATCH]):
        return time.time() + _HOUR if wanted else None
    await context.runtime.prepare(context.predictor)
    failures, stop_at = 0, time.monotonic() + _ASKING_SECONDS
    for decision in batch:
        failures += not await _backfill(context, decisions, decision.id)
        if failures == _MOST_FAILURES or time.monotonic() > stop_at:
            break
    return time.time() + (_RETRY_SECONDS if failures else 0)


def _policy_needs(policies: PolicySet | None, decision: Decision) -> bool:
    """Whether choosing a rule, or certifying one, takes more than the answer that was served."""
    if not (policies and decision.review) or decision.review.reason == "unsure":
        return False
    policy = policies.for_segments(decision.segments)
    if policy.auto and evidence.is_spot_check(decision):
        return True
    return policy.max_error is not None and decision.rule != policy.rule


def _conclude(
    predictor: Predictor,
    classifier: Classifier | None,
    decisions: list[Decision],
    adopted: AdoptedFile | None,
) -> PolicyState:
    labelled = [decision for decision in reversed(decisions) if decision.feedback]
    models = evidence.latest_models(decision.models for decision in labelled)
    current = [
        decision
        for decision in decisions
        if decision.versions.edition == predictor.versions.edition
        and (not labelled or decision.was_made_by(models))
    ]
    observations, labels = evidence.weigh(current, predictor.taxonomy)
    return PolicyState(
        fit_policies(classifier, decisions, adopted) if classifier else [],
        tuple(dict.fromkeys(models.values())) or ((adopted.model,) if adopted else ()),
        labels,
        slices.quality(observations),
        slices.slice_up([], observations),
    )


async def _backfill(context: JobContext, decisions: dict[str, Decision], decision_id: str) -> bool:
    """False where it is worth trying again."""
    decision = await RETAINED.get(context.store, decision_id)
    if not decision or not decision.feedback:
        return True
    gold = evidence.gold_of(decision, context.predictor.taxonomy)
    raw_answers = decision.raw_answers
    try:
        rule_scores, answered = await backfill(
            context.runtime, context.predictor, decision, gold, context.call_context
        )
        raw_answers = answered.raw_answers()
    except BranchwiseError as error:
        if not isinstance(error, CannotBackfill):
            logs.event("completion_failed", "warning", id=decision.id, detail=str(error))
        if isinstance(error, UpstreamUnavailable | Overloaded | DeadlineExceeded):
            return False
        rule_scores = RuleScores()

    def attach(stored: Decision) -> None:
        stored.raw_answers = raw_answers
        if stored.feedback == decision.feedback:
            stored.rule_scores, stored.completed = rule_scores, time.time()

    await _amend(context.store, decisions, decision_id, attach)
    return True


async def _amend(
    store: Store,
    decisions: dict[str, Decision],
    decision_id: str,
    change: Callable[[Decision], None],
) -> None:
    """Change a record as it is now, so that neither a correction nor an erasure is undone."""

    async def rewrite(transaction: Transaction) -> Decision | None:
        if decision := await transaction.get(RETAINED, decision_id):
            change(decision)
            transaction.write(RETAINED.put(decision_id, decision))
        return decision

    if decision := await transact(store, rewrite):
        decisions[decision_id] = evidence.without_bulk(decision)
    else:
        decisions.pop(decision_id, None)
