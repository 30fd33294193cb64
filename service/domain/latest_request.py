"""Finding the user's latest request in a conversation.

No model takes part, so every backend reads the same text, and that text identifies the input to a
certificate. Where it is unclear whether a turn starts a new matter, it is read together with the
turn before: two matters may send the input to review, but a lost request routes it wrongly.
"""

from collections.abc import Sequence

from policies.negation import declines, withdraws
from service.domain.clauses import asks, clauses_of, is_aside, is_request, settles
from service.domain.conversations import Turn
from service.domain.patterns import any_of

# These bound the time that a conversation takes, whatever its size.
_MOST_TURNS, _MOST_CHARACTERS = 50, 500
# A turn of this many words tells its own story, whatever its wording.
_WORDS_OF_A_STORY = 40

_CHANGE_OF_SUBJECT = any_of(
    r"\b(also|actually|instead|by the way|btw|separately|unrelated|one (more|other|last))\b",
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
)
# With these words, the assistant asks for details.
_PROMPT = any_of(r"\?", r"\b(please|tell me|let me know|i('ll| will)? need)\b")


def latest_request(turns: Sequence[Turn]) -> str | dict[str, str]:
    """Return the user's latest request, or else their last words, or "" if they said nothing.

    Where several turns are read, fields say which came last, so that a model can tell whether it
    adds to the others or replaces them.
    """
    positions = [position for position, turn in enumerate(turns) if turn.is_user]
    lines: list[str] = []
    for position in reversed(positions[-_MOST_TURNS:]):
        text = turns[position].text
        preamble, rest = _split_preamble(text)
        if position == positions[0]:
            # Nothing was settled before the first turn, so it is read as a text alone would be.
            lines += [text] if rest else []
        elif _starts_matter(preamble, rest, turns[position - 1]):
            lines.append(rest)
            break
        elif _takes_back(text, turns[position - 1]):
            lines.append(text)
        elif rest:
            lines.append(rest)
    if not lines:
        return turns[positions[-1]].text if positions else ""
    latest, *earlier = lines
    if not earlier:
        return latest
    return {"earlier_messages": "\n".join(reversed(earlier)), "latest_message": latest}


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
    is_open = _PENDING.search(reply) or (_PROMPT.search(reply) and not _CHECKING.search(reply))
    return is_settled or (bool(reply) and not is_open) or asks(rest)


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
