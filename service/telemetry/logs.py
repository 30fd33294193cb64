"""JSON lines: decisions on standard output, everything else on standard error.

No caller waits for either stream: `service.telemetry.streams` writes them from threads.
"""

import atexit
import logging
import time
import traceback
from datetime import UTC, datetime

import msgspec

from service.telemetry.streams import QueuedStream

_LEVELS = {name.lower(): number for name, number in logging.getLevelNamesMapping().items()}
_FLUSH_SECONDS = 2

_encode = msgspec.json.Encoder(enc_hook=str).encode


def decision(**fields: object) -> None:
    _log(_decisions, logging.INFO, "decision", fields)


def event(name: str, level: str = "info", **fields: object) -> None:
    _log(_events, _LEVELS.get(level, logging.ERROR), name, {"level": level, **fields})


def crash(error: BaseException, **fields: object) -> None:
    """An exception's message can quote an input, so only its type and its frames are logged."""
    frames = traceback.extract_tb(error.__traceback__)
    trail = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    event("crash", "error", error=type(error).__name__, frames=trail, **fields)


def set_level(level: str) -> None:
    for logger in (_decisions, _events):
        logger.setLevel(_LEVELS[level])


def capture_libraries() -> None:
    """Send the warnings of libraries through the same lines."""
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


@atexit.register
def flush() -> None:
    """Wait for the queued lines to be written, but not for a reader that has stopped."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    for stream in (_stdout, _stderr):
        stream.drain(deadline)


class _Line(logging.LogRecord):
    """Leaves blank the time, caller, thread and process, which each record would look up."""

    _BLANK = vars(logging.makeLogRecord({"name": "branchwise"}))

    def __init__(self, level: int, line: bytes) -> None:
        vars(self).update(self._BLANK, levelno=level, msg=line)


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


def _log(logger: logging.Logger, level: int, name: str, fields: dict[str, object]) -> None:
    if logger.isEnabledFor(level):
        line = _encode({"event": name, "time": datetime.now(UTC), **fields}) + b"\n"
        logger.handle(_Line(level, line))


def _report_dropped(stream: str, lines: int) -> None:
    event("logs_dropped", "error", stream=stream, lines=lines)


def _logger(name: str, stream: QueuedStream) -> logging.Logger:
    logger = logging.getLogger(f"branchwise.{name}")
    logger.setLevel(logging.INFO)
    logger.addHandler(stream)
    logger.propagate = False
    return logger


_stdout = QueuedStream("stdout", 1, _report_dropped)
_stderr = QueuedStream("stderr", 2, _report_dropped)
_decisions, _events = _logger("decisions", _stdout), _logger("events", _stderr)
