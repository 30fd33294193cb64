"""A typed client for Branchwise."""

from branchwise.asynchronous import AsyncClient
from branchwise.blocking import Client
from branchwise.errors import (
    BranchwiseError,
    Conflict,
    ConnectionFailed,
    DeadlineExceeded,
    Forbidden,
    InvalidRequest,
    NotFound,
    Overloaded,
    Problem,
    TimedOut,
    TooLarge,
    Unauthenticated,
    UpstreamError,
)
from branchwise.types import (
    Alternative,
    Coherence,
    Decision,
    Feedback,
    Item,
    Step,
    StoredDecision,
    Usage,
)

__all__ = [
    "Alternative",
    "AsyncClient",
    "BranchwiseError",
    "Client",
    "Coherence",
    "Conflict",
    "ConnectionFailed",
    "DeadlineExceeded",
    "Decision",
    "Feedback",
    "Forbidden",
    "InvalidRequest",
    "Item",
    "NotFound",
    "Overloaded",
    "Problem",
    "Step",
    "StoredDecision",
    "TimedOut",
    "TooLarge",
    "Unauthenticated",
    "UpstreamError",
    "Usage",
]
