"""What the requests in progress may hold between them: slots (`max_requests`), and memory.

A request claims capacities in the order in which `Admission` lists them, which rules out
deadlock. A small request needs only a slot.
"""

from typing import Any

from service.config.schema import Config
from service.errors import Overloaded
from service.serving.shapes import Shape, ShapeLimits
from service.web.capacity import Capacity

# Where the ASGI scope holds its `Claims`.
CLAIMS = "branchwise.claims"

SMALL_BYTES = 2 * 2**10
# A body up to this size is always received, with no claim on memory.
UNCLAIMED_BYTES = 8 * 2**10
_SMALL_VALUES = 256
_MIB = 2**20

# Estimates of what an input takes until it is answered, which `loadtest.memory` checks.
_BYTES_PER_INPUT = 16 * 2**10
_BYTES_PER_VALUE = 160
# Its text, its JSON, the calls that carry it, and its record.
_COPIES = 8
# The embedded model holds tokens and vectors, and a character can be a token.
_BYTES_PER_EMBEDDED_CHARACTER = 48


class Admission:
    """The slots and memory that the requests of one serving process share."""

    def __init__(self, config: Config) -> None:
        self.limits = ShapeLimits(config)
        self.deadline = config.deadline
        self._slots = self._free_slots = config.max_requests
        self._kept_for_small = config.max_requests // 8
        self.received = Capacity(32 * _MIB, "large bodies")
        self.inflated = Capacity(20 * _MIB, "large compressed bodies")
        self.items = Capacity(8192, "items of batches")
        self.inputs = Capacity(128 * _MIB, "large requests")
        # Apart from `inputs`, so that batches leave room for other requests.
        self.item_inputs = Capacity(64 * _MIB, "items of batches")
        self._embeds = any(not one.capabilities.remote for one in config.backends.values())

    @property
    def is_full(self) -> bool:
        return not self._free_slots

    def full_error(self) -> Overloaded:
        return Overloaded(f"{self._slots:,} requests are in progress (max_requests)")

    def take_slot(self, *, small: bool) -> None:
        if not self._free_slots:
            raise self.full_error()
        if not small and self._free_slots <= self._kept_for_small:
            raise Overloaded("the rest of max_requests is kept for small requests")
        self._free_slots -= 1

    def release_slot(self) -> None:
        self._free_slots += 1

    def cost(self, size: int, shape: Shape) -> int:
        """The bytes of memory that working on this much JSON may take."""
        embedded = min(size, self.limits.characters) if self._embeds else 0
        return (
            _BYTES_PER_INPUT
            + size * _COPIES
            + shape.values * _BYTES_PER_VALUE
            + embedded * _BYTES_PER_EMBEDDED_CHARACTER
        )


class Claims:
    """What one request holds, until its reply has been sent."""

    __slots__ = ("_has_slot", "_held", "admission")

    def __init__(self, admission: Admission) -> None:
        self.admission = admission
        self._held: dict[Capacity, int] = {}
        self._has_slot = False

    def take_slot(self, *, small: bool) -> None:
        """Call this once the body has arrived, so that slow senders hold no slot."""
        self.admission.take_slot(small=small)
        self._has_slot = True

    def grow(self, capacity: Capacity, wanted: int) -> None:
        self._held[capacity] = capacity.grow(self._held.get(capacity, 0), wanted)

    def latest_start(self, deadline: float) -> float:
        """When to stop waiting: halfway, since work that starts later may not finish in time."""
        return deadline - self.admission.deadline / 2

    async def take(self, capacity: Capacity, wanted: int, deadline: float) -> None:
        taken = await capacity.take(wanted, self.latest_start(deadline))
        self._held[capacity] = self._held.get(capacity, 0) + taken

    async def take_input(self, size: int, shape: Shape, deadline: float) -> None:
        await self.take(self.admission.inputs, self.admission.cost(size, shape), deadline)

    def release(self) -> None:
        if self._has_slot:
            self.admission.release_slot()
        for capacity, amount in self._held.items():
            capacity.release(amount)


def claims_of(scope: Any) -> Claims:
    claims: Claims = scope[CLAIMS]
    return claims


def is_small(body: bytes) -> bool:
    """Too short, and with too few values, to be worth measuring."""
    return len(body) <= _SMALL_VALUES or (
        len(body) <= SMALL_BYTES and sum(map(body.count, b"[{,")) <= _SMALL_VALUES
    )
