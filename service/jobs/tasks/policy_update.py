"""After new labels: work out what is in force, and ask what the labelled decisions still lack."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial

from audits import slices
from audits.observations import RuleScores
from service.engine.classifier import Classifier
from service.engine.runtime import Predictor, learned_key, setup_key
from service.errors import BranchwiseError, DeadlineExceeded, Overloaded, UpstreamUnavailable
from service.jobs.context import JobContext
from service.offline.backfill import CannotBackfill, complete
from service.review import admission, evidence
from service.review.fit_policy import standings
from service.store.base import Store
from service.store.documents import Transaction, transact
from service.store.layout import (
    ADOPTED_FILES,
    FIRST_VARIANTS,
    LABEL_REVISIONS,
    POLICY_STATES,
    RETAINED,
    SCHEDULE,
    AdoptedFile,
    Decision,
    PolicyState,
    ScheduleState,
)
from service.telemetry import logs

# Results are published after each lot, so that a backlog of labels doesn't hold them up.
_LOT = 200
# Asking stops for this run after so long, so that newer labels are counted promptly.
_ASKING_SECONDS = 5
_FAILURES_ENDURED = 5
_RETRY_SECONDS = 60
_HOUR = 3600
# Working it all out afresh takes at most about a fifth of a worker's time.
_REST_PER_SECOND = 4


async def run(shift: JobContext) -> None:
    """The labels are counted before any question is asked, so a slow backend can't delay that."""
    store, target = shift.store, shift.target
    mark, started = await LABEL_REVISIONS.get(store, target.name), time.process_time()
    await transact(store, partial(_claim_unnamed_variant, target))
    records = {record.id: record for record in await evidence.kept_records(store, target)}
    await _admit_what_counts(store, records)
    seed = await ADOPTED_FILES.get(store, setup_key(target))
    if seed and seed.variant not in await evidence.own_variants(store, target):
        seed = None
    learned = await asyncio.to_thread(_conclude, target, list(records.values()), seed)
    learned.mark = mark
    await shift.commit(POLICY_STATES.put(learned_key(target), learned))
    shift.runtime.adopt(target.name, learned)

    rest = (time.process_time() - started) * _REST_PER_SECOND
    again = await _complete_some(shift, records)
    after = ScheduleState(time.time() + rest, shift.job.id, mark, again)
    await shift.commit(SCHEDULE.put(f"learning/{learned_key(target)}", after))


async def _claim_unnamed_variant(target: Predictor, transaction: Transaction) -> None:
    if not await transaction.get(FIRST_VARIANTS, setup_key(target)):
        transaction.make(FIRST_VARIANTS.put(setup_key(target), target.versions.variant))


async def _admit_what_counts(store: Store, records: dict[str, Decision]) -> None:
    def admit(moment: float, in_run: bool, record: Decision) -> None:
        if record.review and not record.review.admitted:
            record.review.admitted, record.review.in_run = moment, in_run

    for decision_id, moment in admission.reached_by_queue(list(records.values())).items():
        await _amend(store, records, decision_id, partial(admit, moment, False))
    for decision_id in admission.in_answered_runs(list(records.values())):
        await _amend(store, records, decision_id, partial(admit, time.time(), True))


async def _complete_some(shift: JobContext, records: dict[str, Decision]) -> float | None:
    """Returns when to run again although no label has come, if at all."""
    unread = [r for r in records.values() if evidence.counts(r) and r.reading is None]
    # At random, so that a few inputs that the backend always fails on can't block the others.
    unread.sort(key=lambda record: (not evidence.is_spot_check(record), random.random()))
    needed = [record for record in unread if _policy_needs(shift.target, record)]
    # Reports compare the rules on spot checks. Nothing served depends on that, so it is rationed.
    wanted = [r for r in unread if evidence.is_spot_check(r) and not _policy_needs(shift.target, r)]
    recent = sum(record.completed > time.time() - _HOUR for record in records.values())
    ration = max(shift.runtime.config.audits.completions - recent, 0)
    if not (lot := [*needed, *wanted[:ration]][:_LOT]):
        return time.time() + _HOUR if wanted else None
    await shift.runtime.prepare(shift.target)
    failures, stop_at = 0, time.monotonic() + _ASKING_SECONDS
    for record in lot:
        failures += not await _complete(shift, records, record.id)
        if failures == _FAILURES_ENDURED or time.monotonic() > stop_at:
            break
    return time.time() + (_RETRY_SECONDS if failures else 0)


def _policy_needs(target: Predictor, record: Decision) -> bool:
    """Whether choosing a rule, or certifying one, takes more than the answer that was served."""
    if not (isinstance(target, Classifier) and record.review) or record.review.reason == "unsure":
        return False
    route = target.route(record.segments)
    if route.auto and evidence.is_spot_check(record):
        return True
    return route.max_error is not None and record.rule != target.rule_for(route)


def _conclude(target: Predictor, records: list[Decision], seed: AdoptedFile | None) -> PolicyState:
    labelled = [record for record in reversed(records) if record.feedback]
    models = evidence.latest_models(record.models for record in labelled)
    current = [
        record
        for record in records
        if record.versions.edition == target.versions.edition
        and (not labelled or record.models.items() <= models.items())
    ]
    items, labels = evidence.weigh(current, target.taxonomy)
    return PolicyState(
        standings(target, records, seed) if isinstance(target, Classifier) else [],
        " + ".join(dict.fromkeys(models.values())) or (seed.model if seed else ""),
        labels,
        slices.quality(items),
        slices.slice_up([], items),
    )


async def _complete(shift: JobContext, records: dict[str, Decision], decision_id: str) -> bool:
    """False where it is worth trying again."""
    record = await RETAINED.get(shift.store, decision_id)
    if not record or not record.feedback:
        return True
    gold, transcripts = evidence.gold_of(record, shift.target.taxonomy), record.transcripts
    try:
        reading, case = await complete(shift.runtime, shift.target, record, gold, shift.terms)
        transcripts = case.transcripts()
    except BranchwiseError as error:
        if not isinstance(error, CannotBackfill):
            logs.event("completion_failed", "warning", id=record.id, detail=str(error))
        if isinstance(error, UpstreamUnavailable | Overloaded | DeadlineExceeded):
            return False
        reading = RuleScores()

    def attach(stored: Decision) -> None:
        stored.transcripts = transcripts
        if stored.feedback == record.feedback:
            stored.reading, stored.completed = reading, time.time()

    await _amend(shift.store, records, decision_id, attach)
    return True


async def _amend(
    store: Store, records: dict[str, Decision], decision_id: str, change: Callable[[Decision], None]
) -> None:
    """Change a record as it is now, so that neither a correction nor an erasure is undone."""

    async def rewrite(transaction: Transaction) -> Decision | None:
        if record := await transaction.get(RETAINED, decision_id):
            change(record)
            transaction.make(RETAINED.put(decision_id, record))
        return record

    if record := await transact(store, rewrite):
        records[decision_id] = evidence.without_bulk(record)
    else:
        records.pop(decision_id, None)
