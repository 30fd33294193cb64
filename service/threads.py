"""Threads for the blocking work that every request has: its encoding, and its write to SQLite."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class ThreadPool:
    """Runs work in the order given, on up to `size` threads that start when they are needed.

    `loop.run_in_executor` does the same through a second future and several locks, which take a
    twentieth of a lone request's CPU.
    """

    def __init__(self, size: int, name: str) -> None:
        self.size = size
        self._name = name
        self._queue = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]()
        self._threads: list[Thread] = []
        self._unfinished = 0
        self._closed = False

    def run(self, work: Callable[[], _Result]) -> asyncio.Future[_Result]:
        """Work that is cancelled before its turn never runs."""
        if self._closed:
            raise RuntimeError(f"the {self._name} threads have stopped")
        future: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        self._unfinished += 1
        if len(self._threads) < min(self._unfinished, self.size):
            self._threads.append(Thread(target=self._work, name=self._name, daemon=True))
            self._threads[-1].start()
        self._queue.put((work, future))
        return future

    def close(self) -> None:
        """Block until the work that is still wanted is done."""
        self._closed = True
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while item := self._queue.get():
            self._run_one(*item)
            del item  # or an idle thread would keep a long input in memory

    def _run_one(self, work: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        settle: Callable[[Any], None] = future.set_result
        try:
            outcome = None if future.cancelled() else work()
        except BaseException as error:
            settle, outcome = future.set_exception, error
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            future.get_loop().call_soon_threadsafe(self._finish, future, settle, outcome)

    def _finish(
        self, future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: object
    ) -> None:
        self._unfinished -= 1
        if not future.cancelled():
            settle(outcome)
