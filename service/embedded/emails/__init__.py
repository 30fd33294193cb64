"""Finding the sender's present message in an e-mail.

A line is dropped only where it is surely part of an earlier message, a signature or a legal footer.
A line that is kept wrongly may send the e-mail to review, but one that is dropped wrongly may be
the request. Every pattern is bounded, so the time is linear in the length of the text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse

from service.embedded.emails.asides import after_quote_by_hand, followed_up, passed_on
from service.embedded.emails.lines import BARE_GREETING, says_something
from service.embedded.emails.signatures import phrases_of, split_signature, without_footer
from service.embedded.emails.threads import split_thread, with_forwards_unquoted, without_quotes

_ASIDES_IN_THREAD = 3


@dataclass(frozen=True, slots=True)
class PresentMessage:
    """What the sender is saying now."""

    text: str
    # Phrases in the signature, such as "Sales team" or "Refund required", and lines of the thread
    # that may not be old. Their form doesn't show which of them are requests, so they may
    # raise a doubt but never choose the label.
    asides: Sequence[str] = ()


def present_message(text: str) -> PresentMessage:
    """Return the text without the thread that it quotes, its signature and its legal footer.

    A text that would be left with nothing but a greeting comes back whole.
    """
    if "\n" not in text:
        return PresentMessage(text)
    lines = [line.strip() for line in text.split("\n")]
    lines = list(with_forwards_unquoted(lines))
    quoted = [line.lstrip("> ") for line in lines if line.startswith(">")]
    lines, thread = split_thread(list(without_quotes(lines)))
    lines, signature = split_signature(list(without_footer(lines)))
    if not any(map(says_something, lines)):
        return PresentMessage(text)
    # A greeting tells nothing, and makes a short request look like small talk.
    message = "\n".join(filterfalse(BARE_GREETING.fullmatch, lines)).strip()
    in_thread = (
        passed_on(message, thread)
        or after_quote_by_hand(thread)
        or followed_up(message, [*quoted, *thread])
    )
    return PresentMessage(message, [*phrases_of(signature), *in_thread[:_ASIDES_IN_THREAD]])
