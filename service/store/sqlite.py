"""The store in one SQLite file, which the processes of one machine share."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from service.errors import SetupError, StoreUnavailable
from service.store.base import FORMAT, Entry, check_format

_Result = TypeVar("_Result")

_BUSY_SECONDS = 5
_ROWS_PER_STATEMENT = 1000

# Every statement here must run on SQLite 3.34, which RHEL 9 and Debian 11 have.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS documents (
    collection TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (collection, key));
CREATE TABLE IF NOT EXISTS paces (name TEXT PRIMARY KEY, free_at REAL NOT NULL);
-- SQLite counts rows by reading them all, and retention asks every second.
CREATE TABLE IF NOT EXISTS sizes (collection TEXT PRIMARY KEY, size INTEGER NOT NULL);
CREATE TRIGGER IF NOT EXISTS grow AFTER INSERT ON documents BEGIN
    INSERT INTO sizes VALUES (new.collection, 1)
        ON CONFLICT (collection) DO UPDATE SET size = size + 1; END;
CREATE TRIGGER IF NOT EXISTS shrink AFTER DELETE ON documents BEGIN
    UPDATE sizes SET size = size - 1 WHERE collection = old.collection; END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SqliteStore:
    """The store of one machine."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")

    async def open(self) -> None:
        await self._run(self._set_up)

    async def get(self, collection: str, keys: Sequence[str]) -> list[bytes | None]:
        return await self._run(lambda: [self._get(collection, key) for key in keys])

    async def scan(
        self, collection: str, after: str, before: str, limit: int, *, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        query = f"""SELECT key, value FROM documents WHERE collection = ? AND key > ? AND key < ?
                    ORDER BY key {"DESC" if reverse else "ASC"} LIMIT ?"""
        return await self._run(lambda: self._rows(query, collection, after, before, limit))

    async def count(self, collection: str) -> int:
        return await self._run(lambda: self._count(collection))

    async def collections(self) -> list[str]:
        query = "SELECT collection FROM sizes WHERE size > 0 ORDER BY collection"
        return [name for (name,) in await self._run(lambda: self._rows(query))]

    async def commit(self, changes: Sequence[Entry], expected: Sequence[Entry] = ()) -> bool:
        def commit() -> bool:
            # Plain writes survive a crash of the process; checked ones, such as labels, also a
            # loss of power.
            with self._transaction(synced=bool(expected)):
                if any(self._get(collection, key) != value for collection, key, value in expected):
                    return False
                self._apply(changes)
                return True

        return await self._run(commit)

    async def trim(self, collection: str, before: str, keep: int, limit: int) -> int:
        lowest = """DELETE FROM documents WHERE rowid IN (
            SELECT rowid FROM documents WHERE collection = ?1 AND key < ?2 ORDER BY key LIMIT ?3)"""

        def trim() -> int:
            with self._transaction():
                aged = self._db.execute(lowest, (collection, before, limit)).rowcount
                excess = max(min(self._count(collection) - keep, limit - aged), 0)
                # In SQLite, a blob sorts after all text.
                return aged + self._db.execute(lowest, (collection, b"", excess)).rowcount

        return await self._run(trim)

    async def reserve_rate(self, name: str, seconds: float, max_wait: float) -> float:
        def reserve_rate() -> float:
            with self._transaction():
                now = time.time()
                rows = self._rows("SELECT free_at FROM paces WHERE name = ?", name)
                wait: float = max(rows[0][0] - now, 0) if rows else 0
                if wait <= max_wait:
                    self._rows("REPLACE INTO paces VALUES (?, ?)", name, now + wait + seconds)
                return wait

        return await self._run(reserve_rate)

    async def purge_deleted(self) -> None:
        """Deleted rows are zeroed, but their old pages stay in the log until it is emptied."""
        ((busy, _, _),) = await self._run(lambda: self._rows("PRAGMA wal_checkpoint(TRUNCATE)"))
        if busy:
            raise StoreUnavailable("the store is too busy to wipe its log; try again")

    async def close(self) -> None:
        if "_db" in vars(self):
            await self._run(lambda: self._db.close())
        self._thread.shutdown()

    @cached_property
    def _db(self) -> sqlite3.Connection:
        # SQLite gives its log files the mode of this one.
        if not self._path.exists():
            self._path.touch(mode=0o600)
        return sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)

    async def _run(self, work: Callable[[], _Result]) -> _Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (sqlite3.Error, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise StoreUnavailable(f"the store failed: {cause}") from None

    def _set_up(self) -> None:
        try:
            ((found,),) = self._rows("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname != "SQLITE_NOTADB":
                raise
            raise SetupError(f"{self._path} is not a Branchwise store; move it away") from None
        check_format(str(self._path), found)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"
        )
        if not found:
            self._db.executescript(_SCHEMA)

    @contextmanager
    def _transaction(self, *, synced: bool = False) -> Iterator[None]:
        if synced:
            self._db.execute("PRAGMA synchronous = FULL")
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        finally:
            if synced:
                self._db.execute("PRAGMA synchronous = NORMAL")

    def _apply(self, changes: Sequence[Entry]) -> None:
        """Many rows go in one statement, since each statement has to win back the GIL."""
        latest = {change[:2]: change for change in changes}
        writes = [change for change in latest.values() if change.value is not None]
        for first in range(0, len(writes), _ROWS_PER_STATEMENT):
            rows = writes[first : first + _ROWS_PER_STATEMENT]
            self._db.execute(
                f"""INSERT INTO documents VALUES {",".join(["(?,?,?)"] * len(rows))}
                    ON CONFLICT (collection, key) DO UPDATE SET value = excluded.value""",
                list(chain.from_iterable(rows)),
            )
        if gone := [place for place, change in latest.items() if change.value is None]:
            self._db.executemany("DELETE FROM documents WHERE collection = ? AND key = ?", gone)

    def _get(self, collection: str, key: str) -> bytes | None:
        query = "SELECT value FROM documents WHERE collection = ? AND key = ?"
        return rows[0][0] if (rows := self._rows(query, collection, key)) else None

    def _count(self, collection: str) -> int:
        rows = self._rows("SELECT size FROM sizes WHERE collection = ?", collection)
        return rows[0][0] if rows else 0

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        return self._db.execute(query, parameters).fetchall()
