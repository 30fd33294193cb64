"""How one of the user's turns bears on the turns before it, by its English wording.

Where it is unclear whether a turn starts a new matter, it is taken to add to the one before: two
matters may send the input to review, but a lost request routes it wrongly.
"""

from dataclasses import dataclass
from functools import cached_property

from policies.negation import declines, withdraws
from service.domain.assistant_moves import Move, move_of, offers_in
from service.domain.clauses import clauses_of, is_aside, is_request, may_ask_for_identifier, settles
from service.domain.patterns import any_of

# The wording is looked for in this much of a turn, which bounds the time that a long one takes.
_MOST_CHARACTERS = 500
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
_RESERVATION = any_of(r"\b(but|wait|first|unless)\b")

# After these moves, the assistant has dealt with the matter, and waits for no detail.
_ENDS_MATTER = {Move.INVITATION, Move.ANSWER}
# After these moves, "no" and "hold on" are about something else than the request.
_ASKS_OTHERWISE = {Move.INVITATION, Move.CHECK, Move.INQUIRY}


@dataclass(frozen=True)
class Exchange:
    """One of the user's turns, with the assistant's turn just before it, if there is one."""

    assistant: str
    user: str

    @property
    def question(self) -> str:
        """The end of the assistant's turn if it asks or offers something, or else ""."""
        is_statement = self._move in (Move.DELAY, Move.ANSWER)
        return "" if is_statement else self.assistant[-_MOST_CHARACTERS:]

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
        """What the exchange adds to an earlier request. An offer counts once it is taken."""
        text = self.user if self.may_take_back else self.gist
        if self._move in (Move.OFFER, Move.COUNTEROFFER) and _YES.match(self._opening):
            return "\n".join([*offers_in(self.question), text]).strip()
        return text

    @cached_property
    def may_take_back(self) -> bool:
        """Whether the user may no longer want what they asked for earlier."""
        if withdraws(self._opening) or self._move is Move.COUNTEROFFER:
            return True
        if self._move is Move.CONFIRMATION:
            return not _YES.match(self._opening) or bool(_RESERVATION.search(self._opening))
        return declines(self._opening) and self._move not in _ASKS_OTHERWISE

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
        if is_invited or (changes_subject and move in (Move.ANSWER, Move.DELAY, Move.CHECK)):
            return True
        if _APOLOGY.match(preamble) or (_REFERS_BACK.match(gist) and not settles(gist)):
            return False
        is_answered = move is Move.ANSWER or (move is Move.CHECK and not declines(self._opening))
        return is_answered or is_settled or bool(_CORRECTION.match(self._opening))

    @cached_property
    def _move(self) -> Move:
        return move_of(_opening(self.assistant[-_MOST_CHARACTERS:]))

    @cached_property
    def _opening(self) -> str:
        return _opening(self.user)


def _names_matter(text: str, *, is_announced: bool) -> bool:
    requests = (is_request(clause[0], is_announced=is_announced) for clause in clauses_of(text))
    return len(text.split()) >= _WORDS_OF_A_STORY or any(requests)


def _opening(text: str) -> str:
    return text[:_MOST_CHARACTERS].replace("\u2019", "'")
