"""How one of the user's turns bears on the turns before it, by its English wording.

Where it is unclear whether a turn starts a new matter, it is taken to add to the one before: two
matters may send the input to review, but a lost request routes it wrongly.
"""

from dataclasses import dataclass
from functools import cached_property

from policies.negation import declines, withdraws
from service.domain.assistant_moves import Move, move_of, offers_in, warns
from service.domain.clauses import (
    clauses_of,
    is_aside,
    is_request,
    leaves_request_standing,
    may_ask_for_identifier,
    settles,
)
from service.domain.patterns import any_of

# Wording is looked for in the start of the user's turn and the end of the assistant's, which bounds
# the time that long ones take.
_MOST_CHARACTERS, _MOST_OF_ASSISTANT = 500, 2000
# A turn of this many words tells its own story, whatever its wording.
_WORDS_OF_A_STORY = 40

_CHANGE_OF_SUBJECT = any_of(
    r"\b(also|actually|by the way|btw|separately|unrelated|one (more|other|last))\b",
    r"\b(another|different|other|new) (thing|question|issue|problem|matter|topic)\b",
)
_CORRECTION = any_of(r"actually\b")
# An apology mostly explains a pause, as in "Sorry, my browser crashed".
_APOLOGY = any_of("sorry")
_REFERS_BACK = any_of(
    r"(but |actually )?(it|that|they|still|same|i('ve| have| already)* (tried|did that))\b"
)
_YES = any_of(
    r"((ok|okay|oh|sure)\W+)?(yes|yeah|yep|yup|ja|oui|s[ií]|go ahead|(please )?do it|please do)\b",
    r"(i confirm|confirm(ed)?|i('m| am) (sure|certain)|absolutely|definitely)\b(?! not)",
    r"(y|ok|okay|sure|please|correct|of course|i am|i do|that's (fine|right))(\W+thanks?)?\W*$",
)
_TAKES_OFFER = any_of(r"(yes|yeah|yep),? (please|do|go|let's)\b|(please do|go ahead)\W*$")
_RESERVATION = any_of(r"\b(but|wait|first|unless)\b")
_BACKING_OFF = any_of(
    r"\b(keep|leave) (it(?! up)|them|my|our|the|things)\b|\b(i|we)('ll| will) (stay|pass)\b",
    r"\b(hold off|postpone|no need|rather not|(don't|not) (bother|worry))\b",
    r"\b(stop|undo|cancel) (that|(the|my) (request|deletion|closure))\b",
)

# After these moves, the assistant has dealt with the matter, and waits for no detail.
_ENDS_MATTER = {Move.INVITATION, Move.ANSWER}
# After these moves, "no" and "hold on" are about something else than the request.
_ASKS_OTHERWISE = {Move.INVITATION, Move.CHECK, Move.INQUIRY}
_STATEMENTS = {Move.DELAY, Move.ANSWER}


@dataclass(frozen=True)
class Exchange:
    """One of the user's turns, with what the assistant said since the user's last."""

    assistant: str
    user: str

    @cached_property
    def gist(self) -> str:
        """The user's turn from its first clause that names a matter which is still open."""
        for clause in clauses_of(self._opening):
            may_ask = self._move in _ENDS_MATTER and may_ask_for_identifier(clause[0])
            if may_ask or not is_aside(clause[0]):
                return self.user[clause.start() :]
        return self.user if len(self.user) > _MOST_CHARACTERS else ""

    @property
    def addition(self) -> str:
        """What the exchange adds to an earlier request. An offer counts unless it is declined."""
        if self.may_take_back:
            return self.user
        if self._move is Move.OFFER:
            return "\n".join([*offers_in(self._assistant_ending), self.gist]).strip()
        # A yes to a statement shows that it was an offer, in words that are not known here.
        takes_offer = self._move in _STATEMENTS and _TAKES_OFFER.match(self._opening)
        return f"{self._assistant_ending}\n{self.gist}".strip() if takes_offer else self.gist

    @cached_property
    def may_take_back(self) -> bool:
        """Whether the user may no longer want what they asked for earlier."""
        text, move = self._opening, self._move
        if withdraws(text) or _BACKING_OFF.search(text) or move is Move.COUNTEROFFER:
            return True
        if move is Move.CONFIRMATION:
            return not _YES.match(text) or bool(_RESERVATION.search(text))
        if move in _ASKS_OTHERWISE:
            return False
        if declines(text) or (settles(text) and move in (Move.SILENCE, Move.DELAY)):
            return True
        # No list has every way to back off, so words after a wait or a warning must look harmless.
        clauses = (clause[0] for clause in clauses_of(text))
        may_be_put_off = move is Move.DELAY or (
            move is Move.ANSWER and warns(self._assistant_ending)
        )
        return may_be_put_off and not all(map(leaves_request_standing, clauses))

    @property
    def starts_matter(self) -> bool:
        """Whether the turn surely starts a matter, so that nothing before it need be read."""
        gist, move = _opening(self.gist), self._move
        preamble = _opening(self.user.removesuffix(self.gist))
        is_settled = any(settles(clause[0]) for clause in clauses_of(preamble))
        changes_subject = bool(_CHANGE_OF_SUBJECT.search(self._opening))
        is_invited = move is Move.INVITATION
        is_announced = changes_subject or is_settled or (is_invited and _YES.match(self._opening))
        if not _names_matter(gist, is_announced=bool(is_announced)):
            return False
        if is_invited or (changes_subject and move in (Move.ANSWER, Move.OFFER, Move.CHECK)):
            return True
        if _APOLOGY.match(preamble) or (_REFERS_BACK.match(gist) and not settles(gist)):
            return False
        is_answered = move is Move.ANSWER or (move is Move.CHECK and not declines(self._opening))
        return is_answered or is_settled or bool(_CORRECTION.match(self._opening))

    @cached_property
    def _move(self) -> Move:
        return move_of(self._assistant_ending)

    @cached_property
    def _assistant_ending(self) -> str:
        return _plain(self.assistant[-_MOST_OF_ASSISTANT:])

    @cached_property
    def _opening(self) -> str:
        return _opening(self.user)


def _names_matter(text: str, *, is_announced: bool) -> bool:
    requests = (is_request(clause[0], is_announced=is_announced) for clause in clauses_of(text))
    return len(text.split()) >= _WORDS_OF_A_STORY or any(requests)


def _opening(text: str) -> str:
    return _plain(text[:_MOST_CHARACTERS])


def _plain(text: str) -> str:
    return text.replace("\u2019", "'")
