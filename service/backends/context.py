"""What all the calls for one piece of work share."""

import time
from dataclasses import dataclass, field
from itertools import count

from opentelemetry.trace import INVALID_SPAN, Span


@dataclass(slots=True)
class CallContext:
    """The deadline, trace span and priority that the calls for one request or job share."""

    # On the monotonic clock, which is also the event loop's.
    deadline: float
    span: Span = INVALID_SPAN
    # Nobody is waiting: the work gives way to live requests, and wants every answer or none.
    background: bool = False
    # Tells one request from another. The items of a batch share it.
    request_id: int = field(default_factory=count().__next__)
    # The headers that a caller of the drop-in means for a System One server.
    vendor_headers: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def within(seconds: float, span: Span = INVALID_SPAN) -> "CallContext":
        return CallContext(time.monotonic() + seconds, span)

    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def with_time_share(self, fraction: float) -> "CallContext":
        """A context that may use only this fraction of the time that is left."""
        deadline = self.deadline - self.remaining() * (1 - fraction)
        return CallContext(deadline, self.span, False, self.request_id, self.vendor_headers)

    async def for_round(self, backend: str, questions: int) -> "CallContext":
        """The context for the next round of questions, once it may start."""
        return self
