"""Every failure that we report. A message names its cause, and never quotes an input or a key."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def first_error() -> Iterator[None]:
    """Around a task group: raise the first of its failures as it is, since the rest follow it."""
    try:
        yield
    except* BranchwiseError as errors:
        raise errors.exceptions[0] from None


class BranchwiseError(Exception):
    status = 500
    title = "Internal error"

    def __init__(self, detail: str, *, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class SetupError(BranchwiseError):
    """A fault in a file or setting of the operator's."""


class MalformedRequest(BranchwiseError):
    status = 400
    title = "Malformed request"


class Unauthenticated(BranchwiseError):
    status = 401
    title = "Unauthorized"


class Forbidden(BranchwiseError):
    status = 403
    title = "Forbidden"


class NotFound(BranchwiseError):
    status = 404
    title = "Not found"


class RequestTimeout(BranchwiseError):
    status = 408
    title = "Request timeout"


class Conflict(BranchwiseError):
    status = 409
    title = "Conflict"


class TooLarge(BranchwiseError):
    status = 413
    title = "Too large"


class UnsupportedEncoding(BranchwiseError):
    status = 415
    title = "Unsupported media type"


class InvalidRequest(BranchwiseError):
    status = 422
    title = "Invalid request"


class HeadersTooLarge(BranchwiseError):
    status = 431
    title = "Request header fields too large"


class HungUp(BranchwiseError):
    """Nobody reads this reply. Its status, which is nginx's, is for the metrics."""

    status = 499
    title = "Client closed request"


class UpstreamError(BranchwiseError):
    """The backend failed in a way that asking again would not mend."""

    status = 502
    title = "Upstream error"


class UpstreamUnavailable(UpstreamError):
    """The backend failed in a way that may pass."""


class Overloaded(BranchwiseError):
    status = 503
    title = "Overloaded"

    def __init__(self, detail: str, *, retry_after: float | None = 1) -> None:
        super().__init__(detail, retry_after=retry_after)


class UpstreamOverloaded(Overloaded):
    """The backend asked us to slow down."""


class DeadlineExceeded(BranchwiseError):
    status = 504
    title = "Deadline exceeded"


class LoopDetected(BranchwiseError):
    status = 508
    title = "Loop detected"


class StoreUnavailable(Overloaded):
    title = "Store unavailable"
