"""The newest message of an e-mail, without the thread that it quotes, its signature or footer."""

import re
from html import unescape

from mailparser_reply import EmailMessage

_LANGUAGES = ("en", "de", "es", "fr", "it", "nl")
# The library's patterns take more than linear time, so it sees only so many lines, and only the
# two ends of each, which is where its markers are.
_MOST_LINES, _LINE_START, _LINE_END = 200, 60, 24
# The library would take "Thanks, but where is my order?" for a signature.
_GOES_ON = re.compile(r"(thanks|thank you|best|regards|all the best)\b.{24}", re.IGNORECASE)
_GREETING = re.compile(r"(hi|hello|hey|dear|good \w+)( \w+){0,2}[,!]?", re.IGNORECASE)
_FOOTER = re.compile(
    r"(this|the information .{0,24}this) (e-?mail|message|communication)\b.{0,100}"
    r"(confidential|privileged|intended (only|solely))",
    re.IGNORECASE,
)
# Plain text that only mentions a tag is left alone.
_HTML = re.compile(r"\A\s*<(?:!doctype|html|head|meta|body|div|p)\b|</blockquote>", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([a-z!][a-z0-9]*+)(?![@.])[^<>]*+>", re.IGNORECASE)
_BLOCKS = ("blockquote", "br", "div", "hr", "li", "p", "td")
_HIDDEN = ("script", "style", "title")


def newest_message(text: str) -> str:
    """Any other text comes back whole, and so does one that would be left with nothing."""
    if _HTML.search(text):
        text = _plain(text) or text
    if "\n" not in text:
        return text
    lines = [line for line in map(str.strip, text.split("\n")) if not line.startswith(">")]
    lines = [line for at, line in enumerate(lines) if line or (at and lines[at - 1])]
    footer = (at for at, line in enumerate(lines) if at and _FOOTER.match(line))
    lines = lines[: next(footer, None)]
    outline = [_outline(line) for line in lines[:_MOST_LINES]]
    message = EmailMessage("\n".join(outline), list(_LANGUAGES), keep_hyphen_lists=True).read()
    # What follows a mere greeting is the message, even where it looks like a signature.
    bodies = (
        one.full_body if _GREETING.fullmatch(one.body) else one.body for one in message.replies
    )
    body = next(filter(None, bodies), "").split("\n")
    whole = dict(zip(outline, lines, strict=False))
    kept = [whole.get(line, line) for line in body]
    if body[-1] == next(filter(None, reversed(outline)), None):
        kept += lines[_MOST_LINES:]
    return "\n".join(kept).strip() or text


def _plain(markup: str) -> str:
    """The lines of an HTML message, with those of its quotes marked as plain text marks them."""
    lines, depth, is_hidden = [[""]], 0, False
    # Split by a pattern, since `html.parser` takes quadratic time on tags that never close.
    first, *rest = _TAG.split(markup)
    lines[0].append(first)
    for closes, tag, text in zip(rest[::3], map(str.lower, rest[1::3]), rest[2::3], strict=True):
        if tag == "blockquote":
            depth = max(depth - 1, 0) if closes else depth + 1
        elif tag in _HIDDEN:
            is_hidden = not closes
        if tag in _BLOCKS:
            lines.append([">" if depth else ""])
        if not is_hidden:
            lines[-1].append(text)
    return "\n".join(" ".join(unescape("".join(line)).split()) for line in lines).strip()


def _outline(line: str) -> str:
    if len(line) > _LINE_START + _LINE_END:
        line = f"{line[:_LINE_START]} {len(line)} {line[-_LINE_END:]}"
    return f"~{line}" if _GOES_ON.match(line) else line
