"""What an upstream's error means. Its own words are never passed on: they can quote the input."""

import math
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

import aiohttp
from yarl import URL

from service.errors import (
    BranchwiseError,
    TooLarge,
    UpstreamError,
    UpstreamOverloaded,
    UpstreamUnavailable,
)

_ADVICE = {
    400: "it refused the request; check the backend's model and limits",
    401: "it refused the key; check the variable that api_key_env names",
    402: "the account has no credit",
    403: "it wants a valid key; check the variable that api_key_env names",
    404: "it has no such path or model; check the backend's url and model",
    405: "it takes no POST there; check the backend's url",
    407: "a proxy wants a user and a password; put them in the proxy's address",
    413: "the request is over its limits; lower the backend's limits to match",
    422: "it refused the questions; check the backend's model and limits",
    508: "its url leads back to Branchwise; point it at the model's server",
    501: "its model cannot answer decision questions",
}


class RateLimited(UpstreamOverloaded):
    """HTTP 429: the backend is well, and we have reached its rate limit."""


class BodyTooLarge(UpstreamError):
    """HTTP 413: the backend is well, and takes less than its config says."""


def failure(backend: str, response: aiohttp.ClientResponse, body: bytes) -> BranchwiseError:
    status = response.status
    said = f'backend "{backend}" answered HTTP {status}'
    # Gateways nest Jev's error inside a string of their own, so look for the word alone.
    if status == 400 and b'max_tokens_exceeded"' in body.replace(b"\\", b""):
        return TooLarge(f"{said}: the input and questions are over its token limit")
    if status in _ADVICE:
        return (BodyTooLarge if status == 413 else UpstreamError)(f"{said}: {_ADVICE[status]}")
    wait = retry_after(response.headers)
    if status in (429, 503, 529):
        kind = RateLimited if status == 429 else UpstreamOverloaded
        return kind(f"{said}: it is overloaded or rate limited", retry_after=wait)
    if status == 408 or status >= 500:
        return UpstreamUnavailable(said, retry_after=wait)
    return UpstreamError(f"{said}: check the backend's url")


def connection_failure(backend: str, url: URL, error: aiohttp.ClientError) -> UpstreamError:
    where = f'backend "{backend}" at {url.host_port_subcomponent}'
    match error:
        case aiohttp.ClientConnectorCertificateError(certificate_error=refusal, host=host):
            return UpstreamError(
                f"{where}: the TLS certificate of {host} was refused "
                f"({getattr(refusal, 'verify_message', 'it is not valid')}); "
                "if a private authority signed it, name that one's certificate in SSL_CERT_FILE"
            )
        case aiohttp.ClientSSLError():
            return UpstreamUnavailable(f"{where}: the TLS handshake failed; check that it is https")
        case aiohttp.ClientProxyConnectionError(host=host, port=port):
            return UpstreamUnavailable(f"{where}: the proxy at {host}:{port} could not be reached")
        case aiohttp.ClientHttpProxyError(status=status):
            return UpstreamUnavailable(f"{where}: the proxy refused a tunnel, with HTTP {status}")
    return UpstreamUnavailable(
        f"{where} could not be reached, or broke off ({type(error).__name__})"
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait: `retry-after-ms` wins over `retry-after`, which may be a date."""
    parsers = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for parse in parsers:
        try:
            seconds: float = parse()  # type: ignore[no-untyped-call]
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None
