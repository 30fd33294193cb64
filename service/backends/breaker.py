"""A circuit breaker that counts inputs and requests, so that no one of either can trip it."""

import time

from service.errors import Overloaded
from service.telemetry import logs

_INPUTS_TO_OPEN = 20
_PROBE_SECONDS = 1.0


class Breaker:
    def __init__(self, backend: str) -> None:
        self._backend = backend
        # The inputs that have failed since the last success.
        self._suspects: set[int] = set()
        self._requests: set[int] = set()
        # Suspects have a turn of their own, so that they can't use up the others' probes.
        self._next_probe = {True: 0.0, False: 0.0}
        self._cause = ""

    @property
    def is_open(self) -> bool:
        return min(len(self._suspects), len(self._requests)) >= _INPUTS_TO_OPEN

    def admit(self, text: bytes) -> None:
        if self.is_open:
            suspect, now = hash(text) in self._suspects, time.monotonic()
            if now < self._next_probe[suspect]:
                raise Overloaded(f"calls are paused, since every recent one failed: {self._cause}")
            self._next_probe[suspect] = now + _PROBE_SECONDS

    def succeeded(self) -> None:
        if self.is_open:
            logs.event("circuit_closed", backend=self._backend)
        self._suspects.clear()
        self._requests.clear()

    def failed(self, text: bytes, request: int, error: Exception) -> None:
        self._cause = str(error)
        if not self.is_open:
            for seen, one in ((self._suspects, hash(text)), (self._requests, request)):
                if len(seen) < _INPUTS_TO_OPEN:
                    seen.add(one)
            if self.is_open:
                logs.event("circuit_opened", "error", backend=self._backend, detail=self._cause)
