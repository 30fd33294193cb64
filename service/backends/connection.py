"""The HTTP connection to one upstream."""

import os
from collections.abc import Collection, Mapping

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from service import VERSION
from service.backends.failures import connection_failure, failure
from service.backends.proxies import proxy_for
from service.config.backends import BackendConfig
from service.errors import SetupError, UpstreamError

MAX_REPLY_BYTES = 16 * 2**20
# Marks our calls, so that one which comes back to us can be refused.
VIA = "branchwise"


class Connection:
    """Sends HTTP requests to one upstream, and turns its failures into our errors.

    Requests go straight to the httpx transport. Its client would add cookies, redirects and
    timeouts that never bound a whole call: we want none, and they cost a tenth of a decision.
    """

    def __init__(self, name: str, config: BackendConfig) -> None:
        self.name = name
        self.url = httpx.URL(config.url or "")
        self._headers = httpx.Headers(
            {
                "content-type": "application/json",
                "user-agent": f"branchwise/{VERSION}",
                "via": f"1.1 {VIA}",
            }
        )
        if key := read_key(name, config):
            self._headers["authorization"] = f"Bearer {key}"
        try:
            # httpx's own pool collapses under a few hundred connections, and wedges on
            # cancellation.
            self._transport: httpx.AsyncBaseTransport = AiohttpTransport(
                limits=httpx.Limits(max_connections=None, keepalive_expiry=4),
                proxy=proxy_for(self.url),
            )
        except OSError as error:
            raise SetupError(
                f"the certificates that SSL_CERT_FILE names can't be read: {error.strerror}"
            ) from None

    async def post(
        self, body: bytes, headers: Mapping[str, str], expected: Collection[int] = (200,)
    ) -> tuple[int, bytes]:
        """The status and the body. Any status but those expected is an error."""
        # Given a stream, httpx leaves Host and Content-Length to the transport.
        request = httpx.Request(
            "POST", self.url, headers=self._headers, stream=httpx.ByteStream(body)
        )
        request.read()
        if headers:
            request.headers.update(headers)
        return await self._send(request, expected)

    async def get(self, relative: str) -> bytes:
        request = httpx.Request("GET", self.url.join(relative), headers=self._headers)
        return (await self._send(request, (200,)))[1]

    async def close(self) -> None:
        await self._transport.aclose()

    async def _send(self, request: httpx.Request, expected: Collection[int]) -> tuple[int, bytes]:
        try:
            response = await self._transport.handle_async_request(request)
            assert isinstance(response.stream, httpx.AsyncByteStream)
            body = await self._read(response.stream)
        # The transport lets aiohttp's own error through when the reply is not HTTP.
        except (httpx.HTTPError, aiohttp.ClientError) as error:
            raise connection_failure(self.name, self.url, error) from None
        if response.status_code not in expected:
            raise failure(self.name, response, body)
        return response.status_code, body

    async def _read(self, stream: httpx.AsyncByteStream) -> bytes:
        body = bytearray()
        try:
            async for chunk in stream:
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise UpstreamError(
                        f'backend "{self.name}" sent over {MAX_REPLY_BYTES >> 20} MiB'
                    )
        finally:
            await stream.aclose()
        return bytes(body)


def read_key(name: str, config: BackendConfig) -> str:
    variable = config.api_key_env or config.capabilities.key_variable or ""
    key = os.environ.get(variable, "").strip()
    hosted = config.url == config.capabilities.defaults.get("url")
    if not key and (config.api_key_env or (variable and hosted)):
        raise SetupError(f'backend "{name}" needs a key; set the environment variable {variable}')
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} holds characters that no key has; set it again")
    return key
