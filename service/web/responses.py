"""Replies that are already encoded."""

from dataclasses import dataclass

import msgspec
from litestar.types import Receive, Scope, Send

_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class RawResponse:
    """A finished reply, as an ASGI app that middleware can call and a handler can return.

    It spares the building of a Litestar `Response`, which is a twentieth of a decision's CPU.
    """

    status: int
    headers: dict[str, str]
    body: bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fields = [(name.encode(), value.encode()) for name, value in self.headers.items()]
        fields.append((b"content-length", b"%d" % len(self.body)))
        await send({"type": "http.response.start", "status": self.status, "headers": fields})
        await send({"type": "http.response.body", "body": self.body, "more_body": False})


def json_response(content: object) -> RawResponse:
    return RawResponse(200, {"content-type": "application/json"}, _encode(content))
