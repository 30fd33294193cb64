"""Backfilling labelled decisions, so that every rule can be scored on them."""

import random
import time
from collections.abc import Sequence

from audits.observations import RuleScores
from service.domain.labels import Record, StoredPrediction, answers_beyond
from service.engine.policy import PolicySet
from service.errors import (
    BranchwiseError,
    DeadlineExceeded,
    NotFound,
    Overloaded,
    UpstreamUnavailable,
)
from service.jobs.context import JobContext
from service.offline.backfill import CannotBackfill, backfill
from service.review import evidence
from service.store.decisions import find, prediction_key
from service.store.documents import Transaction, transact
from service.store.layout import DECISIONS, PREDICTIONS
from service.telemetry import logs

# Results are published after each batch, so that a backlog of labels doesn't delay them.
_BATCH = 200
# Asking stops for this run after so long, so that newer labels are counted promptly.
_ASKING_SECONDS = 5
_MOST_FAILURES = 5
_RETRY_SECONDS = 60
_HOUR = 3600


class LabelBackfill:
    """The labelled decisions that one policy update asks more questions about."""

    def __init__(self, context: JobContext, records: Sequence[Record]) -> None:
        self._context = context
        unscored = [one for one in records if evidence.counts(one) and one.scores is None]
        # At random, so that a few inputs that the backend always fails on can't block the others.
        unscored.sort(key=lambda record: (not evidence.is_spot_check(record), random.random()))
        policies = context.runtime.snapshot.policies.get(context.predictor.name)
        needed = [record for record in unscored if _policy_needs(policies, record)]
        # Reports compare the rules on spot checks. Nothing served needs that, so it is rationed.
        self._rationed = [
            one
            for one in unscored
            if evidence.is_spot_check(one) and not _policy_needs(policies, one)
        ]
        made = [record.prediction.made for record in records if record.prediction]
        recent = sum(moment > time.time() - _HOUR for moment in made)
        ration = max(context.config.audits.completions - recent, 0)
        self.is_needed = bool(needed)
        self.batch = [*needed, *self._rationed[:ration]][:_BATCH]

    async def run(self) -> float | None:
        """Returns when to run again although no label has come, if at all."""
        if not self.batch:
            return time.time() + _HOUR if self._rationed else None
        await self._context.runtime.prepare(self._context.predictor)
        failures, stop_at = 0, time.monotonic() + _ASKING_SECONDS
        for record in self.batch:
            failures += not await self._backfill(record.id)
            if failures == _MOST_FAILURES or time.monotonic() > stop_at:
                break
        return time.time() + (_RETRY_SECONDS if failures else 0)

    async def _backfill(self, decision_id: str) -> bool:
        """False where it is worth trying again."""
        context = self._context
        try:
            record = await find(Transaction(context.store), decision_id)
        except NotFound:
            return True
        if not record.feedback:
            return True
        gold = evidence.gold_of(record, context.predictor.taxonomy)
        try:
            scores, answered = await backfill(
                context.runtime, context.predictor, record, gold, context.call_context
            )
            raw_answers = answered.raw_answers()
        except BranchwiseError as error:
            if not isinstance(error, CannotBackfill):
                logs.event("completion_failed", "warning", id=decision_id, detail=str(error))
            if isinstance(error, UpstreamUnavailable | Overloaded | DeadlineExceeded):
                return False
            scores, raw_answers = RuleScores(), record.raw_answers()
        added = answers_beyond(record.decision, raw_answers)
        prediction = StoredPrediction(added, scores, record.feedback.time, time.time())

        async def save_unless_erased(transaction: Transaction) -> None:
            if await transaction.get(DECISIONS, decision_id):
                transaction.write(PREDICTIONS.put(prediction_key(record.decision), prediction))

        await transact(context.store, save_unless_erased)
        return True


def _policy_needs(policies: PolicySet | None, record: Record) -> bool:
    """Whether choosing a rule, or certifying one, takes more than the answer that was served."""
    if not (policies and record.review) or record.review.reason == "unsure":
        return False
    policy = policies.for_segments(record.decision.segments)
    if policy.auto and evidence.is_spot_check(record):
        return True
    return policy.max_error is not None and record.decision.rule != policy.rule
