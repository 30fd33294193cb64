"""The documents of format 1 that format 2 keeps differently, and how they convert.

In format 1, a decision was in `decisions` until retention deleted it. A queued or labelled decision
was also in `kept`, and that copy held its label and its completed answers.
"""

import math
from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct

from audits.observations import RuleScores
from audits.report.page import render
from audits.results import Report
from policies.policy import OTHER
from policies.taxonomy import Taxonomy
from service.decisions.retention.settings import KEY
from service.decisions.summaries import add_once, place_of
from service.domain.decisions import Decision
from service.domain.findings import StoredReport
from service.domain.ids import time_of
from service.domain.labels import Feedback, Label, Record, StoredPrediction
from service.domain.retention import StoredRetention
from service.domain.summaries import HourlySummaries, SummaryKey
from service.store.base import Store
from service.store.documents import Collection, Transaction
from service.store.layout import MIGRATIONS, RETENTION, SEGMENT_VALUES, SUMMARIES, TAXONOMIES

DECISIONS = Collection("decisions", Raw)
KEPT = Collection("kept", Raw)
# This collection held what had been learned from labels. It is not converted, because a worker
# computes that again.
LEARNED = Collection("learned", Raw)

_WRITER = "format 1"
# A key of `MIGRATIONS` that begins with this says that the store has taken in data of format 1.
TAKEN_IN = "from 1"


class _Additions(Struct):
    feedback: Feedback | None = None
    corrected: list[Feedback] = []
    reading: RuleScores | None = None


class _Report(Struct):
    report: Raw
    page: str | None = None
    charts: dict[str, str] = {}


def to_record(document: bytes | Raw) -> Record:
    decision = msgspec.json.decode(document, type=Decision)
    added = msgspec.json.decode(document, type=_Additions)
    for raw in decision.raw_answers.values():
        raw.model, *later = raw.model.split(" + ")
        raw.later_models += tuple(later)
    record = Record(decision)
    if added.feedback or added.corrected:
        chance = decision.review.chance if decision.review else None
        record.label = Label(added.feedback, chance, added.corrected)
    if added.feedback and added.reading:
        models = tuple(dict.fromkeys(decision.models.values()))
        record.predictions = [StoredPrediction("", models, added.reading, added.feedback.time)]
    return record


def to_report(document: bytes | Raw) -> StoredReport:
    """Convert a stored report to the present format.

    A report of format 1 held its figures and charts, and its page was rendered on each request.
    """
    old = msgspec.json.decode(document, type=_Report)
    page = old.page or render(msgspec.json.decode(old.report, type=Report), old.charts)
    return StoredReport(old.report, page)


async def infer_retention(store: Store, oldest_id: str, newest_id: str) -> None:
    """Store a retention period that covers the decisions between two ids, if none is stored.

    Format 1 didn't store its retention period, but the period was at least as long as the span of
    the decisions that it kept.
    """
    if not await RETENTION.get(store, KEY):
        days = math.ceil((time_of(newest_id) - time_of(oldest_id)) / 86400) + 1
        put_retention = RETENTION.put(KEY, StoredRetention(time_of(newest_id), days))
        # The deletion comes first, which lets a full Redis take the write.
        await store.commit([RETENTION.drop(KEY), put_retention])


def is_old_decision(decision: Decision) -> bool:
    """Return whether a decision was first stored in format 1, which named no variant."""
    return not decision.versions.variant


async def may_have_unmarked_erasures(store: Store) -> bool:
    """Return whether any of the store's past was in format 1, which kept no mark of an erasure."""
    if any([key.startswith(TAKEN_IN) async for key, _ in MIGRATIONS.stream(store)]):
        return True
    # Only its summaries tell of a store that 0.2.0 converted, or that has been moved since.
    for name in await store.collections():
        kind, _, classifier = name.partition("/")
        if kind == SUMMARIES.name:
            async for _, summary in SUMMARIES.under(classifier).stream(store):
                if _WRITER in summary.batches:
                    return True
    return False


class Summariser:
    """Counts old decisions into hourly summaries, which format 1 did not have."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._taxonomies: dict[str, Taxonomy | None] = {}

    async def count(self, decisions: Sequence[Decision], transaction: Transaction) -> None:
        """Add decisions to their hourly summaries, skipping any that have been counted before.

        The decisions must come oldest first.
        """
        bounded = {name: set(values) async for name, values in SEGMENT_VALUES.stream(self._store)}
        counts, counted_through = HourlySummaries(), {}
        for decision in decisions:
            key = SummaryKey.of(decision)
            if key not in counted_through:
                stored = await SUMMARIES.under(key.classifier).get(self._store, place_of(key))
                counted_through[key] = stored.batches.get(_WRITER, "") if stored else ""
            if decision.id > counted_through[key]:
                segments = {
                    name: value if name not in bounded or value in bounded[name] else OTHER
                    for name, value in decision.segments.items()
                }
                counts.add(
                    key, decision, segments, await self._taxonomy(decision.versions.taxonomy)
                )
                counted_through[key] = decision.id
        for key, span in counts.items():
            await add_once(key, span, _WRITER, counted_through[key], transaction)

    async def _taxonomy(self, version: str) -> Taxonomy | None:
        if version not in self._taxonomies:
            spec = await TAXONOMIES.get(self._store, version)
            self._taxonomies[version] = Taxonomy(spec) if spec else None
        return self._taxonomies[version]
