"""What an assistant's turn does, by its English wording. It sets what the user's answer means."""

import re
from enum import Enum, auto

from service.domain.patterns import any_of


class Move(Enum):
    """What the assistant did just before one of the user's turns."""

    # The user wrote again before the assistant did.
    SILENCE = auto()
    # "Anything else?"
    INVITATION = auto()
    # "Would you like to pause your account instead?"
    COUNTEROFFER = auto()
    # "Are you sure?"
    CONFIRMATION = auto()
    # "Shall I refund it?", or a question of no other kind.
    OFFER = auto()
    # "Did that work?"
    CHECK = auto()
    # "Have you tried the app?"
    INQUIRY = auto()
    # "Please describe what you see."
    PROMPT = auto()
    # "Let me look into it."
    DELAY = auto()
    # "I have sent a reset link."
    ANSWER = auto()


_INVITATION = any_of(
    r"\b(anything|something|what) else\b|\bany(thing)? (other|more|further)\b",
    r"\b(how (can|may) (i|we)|what can (i|we))\b",
)
_CONFIRMATION = any_of(
    r"\b(you (sure|certain)|(still|really) (want|wish)|can(not|'t) be undone)\b",
    r"\b(continue|proceed|go ahead|confirm)\?|\b(reply|type)\b.{1,30}\bto confirm\b",
    r"\bis (it|that|this) (ok|okay|alright|all right|what you want)\b",
    r"\b(please|you) confirm\b(?! (your|which|what|the (e-?mail|address|order|name|last))\b)",
)
_OFFER = any_of(
    r"\b(would you (like|prefer|rather|consider)|do you want|(shall|should) (i|we)|want me to)\b",
    r"\b(how about|what if|if you stay|can (i|we) offer|(i|we) (can|could) (offer|give))\b",
    r"\bwould (that|this|it) (help|work|suit|do|change)\b",
)
# With these words, an offer is meant to take the place of what the user asked for.
_INSTEAD = any_of(
    r"\b(instead|rather|pause|freeze|discount|for free|free months?|reconsider|your mind)\b|% off",
    r"\b(keep(?! you (posted|updated|informed))|stay(?! on the line)|before you (go|leave))\b",
    r"\b(cancel|withdraw|drop|undo|stop) (that|this|the|your) (request|deletion|closure)\b",
)
_CHECK = any_of(r"\b(did|does|has) (that|this|it) (work|help|fix|solve)", r"\b(now|resolved)\?")
_INQUIRY = any_of(
    r"\b(have|did|were|can|could) you\b|\bdo you (see|have|get|use)\b",
    r"\b((does|did|has|is|are|was) (it|there|the|your)|what|which|when|where|who)\b[^.!?]{0,99}\?",
)
_PROMPT = any_of(r"\b(please|tell me|let me know|i('ll| will)? need)\b")
_DELAY = any_of(
    r"\b(let me|moment|a (sec|second|minute)|hold on|bear with|looking|checking|investigat)",
    r"\b(sorry|i see|noted|passed|escalated)\b|\b(i|we)('ll| will) (check|look|see|ask)\b",
    r"\bi can (do|help)\b|^(ok|okay|sure|of course|got it|thanks( for that)?)\W*$",
)
# The first of these patterns that a turn has gives its move.
_WORDING = [
    (Move.INVITATION, _INVITATION),
    (Move.CONFIRMATION, _CONFIRMATION),
    (Move.OFFER, _OFFER),
    (Move.CHECK, _CHECK),
    (Move.INQUIRY, _INQUIRY),
    (Move.OFFER, any_of(r"\?")),
    (Move.PROMPT, _PROMPT),
    (Move.DELAY, _DELAY),
]
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


def move_of(text: str) -> Move:
    """Tell what the assistant does with this text. An empty one is silence."""
    if not text:
        return Move.SILENCE
    move = next((move for move, wording in _WORDING if wording.search(text)), Move.ANSWER)
    is_offer = move is Move.OFFER or (move is Move.CONFIRMATION and _OFFER.search(text))
    return Move.COUNTEROFFER if is_offer and _INSTEAD.search(text) else move


def offers_in(text: str) -> list[str]:
    """Return the sentences of an assistant's turn that offer or ask something."""
    sentences = _SENTENCE_END.split(text)
    return [sentence for sentence in sentences if "?" in sentence or _OFFER.search(sentence)]
