"""The HTTP/1.1 protocol that is served: uvicorn's, with our limits and three corrections."""

import asyncio
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from service.web.connections import BoundedProtocol

_Data = bytes | bytearray | memoryview


class HttpProtocol(BoundedProtocol):
    """Ignores `Upgrade`, tells the running request of a hang-up, and sends a reply in one packet.

    Some clients offer HTTP/2 with every request. The parser stops at the head of such a request,
    and uvicorn would lose its body, so the head is parsed again without the offer.
    """

    _head_to_reparse = b""
    # With pipelining, `cycle` is the last request to have arrived, and not this one.
    _running: RequestResponseCycle | None = None

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and b"upgrade" in dict(self.headers):
            self._head_to_reparse = self._head_without_upgrade()
            return
        super().on_headers_complete()
        # Any other request may be sent a head that no body follows.
        if self.scope["method"] == "POST" and not self.expect_100_continue:
            self.cycle.transport = _JoiningTransport(self.transport)

    def on_message_complete(self) -> None:
        if not self._head_to_reparse:
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._running = None
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._running:
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _parse(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            self.logger.warning(message := "Invalid HTTP request received.")
            self.send_400_response(message)
        except HttpParserUpgrade as stop:
            head, self._head_to_reparse = self._head_to_reparse, b""
            # The old parser would ignore what follows `Connection: close`.
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            if head:  # a CONNECT has none
                self._parse(head + data[stop.args[0] :])

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
        fields = [b"%b: %b" % field for field in self.headers if field[0] != b"upgrade"]
        return b"\r\n".join([start, *fields, b"\r\n"])


class _JoiningTransport(asyncio.Transport):
    """Sends one reply's head along with its body. uvicorn would send a packet for each."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: _Data | None = None

    def write(self, data: _Data) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.writelines((self._head, data))
            self._head = b""

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        self._transport.close()
