"""Adding to the hourly summaries in the store, and reading them."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from functools import partial

import msgspec
import zstandard
from msgspec.structs import replace

from audits.student_figures import StudentCounts
from audits.summary import Summary
from policies.taxonomy import Taxonomy, fingerprint
from service.decisions.failures import FailureWriter
from service.domain.decisions import Decision
from service.domain.fleet import HEARTBEAT_SECONDS
from service.domain.ids import key_at, new_id
from service.domain.summaries import (
    HOUR_SECONDS,
    HourlySummaries,
    Span,
    StoredSummary,
    SummaryKey,
    hour_of,
)
from service.store.base import Store
from service.store.documents import Collection, Transaction, transact
from service.store.layout import ERASED_DRAWS, FAILURES, HEARTBEATS, LABELS, SPEND, SUMMARIES


class _Totals(msgspec.Struct):
    bands: dict[int, int] = {}
    student: StudentCounts = msgspec.field(default_factory=StudentCounts)


class SummaryWriter:
    """Counts a process's decisions, and adds each to the store exactly once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._id = new_id()
        self._counting = HourlySummaries()
        # A write that failed may still have reached the store. The batch is therefore sent again
        # unchanged and under the same number, so that `add_once` can skip it.
        self._unsaved = HourlySummaries()
        self._batch = 0
        self._flushing = asyncio.Lock()
        self.failures = FailureWriter(store)

    def add(self, decision: Decision, segments: Mapping[str, str], taxonomy: Taxonomy) -> None:
        self._counting.add(SummaryKey.of(decision), decision, segments, taxonomy)

    async def flush(self) -> None:
        async with self._flushing:
            await self._save()
            self._unsaved, self._counting = self._counting, HourlySummaries()
            self._batch += 1
            await self._save()
            await self.failures.flush()

    async def _save(self) -> None:
        for key, span in list(self._unsaved.items()):
            await transact(
                self._store, partial(add_once, key, span, self._id, f"{self._batch:012}")
            )
            del self._unsaved[key]


async def add_once(
    key: SummaryKey, span: Span, writer: str, batch: str, transaction: Transaction
) -> None:
    """Add a batch's counts to a stored summary, unless that batch has already been added.

    A writer's batch ids must sort in the order in which the batches are written.
    """
    collection, place = SUMMARIES.under(key.classifier), place_of(key)
    stored = await transaction.get(collection, place)
    batches = stored.batches if stored else {}
    if batches.get(writer, "") < batch:
        total = unpack(stored) if stored else Span()
        total.merge(span)
        merged = StoredSummary(
            key.source, total.first, total.last, _pack(total.summary), batches | {writer: batch}
        )
        transaction.write(collection.put(place, merged))


async def read_summaries(
    store: Store, classifier: str, since: float, until: float
) -> AsyncIterator[StoredSummary]:
    """Yield the classifier's summaries that have a decision in the period, oldest first."""
    hours = SUMMARIES.under(classifier).stream(store, key_at(hour_of(since)), key_at(until))
    async for _, stored in hours:
        if stored.last >= since and stored.first < until:
            yield stored


async def await_summaries(store: Store, until: float) -> None:
    """Wait until every serving process has saved its counts of the decisions before `until`.

    A process saves them once a second, just before its heartbeat.
    """
    for _ in range(HEARTBEAT_SECONDS * 10):
        alive = time.time() - HEARTBEAT_SECONDS
        if not [beat async for _, beat in HEARTBEATS.stream(store) if alive < beat.seen < until]:
            return
        await asyncio.sleep(0.1)


async def count_bands(stored: AsyncIterator[StoredSummary]) -> Counter[int]:
    """Add up the decisions of these summaries by band of probability."""
    bands = Counter[int]()
    async for summary in stored:
        bands.update(msgspec.json.decode(zstandard.decompress(summary.packed), type=_Totals).bands)
    return bands


async def decisions_a_day(store: Store, classifier: str, now: float) -> float:
    """Return the pace of the last day's traffic. Under an hour of it counts as a whole hour."""
    decisions, first = 0, now - HOUR_SECONDS
    async for summary in read_summaries(store, classifier, now - 86400, now):
        totals = msgspec.json.decode(zstandard.decompress(summary.packed), type=_Totals)
        decisions, first = decisions + sum(totals.bands.values()), min(first, summary.first)
    return decisions * 86400 / (now - first)


async def count_student(stored: AsyncIterator[StoredSummary]) -> StudentCounts:
    """Add up what a student did in these summaries."""
    counts = StudentCounts()
    async for summary in stored:
        counts.merge(
            msgspec.json.decode(zstandard.decompress(summary.packed), type=_Totals).student
        )
    return counts


async def trim_summaries(store: Store, before: float) -> None:
    """Delete what reports know of every hour that had ended by `before`."""
    kinds = {kind.name for kind in (SUMMARIES, SPEND, FAILURES, ERASED_DRAWS)}
    for name in await store.collections():
        kind, _, classifier = name.partition("/")
        end = key_at(hour_of(before))
        # Labels outlast summaries, and would look too good without the draws erased beside them.
        if kind == ERASED_DRAWS.name and (oldest := await LABELS.under(classifier).first(store)):
            end = min(end, oldest[0])
        if kind in kinds:
            await Collection(name, msgspec.Raw).trim(store, end, 2**31)


def unpack(stored: StoredSummary) -> Span:
    summary = msgspec.json.decode(zstandard.decompress(stored.packed), type=Summary)
    return Span(summary, stored.first, stored.last)


def repacked(stored: StoredSummary, summary: Summary) -> StoredSummary:
    return replace(stored, packed=_pack(summary))


def _pack(summary: Summary) -> bytes:
    return zstandard.compress(msgspec.json.encode(summary), 1)


def place_of(key: SummaryKey) -> str:
    """Return the key under which a summary is stored in its classifier's collection."""
    return f"{key_at(key.hour)}/{fingerprint(msgspec.to_builtins(key.source))}"
