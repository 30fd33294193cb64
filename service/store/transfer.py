"""`export` and `import`: a whole store as JSON Lines, between a header and a count."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from service.errors import SetupError
from service.store import layout
from service.store.base import FORMAT, Entry, Store, check_format
from service.store.documents import Collection, Transaction, transact

_AT_ONCE = 200
_COLLECTIONS: dict[str, Collection[Any]] = {
    collection.name: collection
    for collection in vars(layout).values()
    if isinstance(collection, Collection)
}


class _Header(msgspec.Struct):
    branchwise_format: int


class _Line(msgspec.Struct):
    collection: str
    key: str
    document: msgspec.Raw


class _Footer(msgspec.Struct):
    documents: int


@dataclass(slots=True)
class Imported:
    """What became of an export's documents."""

    added: int = 0
    same: int = 0
    # The store already had something else under the key, and keeps it.
    conflicting: int = 0


async def export_store(store: Store, file: BinaryIO) -> int:
    def write(line: msgspec.Struct) -> None:
        file.write(msgspec.json.encode(line) + b"\n")

    write(_Header(FORMAT))
    count = 0
    for collection in await store.collections():
        if collection != layout.HEARTBEATS.name:
            async for key, document in Collection(collection, msgspec.Raw).stream(store):
                write(_Line(collection, key, document))
                count += 1
    write(_Footer(count))
    return count


async def import_store(store: Store, path: Path) -> Imported:
    """Check the whole file first, and then add what the store lacks. A rerun is harmless."""
    for _ in _entries(path):
        pass
    imported, entries = Imported(), _entries(path)
    while batch := list(islice(entries, _AT_ONCE)):
        for entry, present in zip(batch, await _add_missing(store, batch), strict=True):
            imported.added += present is None
            imported.same += present == entry.value
            imported.conflicting += present not in (None, entry.value)
    return imported


async def _add_missing(store: Store, batch: list[Entry]) -> list[bytes | None]:
    async def add(transaction: Transaction) -> list[bytes | None]:
        for entry in batch:
            if await transaction.get(Collection(entry.collection, msgspec.Raw), entry.key) is None:
                transaction.write(entry)
        return [seen.value for seen in transaction.seen]

    return await transact(store, add)


def _entries(path: Path) -> Iterator[Entry]:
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
                    line = msgspec.json.decode(text, type=_Line)
                    _COLLECTIONS[line.collection.split("/")[0]].decode(bytes(line.document))
                    yield Entry(line.collection, line.key, bytes(line.document))
                    count += 1
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError):
        raise SetupError(
            f"{path}, line {number}: this is not what `branchwise export` writes; export again"
        ) from None
    if promised != count:
        raise SetupError(f"{path}: the export is incomplete, at {count:,} documents; export again")
