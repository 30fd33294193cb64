"""Finding the sender's present message in an e-mail.

A line is dropped only where it is surely part of an earlier message, a signature or a legal footer.
A line that is kept wrongly may send the e-mail to review, but one that is dropped wrongly may be
the request. Every pattern is bounded, so the time is linear in the length of the text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, filterfalse, groupby, takewhile


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# Mail programs write these lines, in English, German, French, Spanish, Italian or Dutch.
_ATTRIBUTION = _pattern(
    r"(on|am|le|el|il|op) .{0,200}\b(wrote|schrieb|a écrit|escribió|ha scritto|schreef)\b.{0,120}:",
    r".{1,120} (wrote|schrieb|schreef)( (on|am|op) .{1,60})?:",
)
_ORIGINAL = _pattern(
    r"[-_ ]{2,40}(original message|ursprüngliche nachricht|message d'origine|mensaje original"
    r"|messaggio originale|oorspronkelijk bericht)[-_ ]{2,40}",
    r"[-# ]{0,40}(please )?(reply|type your reply) above this line[-#. ]{0,40}",
)
_FORWARDED = _pattern(
    r"[- ]{0,40}((begin )?forwarded message|weitergeleitete nachricht|message transféré"
    r"|mensaje reenviado|messaggio inoltrato|doorgestuurd bericht)[-: ]{0,40}"
)
_HEADER = _pattern(
    r"\*{0,2}(?:(?P<sender>from|von|de|da|van)|(?P<subject>subject|betreff|objet|asunto|oggetto"
    r"|onderwerp)|(?P<sent>sent|gesendet|envoyé|enviado(?: el)?|inviato|verzonden)"
    r"|(?P<date>date|datum|fecha|data)|to|an|à|para|a|aan|cc|reply-to) ?:\*{0,2} "
)
_DEVICE = _pattern(r"(sent from my|get outlook for|von meinem|envoyé de mon) \w+( \w+){0,2}\.?")

# People write these lines.
_GREETING = _pattern(r"(hi|hello|hey|dear|good \w+)( \w+){0,2}[,!]?")
# Any other word in a greeting may be the request, as in "Hi refund please".
_BARE_GREETING = _pattern(
    r"(hi|hello|hey|dear|good (morning|afternoon|evening))"
    r"( (all|there|team|support( team)?|sir( or madam)?|madam))?[,.!]?"
)
_SIGN_OFF = _pattern(
    r"((with )?(kind|best|warm|many) )?(regards|wishes|thanks)( in advance| and regards)?[,.!]?",
    r"(thank you|cheers|(all the )?best|(yours )?(sincerely|faithfully)|yours truly)[,.!]?",
    r"(mit freundlichen grüßen|(viele|beste) grüße|(bien )?cordialement|saludos|atentamente"
    r"|(cordiali|distinti) saluti|met vriendelijke groet(en)?)[,.!]?",
)
_FOOTER = _pattern(
    r"(\w+( \w+)?: )?(this|the (information|contents?) .{0,24}this) (e-?mail|message|communication)"
    r"\b.{0,100}(confidential|privileged|intended (only|solely))"
)
_LEGAL_TERMS = _pattern(r"recipient|addresse[de]|in error|by mistake|prohibited|privileged")
_FOOTER_TERMS = _pattern(
    _LEGAL_TERMS.pattern,
    r"confidential|sender|notify|disclos|unauthori[sz]ed|liab(le|ility)|virus|registered|opinions"
    r"|\b(this|the) (e-?mail|message|communication)\b",
)
_FIRST_PERSON = _pattern(r"\b(i|my|me)\b(?![.@-]\w)")
# No signature or footer speaks in the first person singular, or asks a question.
_PERSONAL = _pattern(_FIRST_PERSON.pattern, r"\?(\s|$)", r"^p\.? ?(p\.? ?)?s\b")
# No signature contains these words.
_VERB = _pattern(r"\b(please|need|want|is|was|has|not|cannot|keeps)\b", r"n['\u2019]t\b")
# With these words, a sender points to something that they have pasted.
_POINTING = _pattern(
    r":$", r"\b(this|following|below|above|error|message|says?|shows?|means?|what i (get|see))\b"
)
# With these words, a web form or a colleague passes on the message that follows.
_PASSING_ON = _pattern(
    r"\b(contact form|web ?form|submission|new (\w+ )?(message|[ei]nquiry|request|ticket))\b",
    r"\b(fwd?|fyi|forward(ed|ing)|see below)\b",
)
# With these words, a note may hand on the message under it, or may answer that message.
_HANDING_ON = _pattern(r"\b(this|these|it|one|him|her|them)\b")
# With these words, a note follows up a request that only the earlier messages may state.
_FOLLOWING_UP = _pattern(r"\b(still|same|updates?|news|so long|following up|chasing|reminder)\b")
_REPLY_SUBJECT = _pattern(r"(re|aw|r|antw) ?:")
# A customer speaks of their own matter, and an agent of the customer's.
_OWN_MATTER = _pattern(r"\bmy\b", r"^(?!.*\byour\b).*\bi\b")
# A mail program gives an address or a time of day, and a person who quotes by hand does not.
_BY_PROGRAM = _pattern(r"@|\d:\d\d")
# These words make a line in title case a job or a firm.
_JOB_OR_FIRM = _pattern(
    r"\b(manager|director|head|lead|officer|engineer|developer|analyst|assistant|specialist|agent"
    r"|administrator|coordinator|executive|owner|founder|team|department|desk|office|support"
    r"|services?|accounts|group|ltd|limited|inc|llc|gmbh)\b"
)
_MOST_HEADERS, _SIGNATURE_WORDS, _NAME_WORDS, _FOOTER_LINES = 8, 8, 4, 6
_ASIDES_IN_THREAD, _FOLLOW_UP_WORDS = 3, 8
# Names and titles leave short words, such as "van" and "of", in lower case.
_PARTICLE_LETTERS = 3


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
    lines = list(_with_forwards_unquoted(lines))
    quoted = [line.lstrip("> ") for line in lines if line.startswith(">")]
    lines, thread = _split_thread(list(_without_quotes(lines)))
    lines, signature = _split_signature(list(_without_footer(lines)))
    if not any(map(_says_something, lines)):
        return PresentMessage(text)
    # A greeting tells nothing, and makes a short request look like small talk.
    message = "\n".join(filterfalse(_BARE_GREETING.fullmatch, lines)).strip()
    in_thread = (
        _passed_on(message, thread)
        or _after_quote_by_hand(thread)
        or _followed_up(message, [*quoted, *thread])
    )
    return PresentMessage(message, [*_phrases(signature), *in_thread[:_ASIDES_IN_THREAD]])


def _with_forwards_unquoted(lines: Sequence[str]) -> Iterator[str]:
    """Take one `>` off each line of a forwarded message, which Apple Mail writes as a quote."""
    is_forward = False
    for above, line in zip(["", *lines], lines, strict=False):
        unquoted = line.removeprefix(">").strip()
        is_forward = is_forward and (not line or line.startswith(">"))
        # A forward in the middle of a quote belongs to that earlier message.
        is_forward |= bool(_FORWARDED.fullmatch(unquoted)) and not above.startswith(">")
        yield unquoted if is_forward else line


def _without_quotes(lines: Sequence[str]) -> Iterator[str]:
    """Drop the `>` lines of earlier messages. Answers below them and pasted text stay."""
    blocks = [list(block) for _, block in groupby(lines, lambda line: line.startswith(">"))]
    is_thread = False
    for above, block, below in zip([[], *blocks[:-1]], blocks, [*blocks[1:], []], strict=True):
        if block[0].startswith(">"):
            is_message = bool(_attribution_size(above)) or _is_letter(block)
            # Later quotes continue that message, unless the sender introduces them with a colon.
            is_thread = is_message or (is_thread and not above[-1].endswith(":"))
            if not is_thread and _is_pasted(above, below):
                yield from block
        else:
            yield from block[: len(block) - (_attribution_size(block) if below else 0)]


def _attribution_size(lines: Sequence[str]) -> int:
    """Return how many of the last lines say who wrote the quote below.

    Mail programs may wrap this attribution over two lines. Trailing blank lines are counted too.
    """
    end = len(lines) - len(list(takewhile(lambda line: not line, reversed(lines))))
    last = lines[end - 1] if end else ""
    if end > 1 and _is_wrapped_attribution(lines[end - 2], last):
        return len(lines) - end + 2
    return len(lines) - end + 1 if _is_attribution(last) else 0


def _is_attribution(line: str) -> bool:
    """Tell "On Monday, Ann wrote:" from a sentence such as "My bank wrote:"."""
    return bool(_ATTRIBUTION.fullmatch(line)) and not _PERSONAL.search(line.replace(" I wrote", ""))


def _is_wrapped_attribution(first: str, second: str) -> bool:
    starts = re.match(r"(On|Am|Le|El|Il|Op) .{0,40}\d", first) and not _is_attribution(first)
    return bool(starts) and not first.endswith((".", "?")) and _is_attribution(f"{first} {second}")


def _is_letter(quote: Sequence[str]) -> bool:
    """Tell whether a quote looks like a message: it has a greeting, sign-off or nested quote."""
    marks = (_GREETING, _SIGN_OFF, _ATTRIBUTION)
    return any(
        re.match(r"> ?>(?!> )", line) or any(mark.fullmatch(line.lstrip("> ")) for mark in marks)
        for line in quote
    )


def _is_pasted(above: Sequence[str], below: Sequence[str]) -> bool:
    """Tell whether the lines around a quote make it part of the sender's message."""
    if above and _says_something(above[-1]):
        return True
    around = [next(filter(None, lines), "") for lines in (reversed(above), below)]
    # Mail programs put a thread at either end, so a quote amid the message is the sender's choice.
    if all(map(_says_something, around)):
        return True
    return any(map(_POINTING.search, around)) or len(" ".join(around).split()) < _NAME_WORDS


def _split_thread(lines: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """Split off an earlier message that has no `>` marks, which runs from its headers to the end.

    The headers of a forwarded message or a web form are dropped, but its subject and text stay.
    """
    kept: list[str] = []
    note: list[str] = []
    position = 0
    while position < len(lines):
        line, headers = lines[position], _headers(lines[position : position + _MOST_HEADERS])
        if headers:
            if _is_reply(note, headers):
                break
            kept += _subjects(headers)
            note = []
        elif note and _starts_thread(lines[position : position + 2]):
            if not any(map(_PASSING_ON.search, note)):
                break
            note = []
        elif _FORWARDED.fullmatch(line):
            note = []
        else:
            note += [line] if _says_something(line) else []
            kept.append(line)
        position += len(headers) or 1
    return kept, lines[position:]


def _passed_on(message: str, thread: Sequence[str]) -> list[str]:
    """Return the lines of the earlier message that may be the request which the sender hands on.

    Some mail programs don't mark a forward. It then differs from a reply only in its words: the
    earlier message is a customer's, and the note above it points to it or is impersonal.
    """
    # A rule such as "Original Message" may come before the headers.
    headers = _headers(thread[:_MOST_HEADERS]) or _headers(thread[1:][:_MOST_HEADERS])
    if not (subjects := _subjects(headers)):
        return []
    signs = bool(_HANDING_ON.search(message)), not _FIRST_PERSON.search(message)
    is_reply = _REPLY_SUBJECT.match(subjects[0])
    if not (all(signs) if is_reply else any(signs)):
        return []
    # Further down in a thread are the sender's own earlier messages.
    body = thread[len(headers) :]
    return list(filter(_OWN_MATTER.search, _first_message(body) if is_reply else body))


def _after_quote_by_hand(thread: Sequence[str]) -> list[str]:
    """Return what follows the first paragraph of a quote that the sender may have typed in."""
    if not thread or not _is_attribution(thread[0]):
        return []
    lines = _first_message(thread[1:])
    if not lines or _GREETING.fullmatch(lines[0]):
        return []
    if lines[0][0] in '"\u201c' and lines[0][-1] in '"\u201d':
        return list(filter(None, lines[1:]))
    return [] if _BY_PROGRAM.search(thread[0]) else list(filter(None, dropwhile(bool, lines)))


def _followed_up(message: str, earlier: Sequence[str]) -> list[str]:
    """Return the earlier lines that may hold the request, if the message only follows it up."""
    sentences = [part for part in re.split(r"[.!?\n]", message) if _says_something(part)]
    is_short = len(message.split()) <= _FOLLOW_UP_WORDS
    is_bare = is_short and all(map(_FOLLOWING_UP.search, sentences))
    return list(filter(_OWN_MATTER.search, earlier)) if is_bare else []


def _first_message(thread: Sequence[str]) -> list[str]:
    """Return the lines of a thread from the end of one message's headers to the next headers."""
    lines = dropwhile(lambda line: not line or _HEADER.match(line), thread)
    return list(takewhile(lambda line: not (_HEADER.match(line) or _is_attribution(line)), lines))


def _subjects(headers: Sequence[re.Match[str]]) -> list[str]:
    return [header.string[header.end() :] for header in headers if header.lastgroup == "subject"]


def _starts_thread(lines: Sequence[str]) -> bool:
    """Tell whether the first line is a mail program's introduction to an earlier message.

    An attribution counts only if it names a date, an address or a person.
    """
    is_wrapped = len(lines) > 1 and _is_wrapped_attribution(*lines)
    is_dated = _is_attribution(lines[0]) and re.search(r"[\d@]|, [A-Z]", lines[0])
    return bool(is_wrapped or is_dated or _ORIGINAL.fullmatch(lines[0]))


def _headers(lines: Sequence[str]) -> list[re.Match[str]]:
    """Return the e-mail headers that these lines start with.

    The "From" and "To" lines of a journey's details do not count as headers.
    """
    headers = list(filter(None, takewhile(bool, map(_HEADER.match, lines))))
    kinds = {header.lastgroup for header in headers}
    is_mail = kinds & {"subject", "sent"} or (len(headers) > 1 and "@" in lines[0])
    return headers if is_mail and headers[0].lastgroup == "sender" else []


def _is_reply(note: Sequence[str], headers: Sequence[re.Match[str]]) -> bool:
    """Tell whether the lines above some headers answer that message, or only introduce it."""
    if not note or any(map(_PASSING_ON.search, note)):
        return False
    # A mail program always dates the message that it quotes, and a web form need not.
    kinds = {header.lastgroup for header in headers}
    has_sentence = any(line[-1] in ".?!" or _PERSONAL.search(line) for line in note)
    return "sent" in kinds or ("date" in kinds and has_sentence)


def _without_footer(lines: Sequence[str]) -> Iterator[str]:
    """Drop a legal footer, from its first line to the first sentence that has no legal term."""
    has_message = in_footer = False
    for position, line in enumerate(lines):
        if _PERSONAL.search(line):
            in_footer = False
        elif has_message and _FOOTER.match(line):
            in_footer = any(map(_LEGAL_TERMS.search, lines[position : position + _FOOTER_LINES]))
        elif in_footer and line and _ends_sentence(lines[position - 1]):
            sentence = _first_sentence(lines[position : position + _FOOTER_LINES])
            in_footer = bool(_FOOTER_TERMS.search(sentence))
        if not in_footer:
            has_message = has_message or _says_something(line)
            yield line


def _ends_sentence(line: str) -> bool:
    return not line or line.endswith((".", "!"))


def _first_sentence(lines: Sequence[str]) -> str:
    """Join the lines up to the first that ends a sentence, since mail programs wrap them."""
    end = next((count for count, line in enumerate(lines, 1) if _ends_sentence(line)), None)
    return " ".join(lines[:end])


def _split_signature(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the message's lines, and those under its sign-off. A P.S. is part of the message."""
    message, signature = [], []
    has_message = in_signature = False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        is_rule = bool(line) and not line.strip("-_")
        if has_message and (_SIGN_OFF.fullmatch(line) or (is_rule and _is_name(following))):
            in_signature = True
        elif in_signature and not _is_sentence(line):
            signature.append(line)
        elif not (is_rule or _DEVICE.fullmatch(line)):
            has_message, in_signature = has_message or _says_something(line), False
            message.append(line)
    return message, signature


def _phrases(signature: Sequence[str]) -> list[str]:
    """Return the lines of a signature that are not surely a name, a job, a firm or an address."""
    lines = list(filter(None, signature))
    return [
        line
        for position, line in enumerate(lines)
        if not _DEVICE.fullmatch(line) and (_is_phrase(line) or (position and _is_heading(line)))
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


def _is_name(line: str) -> bool:
    words = line.split()
    return 0 < len(words) <= _NAME_WORDS and all(word.istitle() for word in words)


def _is_sentence(line: str) -> bool:
    """Tell a sentence from a name, a title or an address, which is short or has capitals."""
    words = line.split()
    lowercase = sum(word.islower() and word.strip(",.:!").isalpha() for word in words)
    is_long = len(words) > _SIGNATURE_WORDS and line.isupper()
    is_prose = lowercase >= (1 if line.endswith((".", "!")) else 3) and 2 * lowercase >= len(words)
    return is_long or is_prose or bool(_PERSONAL.search(line)) or bool(_VERB.search(line))


def _says_something(line: str) -> bool:
    return any(map(str.isalpha, line)) and not _GREETING.fullmatch(line)
