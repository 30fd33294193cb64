"""Cutting a text into the pieces that the encoder reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse

from policies.negation import affirmation, refusals
from service.domain.clauses import is_request
from service.embedded.emails.lines import NAME_WORDS, REPLY_SUBJECT
from service.embedded.encoder import Encoder, Window

# A part ends with its sentence or its line, or where a clause with its own subject or its own
# command starts.
_PART_END = re.compile(
    r"(?<=[.!?;])\s(?:also\b,?)?|(?<=[\u3002\uff01\uff1f])|\n"
    r"|\s(?:and|but|also|plus)(?= (?:also|i|we|you|my|our|the|please|can|could|how|where)\b)"
    r"|\sand(?= \w+ (?:my|our|me|us|the|this|it)\b)",
    re.IGNORECASE,
)
# A short text may also join two requests with no more than a comma, a sign or a conjunction.
_FRAGMENT_END = re.compile(
    rf"{_PART_END.pattern}|,\s|\s(?:and|but|also|plus|then|as well as|[-&+/\u2013\u2014]|\d\))\s",
    re.IGNORECASE,
)
_LEAST_WORDS_IN_FRAGMENT = 3
# A line that stops in the middle of a sentence was wrapped by a mail program.
_WRAPPED = re.compile(r"\n(?<=[^\n]{50}[a-z,]\n)(?=[a-z]|I )")
_WORD = re.compile(r"[^\W\d_]{3}")


@dataclass(frozen=True, slots=True)
class Message:
    """A text, and the tokens of its pieces."""

    text: str
    # These windows together cover the whole text.
    windows: list[Window]
    # A window for each sentence or clause. The list is empty if the text has only one.
    parts: list[Window]
    # A window for each piece between a part's commas and conjunctions, if the text is short.
    fragments: list[Window]
    # The clauses that refuse something, if there are any.
    refused: "Window | None"
    # The text without its "not", if it is one sentence that has such a word.
    affirmed: "Window | None"
    # The text together with the asides that are sentences, if it is short and has any.
    with_asides: "Window | None"
    # The text without its "Re:" line, if it is short and has one.
    reply: "Message | None"

    @staticmethod
    def of(text: str, encoder: Encoder, asides: Sequence[str] = ()) -> "Message":
        """Tokenize a text and its pieces. `asides` become parts, but not part of the whole text."""
        windows, parts, refused = encoder.windows(text), _parts(text), refusals(text)
        is_short = len(windows) == 1
        affirmed = affirmation(text) if is_short and not parts else ""
        fragments = _fragments(text) if is_short else []
        reply = _without_subject(text) if is_short else ""
        # A firm's name could tip a short text to another label, so it is only read alone.
        sentences = [aside for aside in asides if len(aside.split()) > NAME_WORDS]
        with_asides = "\n\n".join([text, *sentences]) if sentences and is_short else ""
        if asides:
            parts = _parts("\n\n".join([text, *asides]))
        return Message(
            text,
            windows,
            [encoder.windows(part)[0] for part in parts],
            [encoder.windows(fragment)[0] for fragment in fragments],
            encoder.windows(refused)[0] if refused else None,
            encoder.windows(affirmed)[0] if affirmed else None,
            encoder.windows(with_asides)[0] if with_asides else None,
            Message.of(reply, encoder) if reply else None,
        )

    @property
    def all_windows(self) -> list[Window]:
        """All the windows, longest first, since the batcher sizes its turns by the first."""
        others = filter(None, [self.with_asides, self.refused, self.affirmed])
        of_reply = [*self.reply.windows, *self.reply.parts] if self.reply else []
        return [*self.windows, *of_reply, *self.parts, *self.fragments, *others]


def _parts(text: str, end: re.Pattern[str] = _PART_END) -> list[str]:
    """Return the different sentences and clauses of a text, or nothing if it is only one."""
    pieces = map(str.strip, end.split(_WRAPPED.sub(" ", text)))
    parts = list(dict.fromkeys(filter(_WORD.search, pieces)))
    return parts if len(parts) > 1 else []


def _without_subject(text: str) -> str:
    """Return what a reply says besides its subject line, or "" if the text has no such line."""
    lines = text.split("\n")
    others = list(filterfalse(REPLY_SUBJECT.match, lines))
    return "\n".join(others).strip() if others != lines else ""


def _fragments(text: str) -> list[str]:
    """Return the fragments of a text that could be requests, and that are not among its parts."""
    parts = _parts(text)
    return [
        fragment
        for fragment in _parts(text, _FRAGMENT_END)
        if fragment not in parts
        and (len(fragment.split()) >= _LEAST_WORDS_IN_FRAGMENT or is_request(fragment))
    ]
