import asyncio
from contextlib import closing, suppress


class Relay:
    """Joins each new connection to `target`, as an address does that can be moved. With `proxy`,
    it is an HTTP proxy whose every tunnel leads there."""

    def __init__(self, target, proxy=False):
        self.target = target
        self.tunnels = []
        self.heads = []
        self._proxy = proxy

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _join(self, reader, writer):
        if self._proxy:
            self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
            self.tunnels.append(head.split()[1])
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection(*self.target)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))


async def _copy(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
