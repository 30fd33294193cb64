"""What a store offers: named collections of documents, each in the order of its keys."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from service.errors import SetupError

# Covers the layout in both stores, the documents of `layout.py`, and exports.
FORMAT = 1

# Sorts after every key.
END = "\U0010ffff"


class Entry(NamedTuple):
    """A document to write or to delete, or what one is expected to be."""

    collection: str
    key: str
    # None is a document that is absent, or is to be deleted.
    value: bytes | None


class Store(Protocol):
    """Any method raises `StoreUnavailable` where the store can't be reached or is full."""

    async def open(self) -> None:
        """Set up an empty store, and refuse a newer format untouched. May be called again."""

    async def get(self, collection: str, keys: Sequence[str]) -> list[bytes | None]: ...

    async def scan(
        self, collection: str, after: str, before: str, limit: int, *, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        """Documents with keys strictly between the two."""

    async def count(self, collection: str) -> int: ...

    async def collections(self) -> list[str]: ...

    async def commit(self, changes: Sequence[Entry], expected: Sequence[Entry] = ()) -> bool:
        """Make all of the changes, or none if any document is not as expected."""

    async def trim(self, collection: str, before: str, keep: int, limit: int) -> int:
        """Delete, lowest key first, up to `limit` documents that lie before a key or beyond the
        highest `keep`. Returns how many went."""

    async def reserve_rate(self, name: str, seconds: float, max_wait: float) -> float:
        """Reserve `seconds` on a shared timeline (GCRA), and return the wait until they start.

        If that wait is over `max_wait`, nothing is reserved.
        """

    async def purge_deleted(self) -> None:
        """Remove what deleted documents have left on disk, as far as the store allows."""

    async def close(self) -> None: ...


def check_format(where: str, found: int) -> None:
    if found > FORMAT:
        raise SetupError(
            f"{where} has format {found}, and this Branchwise reads up to {FORMAT}; "
            "upgrade Branchwise. Nothing was changed"
        )
