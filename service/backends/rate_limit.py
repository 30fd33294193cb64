"""Keeping a whole fleet within a backend's request and token limits.

Each call takes a stretch of one shared timeline, as long as its share of the tighter limit.
"""

import asyncio
import time
from contextlib import suppress

from service.backends.context import CallContext
from service.config.backends import Rate
from service.errors import Overloaded, StoreUnavailable
from service.store.resilient import ResilientStore

# This share of a period's quota may go at once.
_BURST = 0.05
# The rest, less a margin for calls that the network bunches up.
_STEADY = 0.9
_SHARE_OF_DEADLINE = 0.5


class RateLimiter:
    def __init__(self, backend: str, rate: Rate, link: ResilientStore | None) -> None:
        self._backend = backend
        self._rate = rate
        self._link = link
        self._burst = rate.per * _BURST
        self._free_at = 0.0

    async def take(self, tokens: int, terms: CallContext) -> float:
        """Wait for the call's turn, and return how long that took."""
        rate = self._rate
        share = max(1 / (rate.requests or float("inf")), tokens / (rate.tokens or float("inf")))
        seconds = share * rate.per / _STEADY
        # Background work takes only the time that nobody has booked.
        patience = 0 if terms.background else self._burst + terms.remaining() * _SHARE_OF_DEADLINE
        while (booked := await self._book(seconds, patience)) > patience:
            if not terms.background or booked >= terms.remaining():
                raise Overloaded(
                    f'backend "{self._backend}" is at the rate limit in its config',
                    retry_after=booked - patience,
                )
            await asyncio.sleep(booked)
        if (wait := booked - self._burst) > 0:
            await asyncio.sleep(wait)
        return max(wait, 0)

    async def _book(self, seconds: float, patience: float) -> float:
        if self._link:
            with suppress(StoreUnavailable):
                booked = await self._link.promptly(
                    lambda store: store.pace(self._backend, seconds, patience)
                )
                if booked <= patience:
                    self._free_at = time.monotonic() + booked + seconds
                return booked
            # Cut off from the others, each process keeps to its part.
            seconds *= self._link.fleet_size
        now = time.monotonic()
        if (booked := max(self._free_at - now, 0)) <= patience:
            self._free_at = now + booked + seconds
        return booked
