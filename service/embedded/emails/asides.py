"""The lines of a thread that may be the present request after all."""

import re
from collections.abc import Sequence
from itertools import dropwhile, filterfalse, takewhile

from service.domain.clauses import is_request
from service.domain.patterns import any_of
from service.embedded.emails.lines import (
    FIRST_PERSON,
    GREETING,
    HEADER,
    MOST_HEADERS,
    REPLY_SUBJECT,
    headers_of,
    is_attribution,
    is_name,
    subjects_of,
)

# With these words, a note may hand on the message under it, or may answer that message.
_HANDING_ON = any_of(r"\b(this|these|it|one|him|her|them)\b")
# With these words, a note follows up a request that only the earlier messages may state.
_FOLLOWING_UP = any_of(
    r"\b(still|same|updates?|news|so long|following up|chasing|reminder|below)\b"
)
# A customer speaks of their own matter, and an agent of the customer's.
_OWN_MATTER = any_of(r"\bmy\b", r"^(?!.*\byour\b).*\bi\b")
# A mail program gives an address or a time of day, and a person who quotes by hand does not.
_BY_PROGRAM = any_of(r"@|\d:\d\d")
# A follow-up has few words. Its message may also greet, plead and be signed.
_FOLLOW_UP_WORDS, _FOLLOW_UP_CHARACTERS = 8, 200


def passed_on(message: str, thread: Sequence[str]) -> list[str]:
    """Return the lines of the earlier message that may be the request which the sender hands on.

    Some mail programs don't mark a forward. It then differs from a reply only in its words: the
    earlier message is a customer's, and the note above it points to it or is impersonal.
    """
    # A rule such as "Original Message" may come before the headers.
    headers = headers_of(thread[:MOST_HEADERS]) or headers_of(thread[1:][:MOST_HEADERS])
    if not (subjects := subjects_of(headers)):
        return []
    signs = bool(_HANDING_ON.search(message)), not FIRST_PERSON.search(message)
    is_reply = REPLY_SUBJECT.match(subjects[0])
    if not (all(signs) if is_reply else any(signs)):
        return []
    # Further down in a thread are the sender's own earlier messages.
    body = thread[len(headers) :]
    return list(filter(_OWN_MATTER.search, _first_message(body) if is_reply else body))


def after_quote_by_hand(thread: Sequence[str]) -> list[str]:
    """Return what follows the first paragraph of a quote that the sender may have typed in."""
    if not thread or not is_attribution(thread[0]):
        return []
    lines = _first_message(thread[1:])
    if not lines or GREETING.fullmatch(lines[0]):
        return []
    if lines[0][0] in '"\u201c' and lines[0][-1] in '"\u201d':
        return list(filter(None, lines[1:]))
    return [] if _BY_PROGRAM.search(thread[0]) else list(filter(None, dropwhile(bool, lines)))


def followed_up(message: str, earlier: Sequence[str]) -> list[str]:
    """Return the earlier lines that may hold the request, if the message only follows it up."""
    if len(message) > _FOLLOW_UP_CHARACTERS:
        return []
    note, _, last_line = message.rpartition("\n")
    sentences = re.split(r"[.!?\n]", note if note and is_name(last_line) else message)
    follow_ups = " ".join(filter(_FOLLOWING_UP.search, sentences))
    asks_more = any(map(is_request, filterfalse(_FOLLOWING_UP.search, sentences)))
    is_bare = 0 < len(follow_ups.split()) <= _FOLLOW_UP_WORDS and not asks_more
    return list(filter(_OWN_MATTER.search, earlier)) if is_bare else []


def _first_message(thread: Sequence[str]) -> list[str]:
    """Return the lines of a thread from the end of one message's headers to the next headers."""
    lines = dropwhile(lambda line: not line or HEADER.match(line), thread)
    return list(takewhile(lambda line: not (HEADER.match(line) or is_attribution(line)), lines))
