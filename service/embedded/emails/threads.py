"""Telling the earlier messages in an e-mail from the present one."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from service.domain.patterns import any_of
from service.embedded.emails.lines import (
    ATTRIBUTION,
    FORWARDED,
    GREETING,
    MOST_HEADERS,
    NAME_WORDS,
    ORIGINAL,
    PERSONAL,
    SIGN_OFF,
    headers_of,
    is_attribution,
    is_wrapped_attribution,
    says_something,
    subjects_of,
)

# With these words, a sender surely points to something that they have pasted.
_CITING = any_of(
    r":$",
    r"\b(error|message|says?|shows?|means?|what i (get|see))\b",
    r"\b(get|got|getting|see|saw|seeing) (this|the following)\b",
)
# With these words, a sender may be pointing to it.
_POINTING = any_of(_CITING.pattern, r"\b(this|following|below|above)\b")
# An agent asks about the customer's wishes, or reports what was done for them.
_BY_AGENT = any_of(
    r"^(?!.*\b(my|me)\b).*\b(you|your|we)\b[^?]{0,200}\?",
    r"\b(we|i)('ve|'ll| have| will) \w+ your?\b",
)
# With these words, a web form or a colleague passes on the message that follows, or the sender says
# that they have written inside it.
_PASSING_ON = any_of(
    r"\b(contact form|web ?form|submission|new (\w+ )?(message|[ei]nquiry|request|ticket))\b",
    r"\b(fwd?|fyi|forward(ed|ing)|see below)\b",
    r"\b(answer|repl[iy]|respon|comment)\w*\b.{0,40}\b(below|in-?line|in (red|blue|bold|caps))\b",
)
# A sign-off is looked for in so many lines, and an agent's wording in so much of a line.
_SIGNATURE_LINES, _MOST_CHARACTERS = 4, 300


def with_forwards_unquoted(lines: Sequence[str]) -> Iterator[str]:
    """Take one `>` off each line of a forwarded message, which Apple Mail writes as a quote."""
    is_forward = False
    for above, line in zip(["", *lines], lines, strict=False):
        unquoted = line.removeprefix(">").strip()
        is_forward = is_forward and (not line or line.startswith(">"))
        # A forward in the middle of a quote belongs to that earlier message.
        is_forward |= bool(FORWARDED.fullmatch(unquoted)) and not above.startswith(">")
        yield unquoted if is_forward else line


def without_quotes(lines: Sequence[str]) -> Iterator[str]:
    """Drop the `>` lines of earlier messages. Answers below them and pasted text stay."""
    blocks = [list(block) for _, block in groupby(lines, lambda line: line.startswith(">"))]
    is_thread = False
    for above, block, below in zip([[], *blocks[:-1]], blocks, [*blocks[1:], []], strict=True):
        if block[0].startswith(">"):
            is_message = bool(_attribution_size(above)) or _is_letter(block)
            # Later quotes continue that message, unless the sender introduces them with a colon.
            is_thread = is_message or (is_thread and not above[-1].endswith(":"))
            if not is_thread and _is_pasted(block, above, below):
                yield from block
        else:
            yield from block[: len(block) - (_attribution_size(block) if below else 0)]


def _attribution_size(lines: Sequence[str]) -> int:
    """Return how many of the last lines say who wrote the quote below.

    Mail programs may wrap this attribution over two lines. Trailing blank lines are counted too.
    """
    end = len(lines) - len(list(takewhile(lambda line: not line, reversed(lines))))
    last = lines[end - 1] if end else ""
    if end > 1 and is_wrapped_attribution(lines[end - 2], last):
        return len(lines) - end + 2
    return len(lines) - end + 1 if is_attribution(last) else 0


def _is_letter(quote: Sequence[str]) -> bool:
    """Tell whether a quote looks like a message: it has a greeting, sign-off or nested quote."""
    marks = (GREETING, SIGN_OFF, ATTRIBUTION)
    return any(
        re.match(r"> ?>(?!> )", line) or any(mark.fullmatch(line.lstrip("> ")) for mark in marks)
        for line in quote
    )


def _is_pasted(quote: Sequence[str], above: Sequence[str], below: Sequence[str]) -> bool:
    """Tell whether a quote is part of the sender's message, by its words and those around it."""
    around = [next(filter(None, lines), "") for lines in (reversed(above), below)]
    is_postscript = PERSONAL.search(around[0])
    is_signed = not is_postscript and any(map(SIGN_OFF.fullmatch, above[-_SIGNATURE_LINES:]))
    if is_signed or any(_BY_AGENT.search(line[:_MOST_CHARACTERS]) for line in quote):
        return any(map(_CITING.search, around))
    if above and says_something(above[-1]):
        return True
    # Mail programs put a thread at either end, so a quote amid the message is the sender's choice.
    if all(map(says_something, around)):
        return True
    words = " ".join([*above, *below]).split()
    return any(map(_POINTING.search, around)) or len(words) < NAME_WORDS


def split_thread(lines: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """Split off an earlier message that has no `>` marks, which runs from its headers to the end.

    The headers of a forwarded message or a web form are dropped, but its subject and text stay.
    """
    kept: list[str] = []
    note: list[str] = []
    position = 0
    while position < len(lines):
        line, headers = lines[position], headers_of(lines[position : position + MOST_HEADERS])
        if headers:
            if _is_reply(note, headers):
                break
            kept += subjects_of(headers)
            note = []
        elif note and _starts_thread(lines[position : position + 2]):
            if not any(map(_PASSING_ON.search, note)):
                break
            note = []
        elif FORWARDED.fullmatch(line):
            note = []
        else:
            note += [line] if says_something(line) else []
            kept.append(line)
        position += len(headers) or 1
    return kept, lines[position:]


def _starts_thread(lines: Sequence[str]) -> bool:
    """Tell whether the first line is a mail program's introduction to an earlier message.

    An attribution counts only if it names a date, an address or a person.
    """
    is_wrapped = len(lines) > 1 and is_wrapped_attribution(*lines)
    is_dated = is_attribution(lines[0]) and re.search(r"[\d@]|, [A-Z]", lines[0])
    return bool(is_wrapped or is_dated or ORIGINAL.fullmatch(lines[0]))


def _is_reply(note: Sequence[str], headers: Sequence[re.Match[str]]) -> bool:
    """Tell whether the lines above some headers answer that message, or only introduce it."""
    if not note or any(map(_PASSING_ON.search, note)):
        return False
    # A mail program always dates the message that it quotes, and a web form need not.
    kinds = {header.lastgroup for header in headers}
    has_sentence = any(line[-1] in ".?!" or PERSONAL.search(line) for line in note)
    return "sent" in kinds or ("date" in kinds and has_sentence)
