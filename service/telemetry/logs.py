"""JSON lines: decisions on standard output, everything else on standard error."""

import logging
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import TextIO

import msgspec

_encode = msgspec.json.Encoder(enc_hook=str).encode


def decision(**fields: object) -> None:
    _write(sys.stdout, "decision", fields)


def event(name: str, level: str = "info", **fields: object) -> None:
    _write(sys.stderr, name, {"level": level, **fields})


def crash(error: BaseException, **fields: object) -> None:
    """An exception's message can quote an input, so only its type and its frames are logged."""
    frames = traceback.extract_tb(error.__traceback__)
    trail = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    event("crash", "error", error=type(error).__name__, frames=trail, **fields)


def capture_libraries() -> None:
    """Send the warnings of libraries through the same lines."""
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if error and type(error).__module__.startswith("redis"):  # an outage, and no bug
            event("library", "warning", logger=record.name, error=type(error).__name__)
        elif error:
            crash(error, logger=record.name)
        else:
            level = record.levelname.lower()
            event("library", level, logger=record.name, message=record.getMessage())


def _write(stream: TextIO, name: str, fields: dict[str, object]) -> None:
    line = _encode({"event": name, "time": datetime.now(UTC), **fields})
    with suppress(OSError):  # a full disk or a closed pipe must not fail the request
        stream.buffer.write(line + b"\n")
        stream.buffer.flush()
