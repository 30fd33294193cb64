"""Leases on the review queue, so that two reviewers never hold one item."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from service.errors import NotFound
from service.store import layout
from service.store.base import Store
from service.store.decisions import find
from service.store.documents import Collection, Transaction, transact
from service.store.layout import LANES, QUEUE, RETAINED, Decision, QueueItem, Versions

OUTDATED = "outdated"

_TRIED_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Reviewer:
    name: str
    # Tells apart two people who gave one name.
    token: str

    def may_take(self, ticket: QueueItem) -> bool:
        return ticket.holder == self.token or ticket.until < time.time()


class ReviewQueue:
    def __init__(self, store: Store, present: Mapping[str, Versions], lease_seconds: float) -> None:
        self._store = store
        self._present = present
        self._lease_seconds = lease_seconds

    async def lanes(self) -> dict[tuple[str, str], list[Collection[QueueItem]]]:
        """By classifier and lane, in the order that they are worked. What was decided under
        another setup comes last, since its labels certify nothing now."""
        lanes: dict[tuple[str, str], list[Collection[QueueItem]]] = {
            (name, lane): [layout.queue(name, versions, lane)]
            for lane in LANES
            for name, versions in self._present.items()
        }
        present = {shelf.name for (shelf,) in lanes.values()}
        for collection in await self._store.collections():
            if collection.startswith(f"{QUEUE.name}/") and collection not in present:
                classifier = collection.split("/")[1]
                lanes.setdefault((classifier, OUTDATED), []).append(
                    Collection(collection, QueueItem)
                )
        return lanes

    async def lease_next(self, only: str | None, reviewer: Reviewer) -> Decision | None:
        """Spot checks come first, the newest of them first, since only they can show drift. Other
        items come oldest first."""
        lanes = await self.lanes()
        for lane in (*LANES, OUTDATED):
            own = [
                s for key in lanes if key[1] == lane and only in (None, key[0]) for s in lanes[key]
            ]
            tried: set[str] = set()
            while free := await self._free(own, reviewer, tried, newest=lane == "spot_check"):
                for decision_id in free:
                    take = partial(self._lease, decision_id, reviewer, its_turn=True)
                    if record := await transact(self._store, take):
                        return record
                    tried.add(decision_id)
        return None

    async def lease(self, decision_id: str, reviewer: Reviewer) -> Decision | None:
        """Take or renew one item. None if it is another's, or is no longer waiting.

        The reviewer may have picked it by hand, so this doesn't make it evidence.
        """
        take = partial(self._lease, decision_id, reviewer, its_turn=False)
        return await transact(self._store, take)

    async def skip(self, decision_id: str, reviewer: Reviewer) -> None:
        """Leave the item to the others."""

        async def release(transaction: Transaction) -> None:
            record = await find(transaction, decision_id)
            if (ticket := await ticket_of(transaction, record)) and reviewer.may_take(ticket):
                put_ticket(
                    transaction, record, QueueItem(skipped_by=[*ticket.skipped_by, reviewer.name])
                )

        await transact(self._store, release)

    def ticket_for(self, reviewer: Reviewer, skipped_by: Sequence[str] = ()) -> QueueItem:
        others = [name for name in skipped_by if name != reviewer.name]
        return QueueItem(reviewer.token, time.time() + self._lease_seconds, others)

    async def _lease(
        self, decision_id: str, reviewer: Reviewer, transaction: Transaction, *, its_turn: bool
    ) -> Decision | None:
        try:
            record = await find(transaction, decision_id)
        except NotFound:
            return None
        ticket = await ticket_of(transaction, record)
        if not (record.review and ticket and reviewer.may_take(ticket)):
            return None
        if its_turn and not record.review.admitted:
            record.review.admitted = time.time()
            transaction.make(RETAINED.put(record.id, record))
        put_ticket(transaction, record, self.ticket_for(reviewer, ticket.skipped_by))
        return record

    async def _free(
        self,
        lane: list[Collection[QueueItem]],
        reviewer: Reviewer,
        tried: set[str],
        *,
        newest: bool,
    ) -> list[str]:
        """The next few items that this reviewer may take."""
        free: list[str] = []
        for shelf in lane:
            enough = len(free) + _TRIED_AT_ONCE
            async for decision_id, ticket in shelf.stream(self._store, reverse=newest):
                wanted = reviewer.name not in ticket.skipped_by and decision_id not in tried
                if wanted and reviewer.may_take(ticket):
                    free.append(decision_id)
                    if len(free) == enough:
                        break
        return sorted(free, reverse=newest)[:_TRIED_AT_ONCE]


async def ticket_of(transaction: Transaction, record: Decision) -> QueueItem | None:
    if not record.review:
        return None
    return await transaction.get(
        layout.queue(record.classifier, record.versions, record.review.lane), record.id
    )


def put_ticket(transaction: Transaction, record: Decision, ticket: QueueItem | None) -> None:
    """With no ticket, the record leaves the queue."""
    if record.review:
        shelf = layout.queue(record.classifier, record.versions, record.review.lane)
        transaction.make(shelf.put(record.id, ticket) if ticket else shelf.drop(record.id))
