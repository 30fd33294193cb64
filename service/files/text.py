"""Reading a text file, with errors that name it."""

from collections.abc import Iterator
from pathlib import Path

import charset_normalizer

from service.errors import SetupError

# Of a file that is read whole. `classify --file` streams, and takes any size.
MAX_BYTES = 512 * 2**20
MAX_LINE_CHARACTERS = 16 * 2**20

# What editors and spreadsheets save.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**18


def read_text(path: Path) -> str:
    check_size(path)
    return "".join(read_lines(path, longest=MAX_BYTES))


def read_lines(path: Path, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    try:
        with path.open(encoding=encoding_of(path).replace("utf_8", "utf_8_sig")) as file:
            while line := file.readline(longest + 1):
                if "\0" in line:
                    raise _not_text(path)
                if len(line) > longest:
                    raise SetupError(f"{path}: a line has over {longest:,} characters; split it")
                yield line
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise _not_text(path) from None


def check_size(path: Path, most: int = MAX_BYTES) -> None:
    try:
        if path.stat().st_size > most:
            raise SetupError(f"{path}: the file is larger than {most >> 20} MiB; split it")
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def encoding_of(path: Path) -> str:
    """Judged by the first block that is not ASCII, since the file may not fit in memory."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(MAX_LINE_CHARACTERS), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    # In UTF-16, the line has been cut in the middle of its last character.
    sample = sample.removesuffix(b"\n") if len(sample) % 2 else sample
    found = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if not found:
        raise _not_text(path)
    return found.encoding


def _not_text(path: Path) -> SetupError:
    return SetupError(
        f"{path}: this is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8, "
        "or name a workbook .xlsx"
    )
