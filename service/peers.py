"""Calls between two processes of one server, in both directions over one private socket."""

import asyncio
import pickle
from collections.abc import Awaitable
from contextlib import suppress
from itertools import count
from typing import Any

from service.errors import BranchwiseError
from service.telemetry import logs


class PeerGone(Exception):
    """The other process has ended."""


class Peer:
    """The other process. It calls the methods of our `handler`, and we call those of its own."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._numbers = count()
        self._replies: dict[int, asyncio.Future[tuple[Any, Exception | None]]] = {}
        self._gone = False

    async def call(self, method: str, *arguments: object) -> Any:
        if self._gone:
            raise PeerGone
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        self._send(number, method, arguments)
        try:
            result, error = await reply
        finally:
            del self._replies[number]
        if error:
            raise error
        return result

    async def serve(self, handler: object) -> None:
        """Until the other process ends. Calls overlap, since one may wait for a call back."""
        answering: set[asyncio.Task[None]] = set()
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    size = int.from_bytes(await self._reader.readexactly(8))
                    number, method, content = pickle.loads(await self._reader.readexactly(size))
                    if method:
                        task = asyncio.create_task(
                            self._answer(number, getattr(handler, method)(*content))
                        )
                        answering.add(task)
                        task.add_done_callback(answering.discard)
                    elif (reply := self._replies.get(number)) and not reply.done():
                        reply.set_result(content)
        finally:
            self._gone = True
            self._writer.close()
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result((None, PeerGone()))

    async def _answer(self, number: int, work: Awaitable[object]) -> None:
        try:
            self._send(number, "", (await work, None))
        except BranchwiseError as error:
            self._send(number, "", (None, error))
        except Exception as error:  # or the caller would wait for ever
            logs.crash(error)
            self._send(number, "", (None, BranchwiseError("this is a bug; the log has its trace")))

    def _send(self, number: int, method: str, content: object) -> None:
        if not self._gone:
            message = pickle.dumps((number, method, content))
            self._writer.write(len(message).to_bytes(8) + message)
