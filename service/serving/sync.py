"""Once a second: say that we are here, apply retention, and read what jobs have found."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from service.domain.findings import AuditFindings, Histogram
from service.domain.fleet import HEARTBEAT_SECONDS, Heartbeat
from service.domain.ids import key_at, new_id, time_of
from service.domain.review import PolicyState, QueueItem
from service.engine.runtime import Runtime
from service.errors import BranchwiseError, StoreUnavailable
from service.review.queue import ReviewQueue
from service.review.sampler import ReviewSampler
from service.store import layout
from service.store.decisions import TaxonomyRegistry
from service.store.documents import Collection
from service.store.layout import edition_key, policy_state_key
from service.store.resilient import ResilientStore
from service.store.segment_values import CardinalityLimiter
from service.telemetry import logs

_Document = TypeVar("_Document")
_PERIOD = 1.0
_ROUNDS_PER_REGISTRATION = 60


@dataclass(slots=True)
class SharedState:
    """The store's last word, by classifier. Every process that reads it shows the same."""

    audits: dict[str, AuditFindings] = field(default_factory=dict)
    policy_state: dict[str, PolicyState] = field(default_factory=dict)
    revisions: dict[str, str] = field(default_factory=dict)
    jsd: dict[str, dict[str, Histogram]] = field(default_factory=dict)
    # The number of items waiting, and when the oldest was decided.
    queues: dict[tuple[str, str], tuple[int, float | None]] = field(default_factory=dict)


class StateSync:
    def __init__(
        self,
        runtime: Runtime,
        resilient_store: ResilientStore,
        taxonomies: TaxonomyRegistry,
        queue: ReviewQueue,
        sampler: ReviewSampler,
        limiter: CardinalityLimiter,
    ) -> None:
        self.shared = SharedState()
        self._runtime = runtime
        self._resilient_store = resilient_store
        self._taxonomies = taxonomies
        self._queue = queue
        self._sampler = sampler
        self._limiter = limiter
        self._store = resilient_store.store
        self._id = new_id()
        self._rounds = 0
        self._decoded: dict[tuple[str, str], tuple[bytes, object]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A store that is down doesn't stop us from starting; one of a newer format does."""
        try:
            await self._sync()
        except StoreUnavailable as error:
            self._resilient_store.fail(error)
        tasks = [
            asyncio.create_task(self._keep_in_sync()),
            asyncio.create_task(self._keep_trimmed()),
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await self._resilient_store.flush()
            with suppress(StoreUnavailable):
                await self._resilient_store.with_timeout(
                    lambda store: store.commit([layout.HEARTBEATS.drop(self._id)])
                )

    async def _keep_in_sync(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD)
            try:
                await self._sync()
            except BranchwiseError as error:
                self._resilient_store.fail(error)
            except Exception as error:  # a loop that died would freeze every gauge in silence
                logs.crash(error)

    async def _keep_trimmed(self) -> None:
        retention = self._runtime.config.retention
        while True:
            # Also while the store refuses writes, since a full one needs this most.
            with suppress(StoreUnavailable):
                expired = key_at(time.time() - retention.days * 86400)
                await layout.DECISIONS.trim(self._store, expired, retention.decisions)
            await asyncio.sleep(_PERIOD)

    async def _sync(self) -> None:
        if not self._resilient_store.healthy or self._rounds % _ROUNDS_PER_REGISTRATION == 0:
            await self._store.open()
            await self._taxonomies.register()
        self._rounds += 1
        await self._beat()
        self._resilient_store.recover()
        await self._limiter.refresh(self._store)
        predictors = self._runtime.snapshot.predictors
        editions = {name: edition_key(predictor) for name, predictor in predictors.items()}
        self.shared = SharedState(
            await self._read(layout.AUDIT_FINDINGS, editions),
            await self._read(
                layout.POLICY_STATES, {n: policy_state_key(one) for n, one in predictors.items()}
            ),
            await self._read(layout.LABEL_REVISIONS, {name: name for name in predictors}),
            await self._read(layout.JSD, {name: name for name in predictors}),
            {key: await self._measure(lane) for key, lane in (await self._queue.lanes()).items()},
        )
        self._sampler.set_backlog({key: size for key, (size, _) in self.shared.queues.items()})
        self._runtime.adopt(self.shared.policy_state)

    async def _beat(self) -> None:
        now, gateways = time.time(), self._runtime.gateways
        heartbeats = {
            key: heartbeat async for key, heartbeat in layout.HEARTBEATS.stream(self._store)
        }
        gone = {
            key
            for key, heartbeat in heartbeats.items()
            if now - heartbeat.seen > 12 * HEARTBEAT_SECONDS
        }
        for name, gateway in gateways.items():
            heard = [
                heartbeat.models[name]
                for heartbeat in heartbeats.values()
                if name in heartbeat.models
            ]
            gateway.note_fleet_models(heard)
        saturated = [name for name, one in gateways.items() if now - one.saturated_at < 2 * _PERIOD]
        beat = Heartbeat(now, saturated, {name: one.latest for name, one in gateways.items()})
        await self._store.commit(
            [*map(layout.HEARTBEATS.drop, gone), layout.HEARTBEATS.put(self._id, beat)]
        )
        self._resilient_store.set_fleet_size(len((heartbeats.keys() - gone) | {self._id}))

    async def _measure(self, lane: list[Collection[QueueItem]]) -> tuple[int, float | None]:
        size = sum([await self._store.count(collection.name) for collection in lane])
        firsts = [await collection.first(self._store) for collection in lane if size]
        return size, min((time_of(first[0]) for first in firsts if first), default=None)

    async def _read(
        self, collection: Collection[_Document], keys: dict[str, str]
    ) -> dict[str, _Document]:
        """Findings are large and seldom change, so each is decoded only when it has."""
        found = {}
        for name, value in zip(
            keys, await self._store.get(collection.name, [*keys.values()]), strict=True
        ):
            if value:
                if self._decoded.get((collection.name, name), (b"",))[0] != value:
                    self._decoded[collection.name, name] = value, collection.decode(value)
                found[name] = self._decoded[collection.name, name][1]
        return found  # type: ignore[return-value]
