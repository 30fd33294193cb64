"""The store as a live request sees it: prompt, or absent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from service.errors import BranchwiseError, StoreUnavailable
from service.store.base import Entry, Store
from service.telemetry import logs

_Result = TypeVar("_Result")

STORE_TIMEOUT = 1.0


class ResilientStore:
    """After one failure, nothing waits for the store again until a heartbeat gets through."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.healthy = True
        # How many serving processes shared the store when we last heard.
        self.fleet_size = 1
        self._waiting: list[tuple[Sequence[Entry], asyncio.Future[bool]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def with_timeout(self, work: Callable[[Store], Awaitable[_Result]]) -> _Result:
        if not self.healthy:
            raise StoreUnavailable("the store is unavailable")
        try:
            async with asyncio.timeout(STORE_TIMEOUT):
                return await work(self.store)
        except TimeoutError:
            error = StoreUnavailable(f"the store did not answer within {STORE_TIMEOUT:g} s")
        except StoreUnavailable as failure:
            error = failure
        self.fail(error)
        raise error

    async def write(self, changes: Sequence[Entry], deadline: float) -> bool:
        """Commit along with whatever else is waiting. True means that it is surely stored."""
        if not self.healthy:
            return False
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting.append((changes, done))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_groups())
        # The wait is for one group and then ours, and neither takes longer than STORE_TIMEOUT.
        if deadline - time.monotonic() > 2 * STORE_TIMEOUT:
            return await done
        try:
            async with asyncio.timeout_at(deadline):
                return await done
        except TimeoutError:
            return False

    async def reserve_rate(self, name: str, seconds: float, max_wait: float) -> float:
        return await self.with_timeout(lambda store: store.reserve_rate(name, seconds, max_wait))

    def set_fleet_size(self, size: int) -> None:
        self.fleet_size = size

    async def flush(self) -> None:
        if self._writer:
            await self._writer

    def fail(self, error: BranchwiseError) -> None:
        if self.healthy:
            logs.event("store_unavailable", "error", detail=str(error))
        self.healthy = False

    def give_up(self) -> None:
        """As `fail`, for a command that says so in its own words."""
        self.healthy = False

    def recover(self) -> None:
        if not self.healthy:
            logs.event("store_recovered")
        self.healthy = True

    async def _write_groups(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                stored = await self._commit([change for changes, _ in group for change in changes])
                for _, done in group:
                    if not done.done():
                        done.set_result(stored)
        finally:
            self._writer = None

    async def _commit(self, changes: list[Entry]) -> bool:
        try:
            return await self.with_timeout(lambda store: store.commit(changes))
        except StoreUnavailable:
            return False
        except Exception as error:  # or the writer would end, and leave its group waiting
            logs.crash(error)
            return False
