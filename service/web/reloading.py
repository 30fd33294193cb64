"""Reloading the config for all of a server's processes, or for none."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from service.engine.deployment import Deployment
from service.errors import BranchwiseError, InvalidRequest, SetupError
from service.peers import Peer, PeerGone
from service.telemetry import logs

_Result = TypeVar("_Result")

# A reload that takes no longer than this is reported as done.
_PROMPT_SECONDS = 3


class Member(Protocol):
    """A serving process, as a reload sees it."""

    async def load(self, deployment: Deployment) -> None:
        """Get ready to serve it. Raises `SetupError` where that fails."""

    async def discard(self, reason: str) -> None:
        """Drop what was loaded, since the reload has failed."""

    async def switch(self) -> None:
        """Serve what was loaded, once its replay has ended. A later `switch` ends the wait.

        Raises `SetupError` where the replay shows that its backend doesn't work.
        """


class Reloader:
    """Lives in the server's first process. Every member loads before any of them switches."""

    def __init__(self, deployment: Deployment, check: Callable[[Deployment], None]) -> None:
        """`check` raises `SetupError` for a deployment that this server may not serve."""
        # The latest that every member has loaded, which is what a new process starts with.
        self.deployment = self._served = deployment
        self._check = check
        self._members: list[Member] = []
        self._listeners: list[Callable[[], None]] = []
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Future[Any]] = set()

    def add(self, member: Member) -> None:
        self._members.append(member)

    def on_loaded(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def on_signal(self) -> None:
        async def reload() -> None:
            with suppress(InvalidRequest):  # it has been logged
                await self.reload()

        self._keep(reload())

    async def reload(self) -> bool:
        """Returns whether every process serves it already. A caller that leaves stops nothing."""
        switching = await asyncio.shield(self._keep(self._load()))
        done, _ = await asyncio.wait([switching], timeout=_PROMPT_SECONDS)
        if done and (error := switching.result()):
            raise error
        return bool(done)

    async def connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve a child process for as long as it lives."""
        member = _Child(peer := Peer(reader, writer), self)
        try:
            await peer.serve(member)
        finally:
            with suppress(ValueError):
                self._members.remove(member)

    async def admit(self, member: Member, number: int) -> None:
        """A child that started before the last reload is brought up to date."""
        async with self._lock:
            self.add(member)
            if number != self.deployment.number:
                await member.load(self.deployment)
                self._keep(member.switch())

    async def _load(self) -> asyncio.Future[InvalidRequest | None]:
        async with self._lock:
            members = list(self._members)
            try:
                deployment = await asyncio.to_thread(self.deployment.read_again)
                self._check(deployment)
                await _all(member.load(deployment) for member in members)
            except BranchwiseError as error:
                raise await self._fail(error) from None
            self._adopt(deployment)
            if deployment.needs_restart:
                logs.event("restart_needed", "warning", settings=deployment.needs_restart)
            switching = [self._keep(member.switch()) for member in members]
            return self._keep(self._follow(deployment, switching))

    async def _follow(
        self, deployment: Deployment, switching: Iterable[Awaitable[None]]
    ) -> InvalidRequest | None:
        try:
            await _all(switching)
        except SetupError as error:
            async with self._lock:
                if self.deployment is deployment:
                    self._adopt(self._served)
                return await self._fail(error)
        if self.deployment is deployment:
            self._served = deployment
        return None

    def _adopt(self, deployment: Deployment) -> None:
        self.deployment = deployment
        logs.set_level(deployment.config.log_level)
        for listener in self._listeners:
            listener()

    async def _fail(self, error: BranchwiseError) -> InvalidRequest:
        logs.event("reload_failed", "error", detail=str(error))
        await _all(member.discard(str(error)) for member in self._members)
        return InvalidRequest(f"nothing was changed: {error}")

    def _keep(self, work: Awaitable[_Result]) -> asyncio.Future[_Result]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


class _Child:
    """A member in another process. One that has died is replaced by one that is up to date."""

    def __init__(self, peer: Peer, reloader: Reloader) -> None:
        self._peer = peer
        self._reloader = reloader

    async def join(self, number: int) -> None:
        await self._reloader.admit(self, number)

    async def reload(self) -> bool:
        return await self._reloader.reload()

    async def load(self, deployment: Deployment) -> None:
        await self._call("load", deployment)

    async def discard(self, reason: str) -> None:
        await self._call("discard", reason)

    async def switch(self) -> None:
        await self._call("switch")

    async def _call(self, method: str, *arguments: object) -> None:
        with suppress(PeerGone):
            await self._peer.call(method, *arguments)


async def _all(works: Iterable[Awaitable[None]]) -> None:
    """Raises the first failure, but only once all have ended."""
    for result in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
