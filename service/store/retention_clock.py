"""The store's own retention settings, and a clock that a jump of the system's can't fool."""

import time
from contextlib import suppress

from msgspec.structs import replace

from service.config.operations import Retention
from service.domain.retention import StoredRetention
from service.errors import StoreUnavailable
from service.store.allowances import Limits
from service.store.base import Store
from service.store.layout import RETENTION
from service.telemetry import logs

KEY = "own"

# After a jump, or a long stop, the clock gains at most a day an hour.
_FASTEST = 24
_SAVE_SECONDS = 10
_LAG_WORTH_A_WARNING = 86400


class RetentionClock:
    """Decisions age by this clock. It is stored, so a restart doesn't lose it."""

    def __init__(self, store: Store, settings: Retention) -> None:
        self._store = store
        self._settings = settings
        self._own: StoredRetention | None = None
        self._ticked = self._saved = 0.0
        self._lagging = False

    async def tick(self) -> tuple[Limits, float]:
        """The limits in force, and the time to apply them at."""
        wall, now = time.time(), time.monotonic()
        if not self._own:
            self._own, self._ticked = await own_retention(self._store, self._settings), now
        self._own.clock = min(wall, self._own.clock + (now - self._ticked) * _FASTEST)
        self._ticked = now
        self._warn_of_lag(wall - self._own.clock)
        if not self._saved or now - self._saved >= _SAVE_SECONDS:
            self._own = replace(
                await own_retention(self._store, self._settings), clock=self._own.clock
            )
            # A full store refuses this, and then needs retention most.
            with suppress(StoreUnavailable):
                await self._store.commit([RETENTION.put(KEY, self._own)])
                self._saved = now
        return Limits.of(self._settings, self._own), self._own.clock

    def _warn_of_lag(self, lag: float) -> None:
        if lag > _LAG_WORTH_A_WARNING and not self._lagging:
            detail = (
                "the clock has jumped, or the service was stopped; retention gains a day an hour"
            )
            logs.event("retention_behind", "warning", days=round(lag / 86400, 1), detail=detail)
        self._lagging = lag > _LAG_WORTH_A_WARNING


async def own_retention(store: Store, settings: Retention) -> StoredRetention:
    """What is stored, with whatever the config sets explicitly in its place."""
    own = await RETENTION.get(store, KEY) or StoredRetention(time.time())
    given = settings.model_dump(exclude_unset=True)
    return StoredRetention(
        own.clock,
        given.get("days", own.days),
        given.get("summary_days", own.summary_days),
        given.get("bytes", own.size),
    )
