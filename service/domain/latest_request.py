"""Finding the user's latest request in a conversation.

No model takes part, so the request's text can identify the input to a certificate. Where it is
unclear whether a turn starts a new matter, it is read together with the turn before: two matters
may send the input to review, but a lost request routes it wrongly.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from policies.negation import declines, withdraws
from service.domain.clauses import asks, clauses_of, is_aside, is_request, settles
from service.domain.conversations import Turn
from service.domain.patterns import any_of

# These bound the time that a conversation takes, whatever its size.
_MOST_TURNS, _MOST_CHARACTERS = 50, 500
# Earlier matters are only context, and must not make an input too long for a small model.
_CONTEXT_CHARACTERS = 1000
# A turn of this many words tells its own story, whatever its wording.
_WORDS_OF_A_STORY = 40

_CHANGE_OF_SUBJECT = any_of(
    r"\b(also|actually|by the way|btw|separately|unrelated|one (more|other|last))\b",
    r"\b(another|different|other|new) (thing|question|issue|problem|matter|topic)\b",
)
_YES = any_of(r"(yes|yeah|yep)\b")
# An apology mostly explains a pause, as in "Sorry, my browser crashed".
_APOLOGY = any_of("sorry")
_REFERS_BACK = any_of(r"(but )?(it|that|they|still|same|i('ve| have| already)* (tried|did that))\b")

# With these words, the assistant ends a matter or invites a new one.
_INVITATION = any_of(
    r"\b(anything|something|what) else\b|\bany(thing)? (other|more|further)\b",
    r"\b(how (can|may) (i|we)|what can (i|we))\b",
)
_CHECKING = any_of(r"\b(did|does|has) (that|this|it) (work|help|fix|solve)", r"\b(now|resolved)\?")
# With these words, the assistant asks about a fact. "No" to any other question may be a withdrawal.
_INQUIRY = any_of(
    r"\b(have|did|were|can) you\b|\bdo you (see|have|get|use)\b",
    r"\b(does|did|has|is|are|was) (it|there|the|your)\b",
)
# With these words, the assistant is still at work on the matter.
_PENDING = any_of(
    r"\b(let me|moment|a (sec|second|minute)|hold on|bear with|looking|checking|investigat)",
    r"\b(sorry|i see|noted|passed|escalated)\b|\b(i|we)('ll| will) (check|look|see|ask)\b",
    r"\bi can (do|help)\b|^(ok|okay|sure|of course|got it|thanks( for that)?)\W*$",
)
# With these words, the assistant asks for details.
_PROMPT = any_of(r"\?", r"\b(please|tell me|let me know|i('ll| will)? need)\b")


class _Message(NamedTuple):
    """One of the user's turns that names a matter, or adds to one."""

    text: str
    # The text without its opening thanks, and without what it says of a settled matter.
    gist: str
    starts_matter: bool


def latest_request(turns: Sequence[Turn]) -> str:
    """Return the user's latest request and the details that they added, a line for each turn.

    If the user asked for nothing, return their last words. If they said nothing, return "".
    """
    matter = _take_matter(_messages_backwards(turns))
    return "\n".join(message.gist for message in matter) or _last_words(turns)


def request_in_context(turns: Sequence[Turn]) -> str | dict[str, str]:
    """Return the latest request with what the user asked before it, for a model to weigh.

    Wording can't show whether "Where do I find the codes?" is a new request or a follow-up, but a
    capable model can tell if it knows which message came last.
    """
    messages = _messages_backwards(turns)
    *earlier, latest = [message.text for message in _take_matter(messages)] or [_last_words(turns)]
    if context := "\n".join(reversed([message.text for message in messages])):
        earlier.insert(0, context[-_CONTEXT_CHARACTERS:])
    return {"earlier_messages": "\n".join(earlier), "latest_message": latest} if earlier else latest


def _messages_backwards(turns: Sequence[Turn]) -> Iterator[_Message]:
    positions = [position for position, turn in enumerate(turns) if turn.is_user]
    for position in reversed(positions[-_MOST_TURNS:]):
        text = turns[position].text
        preamble, rest = _split_preamble(text)
        if position == positions[0]:
            # Nothing was settled before the first turn, so it is read as a text alone would be.
            if rest:
                yield _Message(text, text, starts_matter=True)
        elif _starts_matter(preamble, rest, turns[position - 1]):
            yield _Message(text, rest, starts_matter=True)
        elif _takes_back(text, turns[position - 1]):
            yield _Message(text, text, starts_matter=False)
        elif rest:
            yield _Message(text, rest, starts_matter=False)


def _take_matter(backwards: Iterator[_Message]) -> list[_Message]:
    """Consume messages up to the start of a matter, and return them as they were said."""
    matter = []
    for message in backwards:
        matter.append(message)
        if message.starts_matter:
            break
    return matter[::-1]


def _last_words(turns: Sequence[Turn]) -> str:
    return next((turn.text for turn in reversed(turns) if turn.is_user), "")


def _split_preamble(text: str) -> tuple[str, str]:
    """Split a turn before its first clause that names a matter which is still open."""
    for clause in clauses_of(_beginning(text)):
        if not is_aside(clause[0]):
            return text[: clause.start()], text[clause.start() :]
    return (text, "") if len(text) <= _MOST_CHARACTERS else ("", text)


def _starts_matter(preamble: str, rest: str, before: Turn) -> bool:
    """Tell a turn that surely starts a matter from one that may add to the matter before."""
    preamble, rest, reply = _beginning(preamble), _beginning(rest), _reply_in(before)
    opening = preamble + rest
    is_invited = bool(_INVITATION.search(reply))
    changes_subject = bool(_CHANGE_OF_SUBJECT.search(opening))
    is_settled = any(settles(clause[0]) for clause in clauses_of(preamble))
    is_announced = changes_subject or is_settled or (is_invited and bool(_YES.match(opening)))
    requests = (is_request(clause[0], is_announced=is_announced) for clause in clauses_of(rest))
    if len(rest.split()) < _WORDS_OF_A_STORY and not any(requests):
        return False
    if changes_subject or is_invited:
        return True
    if _APOLOGY.match(preamble) or (_REFERS_BACK.match(rest) and not settles(rest)):
        return False
    if is_settled or _PENDING.search(reply):
        return is_settled
    is_answered = bool(reply) and bool(_CHECKING.search(reply) or not _PROMPT.search(reply))
    return is_answered or asks(rest)


def _takes_back(text: str, before: Turn) -> bool:
    """Tell whether a turn may withdraw the request, which a model must then be shown."""
    text, reply = _beginning(text), _reply_in(before)
    asks_otherwise = any(form.search(reply) for form in (_INVITATION, _CHECKING, _INQUIRY))
    return withdraws(text) or (declines(text) and not asks_otherwise)


def _reply_in(turn: Turn) -> str:
    """Return the end of the assistant's turn, or "" for a turn of the user's."""
    return "" if turn.is_user else turn.text[-_MOST_CHARACTERS:]


def _beginning(text: str) -> str:
    return text[:_MOST_CHARACTERS].replace("\u2019", "'")
