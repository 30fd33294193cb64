"""Limits on what a connection may hold before, between and after its requests.

uvicorn's httptools protocol has none on the size of headers, the time that they take, or
pipelining. Its `limit_concurrency` refuses new callers, which lets stalled ones shut them out.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import OrderedDict

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.errors import BranchwiseError, HeadersTooLarge, Overloaded, RequestTimeout
from service.web.problems import as_response

MAX_HEADER_BYTES = 64 * 2**10
MAX_HEADER_FIELDS = 128
HEADER_SECONDS = 10
MAX_PIPELINED = 32

# The parser is fed this much at a time, so that it builds little before a limit is checked.
_SLICE_BYTES = 16 * 2**10
# The memory that a header field takes as Python objects, beyond its text.
_FIELD_BYTES = 150
# The rest of a refused body is read and discarded, so that its sender goes on to read the reply.
# All connections together get one such read in this time, or discarding could take all the CPU.
_DISCARD_SECONDS = 0.002


class _WaitingConnections:
    """Connections that wait for their peers. Past a limit, the one longest silent is dropped."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self._most, self._most_bytes = most, most_bytes
        self._sizes = OrderedDict["BoundedProtocol", int]()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._sizes)

    def add(self, connection: "BoundedProtocol", size: int = 0) -> None:
        self.discard(connection)
        while self._sizes and (
            len(self._sizes) >= self._most or self._bytes + size > self._most_bytes
        ):
            next(iter(self._sizes)).drop(Overloaded("too many connections are unfinished"))
        self._sizes[connection] = size
        self._bytes += size

    def discard(self, connection: "BoundedProtocol") -> None:
        self._bytes -= self._sizes.pop(connection, 0)


_idle = _WaitingConnections(8192, 0)
_sending = _WaitingConnections(1536, 8 * 2**20)
_not_reading = _WaitingConnections(64, 32 * 2**20)


class BoundedProtocol(HttpToolsProtocol, ABC):
    """uvicorn's HTTP/1.1 protocol, with limits on headers, pipelining and stalled connections."""

    # Bytes fed to the parser since it last produced anything, trailers and chunk extensions too.
    _pending_bytes = 0
    _header_bytes = 0
    _complete = False
    _error: BranchwiseError | None = None
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._become_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unset_keepalive_if_required()
        super().connection_lost(exc)
        self.pipeline.clear()
        self._forget()

    def data_received(self, data: bytes) -> None:
        _idle.discard(self)
        self._complete = False
        start = 0
        while start < len(data):
            piece = data[start : start + min(_SLICE_BYTES, MAX_HEADER_BYTES - self._pending_bytes)]
            start += len(piece)
            self._pending_bytes += len(piece)
            self._parse(piece)
            if self.transport.is_closing():
                return
            if (
                self._pending_bytes >= MAX_HEADER_BYTES
                or len(self.headers or ()) > MAX_HEADER_FIELDS
            ):
                self.drop(_too_large())
                return
        if not self._complete:
            self._wait_for_remainder()
            if len(data) > _SLICE_BYTES and self.cycle and self.cycle.response_complete:
                self.flow.pause_reading()
                self.loop.call_later(len(_sending) * _DISCARD_SECONDS, self._resume_reading)

    def on_message_begin(self) -> None:
        self._complete = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADER_FIELDS:
            self._error = _too_large()
        elif len(self.pipeline) >= MAX_PIPELINED:
            self._error = Overloaded("too many requests are pipelined")
        if self._error:
            raise self._error  # stops the parser, and uvicorn calls `send_400_response`
        self._header_bytes, self._pending_bytes = self._pending_bytes, 0
        self._stop_timer()  # the body has the request's deadline
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._complete, self._pending_bytes, self._header_bytes = True, 0, 0
        _sending.discard(self)
        super().on_message_complete()
        if self.cycle.response_complete:  # it was refused before it had all arrived
            self._stop_timer()
            self._become_idle()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.cycle.response_complete and not self.transport.is_closing():
            self.cycle.body = bytearray()
            if self._complete:
                self._become_idle()
            else:
                self._wait_for_remainder()

    def pause_writing(self) -> None:
        super().pause_writing()
        _not_reading.add(self, self.transport.get_write_buffer_size())

    def resume_writing(self) -> None:
        super().resume_writing()
        _not_reading.discard(self)

    def timeout_keep_alive_handler(self) -> None:
        self.drop()

    def send_400_response(self, msg: str) -> None:
        if self._error:
            self.drop(self._error)
        else:
            super().send_400_response(msg)
            self._forget()

    def drop(self, error: BranchwiseError | None = None) -> None:
        """Close now, whatever is left to write."""
        if error and self._may_answer():
            response = as_response(error)
            status, body = response.status, response.body
            headers = response.headers | {"content-length": str(len(body)), "connection": "close"}
            fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            self.transport.write(STATUS_LINE[status] + fields.encode() + b"\r\n" + body)
        if self.cycle:
            self.cycle.disconnected = True
        self.transport.abort()
        self._forget()

    @abstractmethod
    def _parse(self, data: bytes) -> None:
        """Feed the parser, in place of uvicorn's `data_received`."""

    def _may_answer(self) -> bool:
        """Whether the peer would match a reply written now to the request that it is sending."""
        if self._complete or self.pipeline or self.transport.is_closing():
            return False
        if not self.cycle:
            return bool(self._pending_bytes)
        if self.cycle.scope is self.scope:  # the headers are in
            return not self.cycle.response_started
        return self.cycle.response_complete

    def _become_idle(self) -> None:
        """Wait for the next request, and free the last one's headers, which uvicorn would keep."""
        self._clear_headers()
        if self.cycle:
            self.cycle.scope = self.scope
        if not self.timeout_keep_alive_task:
            self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.drop)
        _idle.add(self)

    def _wait_for_remainder(self) -> None:
        size = self._header_bytes + self._pending_bytes + len(self.headers or ()) * _FIELD_BYTES
        _sending.add(self, size)
        if not self._timer and (not self.cycle or self.cycle.response_complete):
            late = RequestTimeout(f"the headers did not arrive within {HEADER_SECONDS} s")
            self._timer = self.loop.call_later(HEADER_SECONDS, self.drop, late)

    def _resume_reading(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _clear_headers(self) -> None:
        self.headers, self.url = [], b""
        self.scope = {}  # type: ignore[typeddict-item]

    def _forget(self) -> None:
        self._stop_timer()
        self._clear_headers()
        for waiting in (_idle, _sending, _not_reading):
            waiting.discard(self)


def _too_large() -> HeadersTooLarge:
    return HeadersTooLarge(
        f"the headers are over {MAX_HEADER_BYTES >> 10} KiB or {MAX_HEADER_FIELDS} fields"
    )
