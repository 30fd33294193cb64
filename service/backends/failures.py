"""What an upstream's error means. Its own words are never passed on: they can quote the input."""

import math
import time
from email.utils import parsedate_to_datetime

import httpx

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
    413: "the request is over its limits; lower the backend's limits to match",
    422: "it refused the questions; check the backend's model and limits",
    508: "its url leads back to Branchwise; point it at the model's server",
    501: "its model cannot answer decision questions",
}


def failure(backend: str, response: httpx.Response, body: bytes) -> BranchwiseError:
    status = response.status_code
    said = f'backend "{backend}" answered HTTP {status}'
    # Gateways nest Jev's error inside a string of their own, so look for the word alone.
    if status == 400 and b'max_tokens_exceeded"' in body.replace(b"\\", b""):
        return TooLarge(f"{said}: the input and questions are over its token limit")
    if status in _ADVICE:
        return UpstreamError(f"{said}: {_ADVICE[status]}")
    wait = retry_after(response.headers)
    if status in (429, 503, 529):
        return UpstreamOverloaded(f"{said}: it is overloaded or rate limited", retry_after=wait)
    if status == 408 or status >= 500:
        return UpstreamUnavailable(said, retry_after=wait)
    return UpstreamError(f"{said}: check the backend's url")


def retry_after(headers: httpx.Headers) -> float | None:
    """Seconds to wait: `retry-after-ms` wins over `retry-after`, which may be a date."""
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        try:
            seconds: float = read()  # type: ignore[no-untyped-call]
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None
