"""Leases on the review queue, so that two reviewers never hold one item."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from service.domain.decisions import LANES, Decision, Versions
from service.domain.review import QueueItem
from service.errors import NotFound
from service.store import index, layout
from service.store.base import Store
from service.store.decisions import find
from service.store.documents import Collection, Transaction, transact
from service.store.layout import QUEUE

OUTDATED = "outdated"

_TRIED_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Reviewer:
    """A person, or a tool, that holds items of the queue."""

    name: str
    # Tells apart two people who gave one name.
    token: str

    def may_take(self, item: QueueItem) -> bool:
        return item.holder == self.token or item.until < time.time()


class ReviewQueue:
    """Hands out the decisions that wait for a label, each to one reviewer at a time."""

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
        present = {collection.name for (collection,) in lanes.values()}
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
                collection
                for (classifier, its_lane), collections in lanes.items()
                if its_lane == lane and only in (None, classifier)
                for collection in collections
            ]
            tried: set[str] = set()
            while free := await self._free(own, reviewer, tried, newest=lane == "spot_check"):
                for decision_id in free:
                    take = partial(self._lease, decision_id, reviewer, its_turn=True)
                    if decision := await transact(self._store, take):
                        return decision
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
            decision = (await find(transaction, decision_id)).decision
            item = await queue_item_of(transaction, decision)
            if item and reviewer.may_take(item):
                skipped_by = [*item.skipped_by, reviewer.name]
                put_queue_item(transaction, decision, QueueItem(skipped_by=skipped_by))

        await transact(self._store, release)

    def held_by(self, reviewer: Reviewer, skipped_by: Sequence[str] = ()) -> QueueItem:
        others = [name for name in skipped_by if name != reviewer.name]
        return QueueItem(reviewer.token, time.time() + self._lease_seconds, others)

    async def _lease(
        self, decision_id: str, reviewer: Reviewer, transaction: Transaction, *, its_turn: bool
    ) -> Decision | None:
        try:
            decision = (await find(transaction, decision_id)).decision
        except NotFound:
            return None
        item = await queue_item_of(transaction, decision)
        if not (decision.review and item and reviewer.may_take(item)):
            return None
        if its_turn and not decision.review.admitted:
            decision.review.admitted = time.time()
            transaction.write(index.put(decision, labelled=False))
        put_queue_item(transaction, decision, self.held_by(reviewer, item.skipped_by))
        return decision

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
        for collection in lane:
            enough = len(free) + _TRIED_AT_ONCE
            async for decision_id, item in collection.stream(self._store, reverse=newest):
                wanted = reviewer.name not in item.skipped_by and decision_id not in tried
                if wanted and reviewer.may_take(item):
                    free.append(decision_id)
                    if len(free) == enough:
                        break
        return sorted(free, reverse=newest)[:_TRIED_AT_ONCE]


async def queue_item_of(transaction: Transaction, decision: Decision) -> QueueItem | None:
    if not decision.review:
        return None
    return await transaction.get(
        layout.queue(decision.classifier, decision.versions, decision.review.lane), decision.id
    )


def put_queue_item(transaction: Transaction, decision: Decision, item: QueueItem) -> None:
    if decision.review:
        queue = layout.queue(decision.classifier, decision.versions, decision.review.lane)
        transaction.write(queue.put(decision.id, item))
