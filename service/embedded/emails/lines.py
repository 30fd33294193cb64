"""Recognising the kinds of line in an e-mail, such as a header or a greeting."""

import re
from collections.abc import Sequence
from itertools import takewhile

from service.domain.patterns import any_of

# Mail programs write these lines, in English, German, French, Spanish, Italian or Dutch.
ATTRIBUTION = any_of(
    r"(on|am|le|el|il|op) .{0,200}\b(wrote|schrieb|a écrit|escribió|ha scritto|schreef)\b.{0,120}:",
    r".{1,120} (wrote|schrieb|schreef)( (on|am|op) .{1,60})?:",
)
ORIGINAL = any_of(
    r"[-_ ]{2,40}(original message|ursprüngliche nachricht|message d'origine|mensaje original"
    r"|messaggio originale|oorspronkelijk bericht)[-_ ]{2,40}",
    r"[-# ]{0,40}(please )?(reply|type your reply) above this line[-#. ]{0,40}",
)
FORWARDED = any_of(
    r"[- ]{0,40}((begin )?forwarded message|weitergeleitete nachricht|message transféré"
    r"|mensaje reenviado|messaggio inoltrato|doorgestuurd bericht)[-: ]{0,40}"
)
HEADER = any_of(
    r"\*{0,2}(?:(?P<sender>from|von|de|da|van)|(?P<subject>subject|betreff|objet|asunto|oggetto"
    r"|onderwerp)|(?P<sent>sent|gesendet|envoyé|enviado(?: el)?|inviato|verzonden)"
    r"|(?P<date>date|datum|fecha|data)|to|an|à|para|a|aan|cc|reply-to) ?:\*{0,2} "
)
REPLY_SUBJECT = any_of(
    r"(subject: ?)?((re|aw|r|antw|auto(matic)?[- ]?reply|out of office) ?:|\[[^]]{0,30}#\d+\])"
)
DEVICE = any_of(r"(sent from my|get outlook for|von meinem|envoyé de mon) \w+( \w+){0,2}\.?")

# People write these lines.
GREETING = any_of(r"(hi|hello|hey|dear|good \w+)( \w+){0,2}[,!]?")
# Any other word in a greeting may be the request, as in "Hi refund please".
BARE_GREETING = any_of(
    r"(hi|hello|hey|dear|good (morning|afternoon|evening))"
    r"( (all|there|team|support( team)?|sir( or madam)?|madam))?[,.!]?"
)
SIGN_OFF = any_of(
    r"((with )?(kind|best|warm|many) )?(regards|wishes|thanks)( in advance| and regards)?[,.!]?",
    r"(thank you|cheers|(all the )?best|(yours )?(sincerely|faithfully)|yours truly)[,.!]?",
    r"(mit freundlichen grüßen|(viele|beste) grüße|(bien )?cordialement|saludos|atentamente"
    r"|(cordiali|distinti) saluti|met vriendelijke groet(en)?)[,.!]?",
)
FIRST_PERSON = any_of(r"\b(i|my|me)\b(?![.@-]\w)")
# No signature or footer speaks in the first person singular, or asks a question.
PERSONAL = any_of(FIRST_PERSON.pattern, r"\?(\s|$)", r"^p\.? ?(p\.? ?)?s\b")
MOST_HEADERS = 8
NAME_WORDS = 4


def is_attribution(line: str) -> bool:
    """Tell "On Monday, Ann wrote:" from a sentence such as "My bank wrote:"."""
    return bool(ATTRIBUTION.fullmatch(line)) and not PERSONAL.search(line.replace(" I wrote", ""))


def is_wrapped_attribution(first: str, second: str) -> bool:
    starts = re.match(r"(On|Am|Le|El|Il|Op) .{0,40}\d", first) and not is_attribution(first)
    return bool(starts) and not first.endswith((".", "?")) and is_attribution(f"{first} {second}")


def subjects_of(headers: Sequence[re.Match[str]]) -> list[str]:
    return [header.string[header.end() :] for header in headers if header.lastgroup == "subject"]


def headers_of(lines: Sequence[str]) -> list[re.Match[str]]:
    """Return the e-mail headers that these lines start with.

    The "From" and "To" lines of a journey's details do not count as headers.
    """
    headers = list(filter(None, takewhile(bool, map(HEADER.match, lines))))
    kinds = {header.lastgroup for header in headers}
    is_mail = kinds & {"subject", "sent"} or (len(headers) > 1 and "@" in lines[0])
    return headers if is_mail and headers[0].lastgroup == "sender" else []


def is_name(line: str) -> bool:
    words = line.split()
    return 0 < len(words) <= NAME_WORDS and all(word.istitle() for word in words)


def says_something(line: str) -> bool:
    return any(map(str.isalpha, line)) and not GREETING.fullmatch(line)
