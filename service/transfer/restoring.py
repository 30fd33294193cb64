"""Adding an export's documents to a store, without undoing anything that has happened since."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from msgspec import Raw

from service.decisions.erasure.inputs import erase_marked, new_erasure_revision
from service.decisions.erasure.marks import erased_among, erased_ids
from service.decisions.events import feed
from service.domain.decisions import Decision
from service.domain.events import START, StoredEvent
from service.domain.ids import is_id
from service.domain.labels import Record
from service.migrations import format_1
from service.migrations.from_format_2 import convert_models
from service.store.base import Entry, Store
from service.store.decisions import dequeue, labels_changed, put_record
from service.store.documents import Collection, Transaction, transact
from service.store.layout import DECISIONS, ERASURES, EVENTS, FEED_END, LABELS, SEGMENT_VALUES
from service.store.models import drop_unnamed_weights

_Fate = Literal["added", "same", "conflicting", "superseded"]


@dataclass(slots=True)
class Imported:
    """What became of an export's documents."""

    added: int = 0
    same: int = 0
    # Documents for which the store already had a different value, which it keeps.
    conflicting: int = 0
    # Decisions and events that have since been erased, queue items whose decision no longer waits,
    # and events that the store's feed has already passed.
    superseded: int = 0
    # Decisions of format 1 that the store lacks, and may have erased while it had that format.
    perhaps_erased: int = 0
    # Decisions that the import erased from this store, because they had been erased in the store
    # that was exported.
    erased: int = 0


class Restorer:
    """Carries out one import. Each `add_` method makes one atomic change."""

    def __init__(self, store: Store, *, adds_format_1: bool) -> None:
        """Without `adds_format_1`, a decision of that format is left out if the store lacks it."""
        self._store, self._adds_format_1 = store, adds_format_1
        self._summariser = format_1.Summariser(store)
        self._fates = Counter[_Fate]()
        self._relabelled: set[str] = set()
        # The ids of the decisions that were left out as perhaps erased. A set counts each once,
        # though format 1 can have two lines for a decision.
        self._perhaps_erased: set[str] = set()
        # The segments that the export's figures may name, though they have been erased.
        self._named: set[tuple[str, str]] = set()
        # The first and the last id of a format 1 export's traffic.
        self._counted: tuple[str, str] | None = None

    async def add_documents(self, entries: Sequence[Entry]) -> None:
        async def add(transaction: Transaction) -> list[_Fate]:
            return [await _add_missing(entry, transaction) for entry in entries]

        for entry in entries:
            if entry.collection == SEGMENT_VALUES.name:
                values = SEGMENT_VALUES.decode(entry.value or b"")
                self._named.update((entry.key, value) for value in values)
        self._fates.update(await transact(self._store, add))

    async def add_queue_items(self, entries: Sequence[Entry]) -> None:
        async def add(entry: Entry, transaction: Transaction) -> _Fate:
            decision = await transaction.get(DECISIONS, entry.key)
            if not decision or decision.expired:
                return "superseded"
            label = await transaction.get(LABELS.under(decision.classifier), entry.key)
            return (
                "superseded" if label and label.feedback else await _add_missing(entry, transaction)
            )

        async def add_all(transaction: Transaction) -> list[_Fate]:
            return [await add(entry, transaction) for entry in entries]

        self._fates.update(await transact(self._store, add_all))

    async def add_events(self, entries: Sequence[Entry]) -> None:
        """Add events at their old positions, so that readers' cursors still hold.

        The feed only grows at its end, so an event from before that is left out.
        """
        placed = [(entry.key, EVENTS.decode(entry.value or b"")) for entry in entries]
        marks = {_dating_id(stored): stored.tag_marks for _, stored in placed}
        erased = await erased_ids(self._store, marks)

        async def add(transaction: Transaction) -> list[_Fate]:
            end = await transaction.get(FEED_END, feed.END_KEY) or START
            present = await EVENTS.get_all(self._store, [position for position, _ in placed])
            fates: list[_Fate] = []
            added = []
            for (position, stored), existing in zip(placed, present, strict=True):
                if position > end and _dating_id(stored) not in erased:
                    added.append((position, stored))
                    fates.append("added")
                else:
                    fates.append("same" if existing == stored else "superseded")
            if added:
                await feed.append(transaction, added)
            return fates

        self._fates.update(await transact(self._store, add))

    async def add_records(self, records: Sequence[Record], *, count: bool) -> None:
        """Add decisions with their labels and predictions.

        With `count`, they are also added to the hourly summaries, for an export that has none.
        """
        if count:
            self._counted = (self._counted[0] if self._counted else records[0].id), records[-1].id
        self._fates.update(await transact(self._store, partial(self._add_records, records, count)))

    async def finish(self) -> Imported:
        if self._counted:
            await format_1.infer_retention(self._store, *self._counted)
        for classifier in self._relabelled:
            await self._store.commit([labels_changed(classifier)])
        await convert_models(self._store)
        await drop_unnamed_weights(self._store)
        await self._store.commit([new_erasure_revision()])
        has_erasures = await ERASURES.first(self._store)
        erased = await erase_marked(self._store, self._named) if has_erasures else 0
        counts = {str(fate): count for fate, count in self._fates.items()}
        return Imported(**counts, perhaps_erased=len(self._perhaps_erased), erased=erased)

    async def _add_records(
        self, records: Sequence[Record], count: bool, transaction: Transaction
    ) -> list[_Fate]:
        decisions = [record.decision for record in records]
        left_out = await erased_among(self._store, decisions)
        stored = await transaction.get_all(DECISIONS, [record.id for record in records])
        fates: list[_Fate] = []
        for record, present in zip(records, stored, strict=True):
            if record.id in left_out:
                self._named.update(record.decision.segments.items())
                fates.append("superseded")
            elif format_1.is_old_decision(record.decision) and not (present or self._adds_format_1):
                left_out.add(record.id)
                self._perhaps_erased.add(record.id)
            elif await self._has_news(record, present, transaction):
                transaction.write(*put_record(record))
                fates.append("added")
            else:
                fates.append("same")
        if count:
            await self._summariser.count(
                [decision for decision in decisions if decision.id not in left_out], transaction
            )
        return fates

    async def _has_news(
        self, record: Record, present: Decision | None, transaction: Transaction
    ) -> bool:
        """Return whether the exported record has something that the store lacks.

        A decision that is already stored can gain only a label, or its turn in the queue. If the
        record brings a label, this also takes the decision out of the queue.
        """
        decision = record.decision
        stored_label = await transaction.get(LABELS.under(decision.classifier), record.id)
        if present and stored_label:
            return False
        if record.label:
            self._relabelled.add(decision.classifier)
            transaction.write(*(dequeue(decision) if record.feedback else []))
            return True
        if not present:
            return True
        admitted = [bool(copy.review and copy.review.turn) for copy in (decision, present)]
        return admitted == [True, False] and not present.expired


async def _add_missing(entry: Entry, transaction: Transaction) -> _Fate:
    present = await transaction.get(Collection(entry.collection, Raw), entry.key)
    if present is None:
        transaction.write(entry)
        return "added"
    return "same" if bytes(present) == entry.value else "conflicting"


def _dating_id(stored: StoredEvent) -> str:
    """Return the id by which erasures cover an event: its decision's, or else the event's."""
    return stored.subject if is_id(stored.subject) else stored.event.id
