"""Erasing decisions for good. Each erasure leaves a mark, so that no import undoes it."""

import hashlib
import time
from collections.abc import Sequence
from functools import partial

from service.domain.decisions import Decision
from service.domain.ids import is_id, time_of
from service.store import index
from service.store.base import END, Store
from service.store.decisions import dequeue, drop_label, find, labels_changed, with_labels
from service.store.documents import Transaction, transact
from service.store.layout import DECISIONS, ERASURES
from service.telemetry import metrics

# Small, so that live writes get their turn.
_AT_ONCE = 50


async def erase(store: Store, decision_id: str) -> None:
    """Raises `NotFound` where it is gone already, though an export may still hold it."""
    try:
        await find(Transaction(store), decision_id)
    finally:
        if is_id(decision_id):
            await _erase(store, [decision_id])
            await store.purge_deleted()


async def erase_tagged(store: Store, tag: str) -> int:
    """Returns how many decisions went."""
    await store.commit([ERASURES.put(_key_of(tag), time.time())])
    erased, before = 0, END
    while ids := (await store.search([tag], "", before, _AT_ONCE))[0]:
        erased, before = erased + await _erase(store, ids), ids[-1]
    await store.purge_deleted()
    return erased


async def erase_marked(store: Store) -> int:
    """Erase whatever a mark covers, as after marks have been imported. Returns how many went."""
    erased = 0
    async for page in DECISIONS.pages(store):
        if ids := await erased_among(store, [decision for _, decision in page]):
            erased += await _erase(store, sorted(ids))
    await store.purge_deleted()
    return erased


async def erased_among(store: Store, decisions: Sequence[Decision]) -> set[str]:
    """By id, or with all of a reference's or a segment's, even if they had aged out by then."""
    marks = {one.id: [one.id, *map(_key_of, index.personal_tags(one))] for one in decisions}
    keys = list({key for own in marks.values() for key in own})
    moments = dict(zip(keys, await ERASURES.get_all(store, keys), strict=True))
    return {
        decision_id
        for decision_id, own in marks.items()
        if moments[decision_id] or any(time_of(decision_id) <= (moments[key] or 0) for key in own)
    }


async def _erase(store: Store, ids: Sequence[str]) -> int:
    erased = [one for one in await transact(store, partial(_drop, ids)) if not one.expired]
    for decision in erased:
        metrics.series(metrics.DELETED, decision.classifier, "erasure").inc()
    return len(erased)


async def _drop(ids: Sequence[str], transaction: Transaction) -> list[Decision]:
    decisions = list(filter(None, await transaction.get_all(DECISIONS, ids)))
    transaction.write(*(ERASURES.put(decision_id, time.time()) for decision_id in ids))
    for decision in decisions:
        transaction.write(DECISIONS.drop(decision.id), *dequeue(decision), *drop_label(decision))
    records = await with_labels(transaction.store, decisions)
    for classifier in {record.decision.classifier for record in records if record.label}:
        transaction.write(*labels_changed(classifier))
    return decisions


def _key_of(tag: str) -> str:
    """A hash, since the name of an erased customer must not stay behind."""
    return f"tag/{hashlib.sha256(tag.encode()).hexdigest()}"
