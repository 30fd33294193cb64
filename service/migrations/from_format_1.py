"""Bringing a store of format 1 up to date, in place.

Each step moves a few documents in one atomic commit, and what is still in the old collections is
what is left to do. So a killed process loses nothing, and several may work at once.
"""

from collections.abc import Sequence

from msgspec import Raw

from service.decisions.erasure.marks import erased_among
from service.domain.labels import Record
from service.migrations import format_1
from service.store.base import END, Entry, Store
from service.store.decisions import dequeue, labels_changed, put_record
from service.store.documents import Collection, Transaction
from service.store.layout import DECISIONS, EVICTED_BEFORE, MIGRATIONS, REPORTS, TAXONOMIES
from service.telemetry import logs

_AT_ONCE = 100
_BYTES_AT_ONCE = 2**20
_LOG_EVERY = 20_000


async def convert_decisions(store: Store) -> None:
    """Convert the decisions and reports of format 1. This is cheap if there are none."""
    # The taxonomies are read first, since another process may be setting up a new store.
    has_served = await TAXONOMIES.first(store) is not None
    if not await MIGRATIONS.get(store, "2"):
        await _keep_own_retention(store)
    await _move_decisions(store)
    if not await MIGRATIONS.get(store, "2"):
        await _convert_reports(store)
        await format_1.LEARNED.trim(store, END, 0)
        notes = ["2", format_1.TAKEN_IN] if has_served else ["2"]
        await store.commit([MIGRATIONS.put(key, True) for key in notes])


async def _keep_own_retention(store: Store) -> None:
    oldest, newest = [await format_1.DECISIONS.first(store, reverse=end) for end in (False, True)]
    if newest := newest or await format_1.KEPT.first(store, reverse=True):
        await format_1.infer_retention(store, (oldest or newest)[0], newest[0])


async def _move_decisions(store: Store) -> None:
    summariser, moved = format_1.Summariser(store), 0
    for collection in (format_1.DECISIONS, format_1.KEPT):
        while ids := _within_size(await store.scan(collection.name, "", END, _AT_ONCE)):
            transaction = Transaction(store)
            await _move(ids, summariser, transaction)
            # The commit fails if another process has just moved these decisions. The loop then
            # continues with whatever is left.
            if await store.commit(transaction.changes, transaction.seen):
                if moved // _LOG_EVERY != (moved - len(ids)) // _LOG_EVERY:
                    logs.event("migrating", format=2, decisions_moved=moved)
                moved += len(ids)
    if moved:
        logs.event("migrated", format=2, decisions_moved=moved)


async def _move(ids: list[str], summariser: format_1.Summariser, transaction: Transaction) -> None:
    plain = await transaction.get_all(format_1.DECISIONS, ids)
    kept = await transaction.get_all(format_1.KEPT, ids)
    present = await transaction.get_all(DECISIONS, ids)
    # The deletions come first, because a full Redis accepts a script's writes only after it has
    # deleted something.
    transaction.write(*map(format_1.DECISIONS.drop, ids), *map(format_1.KEPT.drop, ids))
    records: list[Record] = []
    traffic = []
    for served, latest, known in zip(plain, kept, present, strict=True):
        if (document := latest or served) and not known:
            records.append(record := format_1.to_record(document))
            # A decision that is only in `kept` has outlived the others of its hour, so counting it
            # would skew that hour's summary.
            if served:
                traffic.append(record.decision)
    # An old replica may have stored decisions that a new replica has been told to erase.
    erased = await erased_among(transaction.store, [record.decision for record in records])
    for record in records:
        transaction.write(
            *(dequeue(record.decision) if record.id in erased else put_record(record))
        )
    await summariser.count(traffic, transaction)
    for classifier in {record.decision.classifier for record in records if record.label}:
        transaction.write(labels_changed(classifier))
    for classifier, first in {
        decision.classifier: decision.id for decision in reversed(traffic)
    }.items():
        if not await EVICTED_BEFORE.get(transaction.store, classifier):
            transaction.write(EVICTED_BEFORE.put(classifier, first[:-1]))


def _within_size(page: Sequence[tuple[str, bytes]]) -> list[str]:
    """Return the page's first keys, stopping once their documents reach `_BYTES_AT_ONCE`."""
    ids, size = [], 0
    for key, value in page:
        if size < _BYTES_AT_ONCE:
            ids.append(key)
        size += len(value)
    return ids


async def _convert_reports(store: Store) -> None:
    for name in await store.collections():
        if name.startswith(f"{REPORTS.name}/"):
            async for key, document in Collection(name, Raw).stream(store):
                converted = REPORTS.under(name.partition("/")[2]).put(
                    key, format_1.to_report(document)
                )
                await store.commit([converted], [Entry(name, key, bytes(document))])
