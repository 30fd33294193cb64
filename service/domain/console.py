"""What the console keeps about the people who use it."""

from datetime import datetime

from msgspec import Struct

from service.domain.labels import Feedback


class Session(Struct):
    """A browser that has signed in with a key."""

    key: str
    # Of the cookie and the key's value together, so that a new value ends the session.
    digest: str


class ReviewAction(Struct):
    """One label or skip of one reviewer's, and what undoing it would restore."""

    decision: str
    time: datetime
    # None for a skip. Where somebody had given the same label already, it is theirs.
    given: Feedback | None
    replaced: Feedback | None = None
    was_waiting: bool = True
