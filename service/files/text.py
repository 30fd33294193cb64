"""Reading a text file, with errors that name it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ftfy

from service.errors import SetupError
from service.files import code_pages

# Only `classify --file` takes larger files, because it does not keep the rows in memory.
MAX_BYTES = 512 * 2**20
MAX_LINE_CHARACTERS = 16 * 2**20

_BYTE_ORDER_MARK = "\ufeff"
_LINE = re.compile(r".*\n|.+")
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
        if encoding in code_pages.ASSUMED:
            code_pages.refuse_damaged_utf8(path, content)
        del content
        is_plain_utf8 = encoding.startswith("utf-8") and not text.startswith(_BYTE_ORDER_MARK)
        text = text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")
        if _NUL_IN_FIRST_LINE.match(text):
            raise _not_text(path)
        if encoding in code_pages.ASSUMED:
            code_pages.check_code_page(path, (line[0] for line in _LINE.finditer(text)), encoding)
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


def _not_text(path: Path) -> SetupError:
    return SetupError(
        f"{path}: this is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8, "
        "or name a workbook .xlsx"
    )
