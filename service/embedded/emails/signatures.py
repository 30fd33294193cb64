"""Telling an e-mail's signature and legal footer from its message."""

import re
from collections.abc import Iterator, Sequence

from service.domain.patterns import any_of
from service.embedded.emails.lines import (
    DEVICE,
    PERSONAL,
    REPLY_SUBJECT,
    SIGN_OFF,
    is_name,
    says_something,
)

_FOOTER = any_of(
    r"(\w+( \w+)?: )?(this|the (information|contents?) .{0,24}this) (e-?mail|message|communication)"
    r"\b.{0,100}(confidential|privileged|intended (only|solely))"
)
_LEGAL_TERMS = any_of(r"recipient|addresse[de]|in error|by mistake|prohibited|privileged")
_FOOTER_TERMS = any_of(
    _LEGAL_TERMS.pattern,
    r"confidential|sender|notify|disclos|unauthori[sz]ed|liab(le|ility)|virus|registered|opinions"
    r"|\b(this|the) (e-?mail|message|communication)\b",
)
# No signature contains these words.
_VERB = any_of(r"\b(please|need|want|is|was|has|not|cannot|keeps)\b", r"n['\u2019]t\b")
# These words make a line in title case a job or a firm.
_JOB_OR_FIRM = any_of(
    r"\b(manager|director|head|lead|officer|engineer|developer|analyst|assistant|specialist|agent"
    r"|administrator|coordinator|executive|owner|founder|team|department|desk|office|support"
    r"|services?|accounts|group|ltd|limited|inc|llc|gmbh)\b"
)
_SIGNATURE_WORDS, _FOOTER_LINES = 8, 6
# Names and titles leave short words, such as "van" and "of", in lower case.
_PARTICLE_LETTERS = 3


def without_footer(lines: Sequence[str]) -> Iterator[str]:
    """Drop a legal footer, from its first line to the first sentence that has no legal term."""
    has_message = in_footer = False
    for position, line in enumerate(lines):
        if PERSONAL.search(line):
            in_footer = False
        elif has_message and _FOOTER.match(line):
            in_footer = any(map(_LEGAL_TERMS.search, lines[position : position + _FOOTER_LINES]))
        elif in_footer and line and _ends_sentence(lines[position - 1]):
            sentence = _first_sentence(lines[position : position + _FOOTER_LINES])
            in_footer = bool(_FOOTER_TERMS.search(sentence))
        if not in_footer:
            has_message = has_message or says_something(line)
            yield line


def _ends_sentence(line: str) -> bool:
    return not line or line.endswith((".", "!"))


def _first_sentence(lines: Sequence[str]) -> str:
    """Join the lines up to the first that ends a sentence, since mail programs wrap them."""
    end = next((count for count, line in enumerate(lines, 1) if _ends_sentence(line)), None)
    return " ".join(lines[:end])


def split_signature(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the message's lines, and those under its sign-off. A P.S. is part of the message."""
    message, signature = [], []
    has_message = in_signature = False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        is_rule = bool(line) and not line.strip("-_")
        if has_message and (SIGN_OFF.fullmatch(line) or (is_rule and is_name(following))):
            in_signature = True
        elif in_signature and not _is_sentence(line):
            signature.append(line)
        elif not (is_rule or DEVICE.fullmatch(line)):
            # Right under a reply's subject line, "Thanks!" is the message, and no sign-off.
            has_message |= says_something(line) and not REPLY_SUBJECT.match(line)
            in_signature = False
            message.append(line)
    return message, signature


def phrases_of(signature: Sequence[str]) -> list[str]:
    """Return the lines of a signature that are not surely a job, a firm or an address.

    A full name is among them, since only its meaning tells it from "Refund Required".
    """
    return [
        line
        for line in signature
        if not DEVICE.fullmatch(line) and (_is_phrase(line) or _is_heading(line))
    ]


def _is_heading(line: str) -> bool:
    """Tell whether a line in title case may be a request, as "Refund Required" is."""
    words = line.rstrip(".!").split()
    return len(words) > 1 and all(map(str.isalpha, words)) and not _JOB_OR_FIRM.search(line)


def _is_phrase(line: str) -> bool:
    """Tell a phrase from a name or a title, whose longer words each begin with a capital."""
    words = [word for word in re.split(r"[\s,:;!]+", line.rstrip(".")) if word.isalpha()]
    is_shouted = len(words) > 1 and line.isupper()
    has_lowercase = any(word.islower() and len(word) > _PARTICLE_LETTERS for word in words)
    return is_shouted or has_lowercase


def _is_sentence(line: str) -> bool:
    """Tell a sentence from a name, a title or an address, which is short or has capitals."""
    words = line.split()
    lowercase = sum(word.islower() and word.strip(",.:!").isalpha() for word in words)
    is_long = len(words) > _SIGNATURE_WORDS and line.isupper()
    is_prose = lowercase >= (1 if line.endswith((".", "!")) else 3) and 2 * lowercase >= len(words)
    return is_long or is_prose or bool(PERSONAL.search(line)) or bool(_VERB.search(line))
