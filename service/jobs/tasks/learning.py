"""After new labels: complete their decisions, and work out what is in force."""

import asyncio
import random
import time
from collections.abc import Callable

from audits import slices
from audits.items import Reading
from service.engine.classifier import Classifier
from service.engine.runtime import Target, edition_key
from service.errors import BranchwiseError, DeadlineExceeded, Overloaded, UpstreamUnavailable
from service.jobs.shift import Shift
from service.review import evidence
from service.review.standings import standings
from service.store.documents import Transaction, transact
from service.store.seam import Store
from service.store.shelves import (
    KEPT,
    LEARNED,
    NEWS,
    SCHEDULE,
    SEEDS,
    Appointment,
    Learned,
    Record,
    Seed,
)
from service.studies.reading import Unreadable, complete
from service.telemetry import logs

# Results are published after each lot, so that a backlog of labels doesn't hold them up.
_LOT = 200
_FAILURES_ENDURED = 5
_RETRY_SECONDS = 60
# Working it all out afresh takes at most about a fifth of a worker's time.
_REST_PER_SECOND = 4


async def run(shift: Shift) -> None:
    store, target = shift.store, shift.target
    mark = await NEWS.get(store, target.name)
    started = time.monotonic()
    records = {record.id: record for record in await evidence.kept_records(store, target)}
    seconds = time.monotonic() - started
    for record in evidence.admissible(list(records.values())):
        await _amend(store, records, record.id, _admit)

    unread = [record for record in records.values() if record.feedback and record.reading is None]
    # At random, so that a few inputs that the backend always fails on can't block the others.
    unread.sort(key=lambda record: (not evidence.is_spot_check(record), random.random()))
    failures = 0
    for record in unread[:_LOT]:
        failures += not await _complete(shift, records, record.id)
        if failures == _FAILURES_ENDURED:
            break

    seed = await SEEDS.get(store, f"{target.name}/{target.versions.setup}")
    started = time.monotonic()
    learned = await asyncio.to_thread(_conclude, target, list(records.values()), seed)
    rest = (seconds + time.monotonic() - started) * _REST_PER_SECOND
    after = Appointment(time.time() + rest, shift.job.id, mark)
    if failures or len(unread) > _LOT:
        after.retry_at = time.time() + (_RETRY_SECONDS if failures else 0)
    await shift.commit(
        LEARNED.put(edition_key(target), learned),
        SCHEDULE.put(f"learning/{edition_key(target)}", after),
    )


def _conclude(target: Target, records: list[Record], seed: Seed | None) -> Learned:
    labelled = [record for record in reversed(records) if record.feedback]
    models = evidence.latest_models(record.models for record in labelled)
    current = [
        record
        for record in records
        if record.versions.edition == target.versions.edition
        and (not labelled or record.models.items() <= models.items())
    ]
    items, labels = evidence.weigh(current, target.taxonomy)
    return Learned(
        standings(target, records, seed) if isinstance(target, Classifier) else [],
        " + ".join(dict.fromkeys(models.values())) or (seed.model if seed else ""),
        labels,
        slices.quality(items),
        slices.slice_up([], items),
    )


def _admit(record: Record) -> None:
    if record.review:
        record.review.admitted = record.review.admitted or time.time()


async def _complete(shift: Shift, records: dict[str, Record], decision_id: str) -> bool:
    """False where it is worth trying again."""
    record = await KEPT.get(shift.store, decision_id)
    if not record or not record.feedback:
        return True
    await shift.runtime.prepare(shift.target)
    gold, transcripts = evidence.gold_of(record, shift.target.taxonomy), record.transcripts
    try:
        reading, case = await complete(shift.runtime, shift.target, record, gold, shift.terms)
        transcripts = case.transcripts()
    except BranchwiseError as error:
        if not isinstance(error, Unreadable):
            logs.event("completion_failed", "warning", id=record.id, detail=str(error))
        if isinstance(error, UpstreamUnavailable | Overloaded | DeadlineExceeded):
            return False
        reading = Reading()

    def attach(stored: Record) -> None:
        stored.transcripts = transcripts
        if stored.feedback == record.feedback:
            stored.reading = reading

    await _amend(shift.store, records, decision_id, attach)
    return True


async def _amend(
    store: Store, records: dict[str, Record], decision_id: str, change: Callable[[Record], None]
) -> None:
    """Change a record as it is now, so that neither a correction nor an erasure is undone."""

    async def rewrite(transaction: Transaction) -> Record | None:
        if record := await transaction.get(KEPT, decision_id):
            change(record)
            transaction.make(KEPT.put(decision_id, record))
        return record

    if record := await transact(store, rewrite):
        records[decision_id] = record
    else:
        records.pop(decision_id, None)
