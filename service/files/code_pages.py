"""Checking a file that is not Unicode, and so does not name its encoding.

Any bytes are valid in a Western code page, so a file in another one decodes with no error, and with
wrong letters. These checks never choose an encoding. They only stop such a file.
"""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from service.errors import SetupError
from service.files.doubts import warn

# These are the code pages that ftfy assumes, by its names for them.
ASSUMED = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}

# These are the code pages in which spreadsheets are commonly saved.
_COMMON = (
    *(f"cp{number}" for number in (850, 874, 932, 949, *range(1250, 1259))),
    *("mac-roman", "iso8859-2", "koi8-r", "gb18030", "big5hkscs", "euc-jp"),
)
# A word or two, such as "Crème", fits several code pages about equally. Another code page must
# therefore lead the assumed one by this much of chardet's confidence.
_CLEAR_LEAD = 0.02
_LINES_SAMPLED, _BYTES_SAMPLED = 1000, 200_000

_ACCENTED_WORD = re.compile(r"[A-Za-z]{0,12}([^\x00-\x7f])\w{0,12}")
_WORDS_READ, _WORDS_SHOWN = 1000, 10


def refuse_damaged_utf8(path: Path, content: bytes) -> None:
    """Refuse a file that is mostly UTF-8, since a code page would garble all of its accents."""
    ascii_characters = len(content.decode("ascii", errors="ignore"))
    valid = content.decode(errors="ignore")
    if len(valid) - ascii_characters < len(content) - len(valid.encode()):
        return
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SetupError(
            f"{path}, line {line}: the file is mostly UTF-8, but the byte "
            f"{content[error.start]:#x} here is not; retype it, or save the file as UTF-8"
        ) from None


def check_code_page(path: Path, lines: Iterable[str], assumed: str) -> None:
    """Refuse lines that read better in another code page than the assumed one, or else warn."""
    # Lines of plain ASCII read alike in every code page, and would drown the others.
    sample = "".join(islice((line for line in lines if not line.isascii()), _LINES_SAMPLED))
    name, words = ASSUMED[assumed], _accented_words(sample)
    # Chardet judges by letters, and has no opinion of signs alone, such as "€€€".
    has_letters = any(map(str.isalpha, sample))
    if has_letters and not _is_plausible(sample.encode(assumed)[:_BYTES_SAMPLED], assumed):
        raise SetupError(
            f"{path} is not UTF-8, and its code page is in doubt: {name} gives {words}, "
            "but another may fit better; save it as UTF-8"
        )
    warn(
        f"{path} is not valid UTF-8, and was read as {name}, which gives {words}. "
        "If that is wrong, save it as UTF-8."
    )


def _is_plausible(content: bytes, assumed: str) -> bool:
    """Tell whether the assumed code page gives the same text as one of the likeliest."""
    import chardet  # imported lazily: it would slow the start of every command

    guesses = chardet.detect_all(
        content,
        ignore_threshold=True,
        include_encodings=_COMMON,
        no_match_encoding=None,
        empty_input_encoding=None,
    )
    least_confidence = guesses[0]["confidence"] - _CLEAR_LEAD
    return content.decode(assumed) in (
        content.decode(guess["encoding"], errors="replace")
        for guess in guesses
        if guess["encoding"] and guess["confidence"] >= least_confidence
    )


def _accented_words(text: str) -> str:
    """List a word for each different accented letter, since code pages share many of those."""
    words = {found[1]: found[0] for found in islice(_ACCENTED_WORD.finditer(text), _WORDS_READ)}
    return ", ".join(map(repr, islice(dict.fromkeys(words.values()), _WORDS_SHOWN)))
