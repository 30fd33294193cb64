"""Reading a text file, with errors that name it."""

from pathlib import Path

from service.errors import SetupError

MAX_BYTES = 512 * 2**20


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"{path}: the file is larger than {MAX_BYTES >> 20} MiB; split it")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise SetupError(f"{path}: the file is not UTF-8 text; save it as UTF-8")
    return text
