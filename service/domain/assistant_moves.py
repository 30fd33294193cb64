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
    r"\bconfirm ((that )?you('d)? (want|wish|would|like)|the (deletion|closure|cancellation))\b",
)
_OFFER = any_of(
    r"\b(would you (like|prefer|rather|consider)|do you want|(shall|should) (i|we)|want me to)\b",
    r"\b(how about|what if|can (i|we) offer|(i|we) (can|could) (offer|give))\b",
    r"\bif you('d| would)? (like|want|wish|prefer|stay)\b(?! to)|\b(reply|press|type) \d\b",
    r"\bwould (that|this|it) (help|work|suit|do|change)\b|\bare you (happy|interested|willing)\b",
)
# With these words, an offer is meant to take the place of what the user asked for.
_INSTEAD = any_of(
    r"\b(instead|rather|pause|freeze|discount|for free|free months?|reconsider|your mind)\b|% off",
    r"\b(keep(?! you (posted|updated|informed))|stay(?! on the line)|before you (go|leave))\b",
    r"\b(cancel|withdraw|drop|undo|stop) (that|this|the|your) (request|deletion|closure)\b",
)
_CHECK = any_of(
    r"\b(did|does|has) (that|this|it) (work|help|fix|solve|answer)", r"\b(now|resolved|helpful)\?"
)
_INQUIRY = any_of(
    r"\b(have|did|were|can|could) you\b",
    r"\b(do|does|did|has|is|are|was|what|which|when|where|who|how)\b[^.!?]{0,99}\?",
)
_PROMPT = any_of(
    r"\bplease (tell|send|give|provide|share|describe|confirm|enter|type|attach|upload|reply)\b",
    r"\b((tell|send|give) me|let me know(?! if)|i('ll| will)? need)\b|, please\b",
)
_DELAY = any_of(
    r"\b(let me(?! know)|moment|a (sec|second|minute)|hold on|please (wait|hold)|bear with)\b",
    r"\b(looking|checking|investigat\w+|noted|passed|escalated)\b",
    r"\b(i|we)('ll| will) (check|look|see|ask)\b",
    r"\b(queue|(connect|transferr?)(ing)? you|with you (shortly|soon))\b|n't (understand|catch)",
    r"\b(can('t|not)|unable to|not able to) (help|assist|do|find)\b",
    r"\bi can \w|^(ok|okay|sure|of course|got it|thanks( for that)?)\W*$",
    r"^[^.!?]{0,20}\b(sorry|i see)\b[^.!?,]{0,99}\W{0,3}$",
)
_WARNING = any_of(
    r"\b(los[et]|permanent\w*|irreversible|fee|penalty|forfeit|non-refundable|no longer|note)\b",
    r"(\bwill|'ll) (also |then )?(be \w+ed|end|stop|cost|delete|remove|cancel)\b|\bwon't\b",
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


def warns(text: str) -> bool:
    """Tell whether the assistant names a consequence that may put the user off."""
    return bool(_WARNING.search(text))


def offers_in(text: str) -> list[str]:
    """Return the sentences of an assistant's turn that offer or ask something."""
    sentences = _SENTENCE_END.split(text)
    return [sentence for sentence in sentences if "?" in sentence or _OFFER.search(sentence)]
