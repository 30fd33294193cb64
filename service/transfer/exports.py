"""`export` and `import`: a whole store as JSON Lines, between a header and a count."""

import hashlib
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Raw, Struct

from service.decisions.erasure.models import weights_with_erased_input
from service.decisions.events.feed import preview_new_events
from service.domain.labels import Label, Record, StoredPrediction
from service.errors import SetupError
from service.migrations import format_1
from service.migrations.from_format_2 import OLD_INPUTS, OLD_MODELS, OLD_RELOADS
from service.store import layout
from service.store.base import FORMAT, Entry, Store, check_format
from service.store.decisions import with_labels
from service.store.documents import Collection
from service.store.layout import DECISIONS, EVENTS, QUEUE, REPORTS
from service.transfer.restoring import Imported, Restorer

_Item = TypeVar("_Item")

_AT_ONCE = 100
_KINDS: dict[str, Collection[Any]] = {
    kind.name: kind
    for kind in (*vars(layout).values(), OLD_MODELS, OLD_INPUTS)
    if isinstance(kind, Collection)
}
# These collections describe a running store, or their documents are exported on the line of their
# decision, or an import makes them again from the events.
_NOT_EXPORTED = {
    collection.name
    for collection in (
        layout.HEARTBEATS,
        layout.ROLLOUTS,
        OLD_RELOADS,
        layout.ERASURE_REVISION,
        layout.NAMES_REVISION,
        layout.PURGES_DUE,
        layout.UNCOUNTED_SPEND,
        layout.UNCOUNTED_DELIVERIES,
        layout.SESSIONS,
        layout.REVIEW_ACTIONS,
        layout.MIGRATIONS,
        layout.TEACHING_PLANS,
        layout.LABELS,
        layout.PREDICTIONS,
        layout.NEW_EVENTS,
        layout.FEED_END,
        layout.EVENT_POSITIONS,
        layout.WITHDRAWN,
    )
}
# An import needs these collections before any decision.
_FIRST = {
    collection.name for collection in (layout.ERASURES, layout.TAXONOMIES, layout.SEGMENT_VALUES)
}


class _Header(Struct):
    branchwise_format: int


class _Line(Struct, omit_defaults=True):
    collection: str
    key: str
    document: Raw
    # The label and predictions are on their decision's line, so that a decision is never imported
    # without them.
    label: Label | None = None
    predictions: Sequence[StoredPrediction] = ()

    @property
    def kind(self) -> str:
        return self.collection.split("/")[0]


class _Footer(Struct):
    documents: int


async def export_store(store: Store, file: BinaryIO) -> int:
    """Write the whole store to the file, and return how many documents were written."""
    count = 0
    file.write(msgspec.json.encode(_Header(FORMAT)) + b"\n")
    async for line in _lines_of(store):
        file.write(msgspec.json.encode(line) + b"\n")
        count += 1
    file.write(msgspec.json.encode(_Footer(count)) + b"\n")
    return count


async def _lines_of(store: Store) -> AsyncIterator[_Line]:
    names = [name for name in await store.collections() if name.split("/")[0] not in _NOT_EXPORTED]
    # Decisions are exported first, because an import adds a queue item only if its decision is
    # already stored.
    for name in sorted(names, key=lambda name: (name != DECISIONS.name, name)):
        if name == DECISIONS.name:
            async for page in DECISIONS.pages(store):
                for record in await with_labels(store, [decision for _, decision in page]):
                    document = Raw(msgspec.json.encode(record.decision))
                    yield _Line(name, record.id, document, record.label, record.predictions)
        else:
            kind, _, classifier = name.partition("/")
            is_weights = kind == layout.WEIGHTS.name
            left_out = await weights_with_erased_input(store, classifier) if is_weights else ()
            async for key, document in Collection(name, Raw).stream(store):
                if key not in left_out:
                    yield _Line(name, key, document)
    for position, stored in await preview_new_events(store):
        yield _Line(EVENTS.name, position, Raw(msgspec.json.encode(stored)))


async def import_store(store: Store, path: Path, *, restore_missing: bool = False) -> Imported:
    """Check the whole file first, and then add what the store lacks. A rerun is harmless.

    Without `restore_missing`, a decision is left out if the store may lack it for an erasure that
    left no mark.
    """
    first, has_format_1 = [], False
    for line, record in _read(path):
        first += [line] if line.kind in _FIRST else []
        has_format_1 |= bool(record and format_1.is_old_decision(record.decision))
    is_safe = not has_format_1 or await _may_add_format_1(store, path)
    restorer = Restorer(store, adds_format_1=is_safe or restore_missing)
    for lines in _batches(iter(first)):
        await restorer.add_documents([_entry(line) for line in lines])
    rest = (pair for pair in _read(path) if pair[0].kind not in _FIRST)
    for kind, pairs in groupby(rest, lambda pair: pair[0].kind):
        for batch in _batches(pairs):
            if records := [record for _, record in batch if record]:
                await restorer.add_records(records, count=kind == format_1.DECISIONS.name)
            elif kind == QUEUE.name:
                await restorer.add_queue_items([_entry(line) for line, _ in batch])
            elif kind == EVENTS.name:
                await restorer.add_events([_entry(line) for line, _ in batch])
            elif kind != format_1.LEARNED.name:
                await restorer.add_documents([_entry(line) for line, _ in batch])
    return await restorer.finish()


async def _may_add_format_1(store: Store, path: Path) -> bool:
    """Return whether none of the export's decisions can have been erased here without a mark.

    If so, the export is noted, so that its import can be run again.
    """
    with path.open("rb") as file:
        key = f"{format_1.TAKEN_IN}/{hashlib.file_digest(file, 'sha256').hexdigest()}"
    if not await format_1.may_have_unmarked_erasures(store):
        await store.commit([layout.MIGRATIONS.put(key, True)])
    return bool(await layout.MIGRATIONS.get(store, key))


def _batches(items: Iterator[_Item]) -> Iterator[list[_Item]]:
    while batch := list(islice(items, _AT_ONCE)):
        yield batch


def _entry(line: _Line) -> Entry:
    return Entry(line.collection, line.key, bytes(line.document))


def _read(path: Path) -> Iterator[tuple[_Line, Record | None]]:
    """Yield each line of an export in the present format, with its record if it is a decision."""
    if path.exists() and not path.is_file():
        raise SetupError(f"{path}: an import reads its file twice, so it can't be a pipe")
    number, count, promised = 1, 0, None
    try:
        with path.open("rb") as file:
            header = msgspec.json.decode(file.readline(), type=_Header)
            check_format(str(path), header.branchwise_format)
            for number, text in enumerate(file, 2):  # noqa: B007 (for the message)
                if text.startswith(b'{"documents"'):
                    promised = msgspec.json.decode(text, type=_Footer).documents
                elif text.strip():
                    yield _check(msgspec.json.decode(text, type=_Line))
                    count += 1
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError):
        raise SetupError(
            f"{path}, line {number}: this is not what `branchwise export` writes; export again"
        ) from None
    if promised != count:
        raise SetupError(f"{path}: the export is incomplete, at {count:,} documents; export again")


def _check(line: _Line) -> tuple[_Line, Record | None]:
    """Validate a line's document, and return the line with its record if it is a decision."""
    if line.kind in (format_1.DECISIONS.name, format_1.KEPT.name):
        return line, format_1.to_record(line.document)
    if line.kind == DECISIONS.name:
        return line, Record(DECISIONS.decode(bytes(line.document)), line.label, line.predictions)
    if line.kind == REPORTS.name:
        line.document = Raw(msgspec.json.encode(format_1.to_report(line.document)))
    elif line.kind != format_1.LEARNED.name:
        _KINDS[line.kind].decode(bytes(line.document))
    return line, None
