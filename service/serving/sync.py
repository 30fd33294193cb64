"""Once a second: say that we are here, apply retention, and read what jobs have found."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from service.engine.runtime import edition_key, learned_key
from service.errors import BranchwiseError, StoreUnavailable
from service.serving.decisions import DecisionService
from service.store import layout
from service.store.documents import Collection
from service.store.ids import key_at, new_id, time_of
from service.store.layout import (
    HEARTBEAT_SECONDS,
    AuditFindings,
    Heartbeat,
    Histogram,
    PolicyState,
    QueueItem,
)
from service.telemetry import logs

_Document = TypeVar("_Document")
_PERIOD = 1.0
_ROUNDS_PER_REGISTRATION = 60


@dataclass(slots=True)
class SharedState:
    """The store's last word, by classifier. Every process that reads it shows the same."""

    audits: dict[str, AuditFindings] = field(default_factory=dict)
    learned: dict[str, PolicyState] = field(default_factory=dict)
    news: dict[str, str] = field(default_factory=dict)
    jsd: dict[str, dict[str, Histogram]] = field(default_factory=dict)
    # The number of items waiting, and when the oldest was decided.
    queues: dict[tuple[str, str], tuple[int, float | None]] = field(default_factory=dict)


class StateSync:
    def __init__(self, desk: DecisionService) -> None:
        self.bulletin = SharedState()
        self._desk = desk
        self._store = desk.store
        self._id = new_id()
        self._rounds = 0
        self._decoded: dict[tuple[str, str], tuple[bytes, object]] = {}

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        """A store that is down doesn't stop us from starting; one of a newer format does."""
        try:
            await self._sync()
        except StoreUnavailable as error:
            self._desk.link.fail(error)
        tasks = [
            asyncio.create_task(self._keep_in_sync()),
            asyncio.create_task(self._keep_trimmed()),
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            link = self._desk.link
            await link.flush()
            with suppress(StoreUnavailable):
                await link.promptly(lambda store: store.commit([layout.HEARTBEATS.drop(self._id)]))

    async def _keep_in_sync(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            try:
                await self._sync()
            except BranchwiseError as error:
                self._desk.link.fail(error)
            except Exception as error:  # a loop that died would freeze every gauge in silence
                logs.crash(error)

    async def _keep_trimmed(self) -> None:
        retention = self._desk.config.retention
        while True:
            # Also while the store refuses writes, since a full one needs this most.
            with suppress(StoreUnavailable):
                expired = key_at(time.time() - retention.days * 86400)
                await layout.DECISIONS.trim(self._store, expired, retention.decisions)
            await asyncio.sleep(_PERIOD)

    async def _sync(self) -> None:
        desk = self._desk
        if not desk.link.healthy or self._rounds % _ROUNDS_PER_REGISTRATION == 0:
            await self._store.open()
            await desk.archive.deposit()
        self._rounds += 1
        await self._beat()
        desk.link.recover()
        await desk.slots.refresh(self._store)
        targets = desk.runtime.targets
        editions = {name: edition_key(target) for name, target in targets.items()}
        self.bulletin = SharedState(
            await self._read(layout.AUDIT_FINDINGS, editions),
            await self._read(
                layout.POLICY_STATES, {n: learned_key(one) for n, one in targets.items()}
            ),
            await self._read(layout.LABEL_REVISIONS, {name: name for name in targets}),
            await self._read(layout.JSD, {name: name for name in targets}),
            {key: await self._measure(lane) for key, lane in (await desk.queue.lanes()).items()},
        )
        desk.triage.backlog = Counter(
            {key: size for key, (size, _) in self.bulletin.queues.items()}
        )
        for name in targets:
            desk.runtime.adopt(name, self.bulletin.learned.get(name))

    async def _beat(self) -> None:
        now, gateways = time.time(), self._desk.runtime.gateways
        members = {key: member async for key, member in layout.HEARTBEATS.stream(self._store)}
        gone = {
            key for key, member in members.items() if now - member.seen > 12 * HEARTBEAT_SECONDS
        }
        for name, gateway in gateways.items():
            heard = [member.models[name] for member in members.values() if name in member.models]
            gateway.latest = max([gateway.latest, *heard])
        strained = [name for name, one in gateways.items() if now - one.strained_at < 2 * _PERIOD]
        beat = Heartbeat(now, strained, {name: one.latest for name, one in gateways.items()})
        await self._store.commit(
            [*map(layout.HEARTBEATS.drop, gone), layout.HEARTBEATS.put(self._id, beat)]
        )
        self._desk.link.fleet_size = len(members.keys() - gone | {self._id})

    async def _measure(self, lane: list[Collection[QueueItem]]) -> tuple[int, float | None]:
        size = sum([await self._store.count(shelf.name) for shelf in lane])
        firsts = [await shelf.first(self._store) for shelf in lane if size]
        return size, min((time_of(first[0]) for first in firsts if first), default=None)

    async def _read(
        self, shelf: Collection[_Document], keys: dict[str, str]
    ) -> dict[str, _Document]:
        """Findings are large and seldom change, so each is decoded only when it has."""
        found = {}
        for name, value in zip(
            keys, await self._store.get(shelf.name, [*keys.values()]), strict=True
        ):
            if value:
                if self._decoded.get((shelf.name, name), (b"",))[0] != value:
                    self._decoded[shelf.name, name] = value, shelf.decode(value)
                found[name] = self._decoded[shelf.name, name][1]
        return found  # type: ignore[return-value]
