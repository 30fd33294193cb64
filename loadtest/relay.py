"""The yardstick: a bare Litestar relay of one upstream call, on httpx over aiohttp."""

import gc
from dataclasses import dataclass
from pathlib import Path

import httpx
import msgspec
import typer
import uvicorn
from httpx_aiohttp import AiohttpTransport
from litestar import Litestar, Response, post


@dataclass
class Request:
    input: str
    segments: dict[str, str]


def main(port: int, upstream: str, questions: Path):
    """Relay each input with the QUESTIONS, which are encoded once, and return the reply unread."""
    encoded = questions.read_bytes()
    limits = httpx.Limits(max_connections=None, keepalive_expiry=4)
    client = httpx.AsyncClient(transport=AiohttpTransport(limits=limits), timeout=None)

    @post("/classify", status_code=200)
    async def relay(data: Request) -> Response[bytes]:
        state = msgspec.json.encode(data.input)
        body = b'{"model":"jev-latest","state":%b,"questions":%b}' % (state, encoded)
        reply = await client.post(
            upstream, content=body, headers={"content-type": "application/json"}
        )
        return Response(reply.content, status_code=reply.status_code, media_type="application/json")

    app = Litestar([relay], logging_config=None)
    gc.freeze()
    uvicorn.run(app, host="127.0.0.1", port=port, log_config=None, access_log=False, backlog=4096)


if __name__ == "__main__":
    typer.run(main)
