"""Reading a text file, with errors that name it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import ftfy

from service.errors import SetupError
from service.files.doubts import warn

# Only `classify --file` takes larger files, because it does not keep the rows in memory.
MAX_BYTES = 512 * 2**20
MAX_LINE_CHARACTERS = 16 * 2**20

# Any bytes are valid in these encodings, so a file in another code page passes for them.
_CODE_PAGES = {"sloppy-windows-1252": "Windows-1252", "macroman": "Mac Roman"}
_BYTE_ORDER_MARK = "\ufeff"
_LINE = re.compile(r".*\n|.+")
_ACCENTED_WORD = re.compile(r"[A-Za-z]{0,12}([^\x00-\x7f])\w{0,12}")
_WORDS_READ, _WORDS_SHOWN = 1000, 10
# Western text has no such runs of different accented letters or signs, nor those signs within a
# word. Cyrillic, Greek, Arabic, Asian and Polish text does, when it is read in a Western code page.
_NOT_WESTERN = re.compile(r"(?:([^\x00-\x7f])(?!\1)){4,}|(?<=[a-z])[³¹](?=[a-z])")
_MOST_NOT_WESTERN = 0.2
# A NUL on a later line may be part of somebody's message, but no text file has one in its first
# line.
_NUL_IN_FIRST_LINE = re.compile(r"[^\n\0]*\0")


@dataclass(frozen=True, slots=True)
class TextFile:
    """The text of a file, in which every line ends with a line feed alone."""

    path: Path
    text: str
    # Whether the file is UTF-8 with no byte order mark, which Excel neither writes nor reads.
    is_plain_utf8: bool

    @staticmethod
    def read(path: Path) -> "TextFile":
        try:
            content = path.read_bytes()
            text, encoding = ftfy.guess_bytes(content)
        except OSError as error:
            raise SetupError(f"{path}: {error.strerror}") from None
        except MemoryError:
            raise SetupError(f"{path}: the file does not fit in memory; split it") from None
        except UnicodeError:
            raise _not_text(path) from None
        if encoding in _CODE_PAGES:
            _refuse_damaged_utf8(path, content)
        del content
        is_plain_utf8 = encoding.startswith("utf-8") and not text.startswith(_BYTE_ORDER_MARK)
        text = text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")
        if _NUL_IN_FIRST_LINE.match(text):
            raise _not_text(path)
        if encoding in _CODE_PAGES:
            _check_code_page(path, text, _CODE_PAGES[encoding])
        return TextFile(path, text, is_plain_utf8)

    def lines(self) -> Iterator[str]:
        """Yield each line with its line feed, without making a second copy of the text."""
        for line in _LINE.finditer(self.text):
            if line.end() - line.start() > MAX_LINE_CHARACTERS:
                raise SetupError(
                    f"{self.path}: a line has over {MAX_LINE_CHARACTERS:,} characters; split it"
                )
            yield line[0]


def read_text(path: Path) -> str:
    check_size(path)
    return TextFile.read(path).text


def check_size(path: Path, most: int = MAX_BYTES) -> None:
    try:
        if path.stat().st_size > most:
            raise SetupError(f"{path}: the file is larger than {most >> 20} MiB; split it")
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def _refuse_damaged_utf8(path: Path, content: bytes) -> None:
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


def _check_code_page(path: Path, text: str, code_page: str) -> None:
    """Refuse a text that this code page has plainly garbled, and warn of any other."""
    not_ascii = len(text) - len(text.encode("ascii", errors="ignore"))
    garbled = sum(len(found[0]) for found in _NOT_WESTERN.finditer(text))
    if garbled > _MOST_NOT_WESTERN * not_ascii and (sample := _NOT_WESTERN.search(text)):
        line = text.count("\n", 0, sample.start()) + 1
        raise SetupError(
            f"{path} is not UTF-8, and {code_page} gives {sample[0][:12]!r} on line {line}; "
            "save it as UTF-8"
        )
    # Code pages share many letters, so the warning shows a word for each different one.
    words = {found[1]: found[0] for found in islice(_ACCENTED_WORD.finditer(text), _WORDS_READ)}
    shown = ", ".join(map(repr, islice(dict.fromkeys(words.values()), _WORDS_SHOWN)))
    warn(
        f"{path} is not valid UTF-8, and was read as {code_page}, which gives {shown}. "
        "If that is wrong, save it as UTF-8."
    )


def _not_text(path: Path) -> SetupError:
    return SetupError(
        f"{path}: this is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8, "
        "or name a workbook .xlsx"
    )
