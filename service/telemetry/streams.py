"""A logging handler that writes to a file descriptor from a thread, behind a bounded queue."""

import os
import select
import time
from collections.abc import Callable
from logging import LogRecord
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue
from typing import cast

from service.telemetry import metrics

_QUEUE_BYTES = 8 * 2**20
# What a queued record takes beside its line.
_RECORD_BYTES = 600
# Waking the thread for every line would cost more than making the line.
_GATHER_SECONDS = 0.04


class QueuedStream(QueueHandler):
    """Takes records whose message is an encoded line. It never blocks: a line that the queue has
    no room for, or that can't be written, is dropped and counted."""

    def __init__(self, name: str, descriptor: int, report: Callable[[str, int], None]) -> None:
        """`report` is told how many lines were dropped, once the stream has caught up."""
        records = SimpleQueue[LogRecord]()
        super().__init__(records)
        self._stream = name
        self._report = report
        self._writer = _Writer(records, descriptor, self._written)
        # Each has one thread at a time that changes it.
        self._bytes_in = self._bytes_out = self._overflowed = self._failed = self._reported = 0

    def emit(self, record: LogRecord) -> None:
        size = len(record.msg) + _RECORD_BYTES
        if self._bytes_in - self._bytes_out + size > _QUEUE_BYTES:
            self._overflowed += 1
            metrics.series(metrics.LOGS_DROPPED, self._stream).inc()
            return
        if not self._bytes_in:
            self._writer.start()
        self._bytes_in += size
        self.enqueue(record)

    def drain(self, deadline: float) -> None:
        while self._bytes_out < self._bytes_in and time.monotonic() < deadline:
            time.sleep(_GATHER_SECONDS)

    def _written(self, lines: int, size: int, succeeded: bool) -> None:
        bytes_out = self._bytes_out + size + lines * _RECORD_BYTES
        if not succeeded:
            self._failed += lines
            metrics.series(metrics.LOGS_DROPPED, self._stream).inc(lines)
        elif self._bytes_in - bytes_out < _QUEUE_BYTES // 2 and (
            unreported := self._overflowed + self._failed - self._reported
        ):
            self._reported += unreported
            self._report(self._stream, unreported)
        self._bytes_out = bytes_out


class _Writer(QueueListener):
    """Writes whole lines, at most PIPE_BUF bytes at a time, which a pipe never interleaves.

    It uses no handler and no file object: Python takes their locks at exit, and would wait for
    ever on a write that is blocked.
    """

    def __init__(
        self,
        records: SimpleQueue[LogRecord],
        descriptor: int,
        on_written: Callable[[int, int, bool], None],
    ) -> None:
        super().__init__(records)
        self._records = records
        self._descriptor = descriptor
        self._on_written = on_written
        self._lines: list[bytes] = []
        self._size = 0

    def dequeue(self, block: bool) -> LogRecord:
        if not self._records.empty():
            return self._records.get()
        self._flush()
        record = self._records.get()
        time.sleep(_GATHER_SECONDS)
        return record

    def handle(self, record: LogRecord) -> None:
        line = cast(bytes, record.msg)
        if self._size + len(line) > select.PIPE_BUF:
            self._flush()
        self._lines.append(line)
        self._size += len(line)

    def _flush(self) -> None:
        if self._lines:
            self._on_written(len(self._lines), self._size, self._write(b"".join(self._lines)))
            self._lines, self._size = [], 0

    def _write(self, data: bytes) -> bool:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # whoever shares the descriptor can make it non-blocking
                select.select([], [self._descriptor], [])
            except OSError:  # a full disk or a closed pipe
                return False
        return True
