"""Compressed bodies. A large one is inflated off the event loop, once its memory is claimed."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import zstandard

from service.errors import MalformedRequest, Overloaded, UnsupportedEncoding
from service.web.admission import UNCLAIMED_BYTES, Claims

_READERS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase | BinaryIO]] = {
    b"gzip": lambda file: gzip.GzipFile(fileobj=file),
    b"zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
# Up to these sizes, a body is inflated on the event loop, and never waits behind a large one.
_QUICK_COMPRESSED = 2**15
_QUICK_INFLATED = 2**17

# One thread each, since a decompressor's window can be as large as the body. They are apart so
# that a body whose memory is claimed doesn't wait behind those that are yet to be sized.
_sizer = ThreadPoolExecutor(1, "sizer")
_inflater = ThreadPoolExecutor(1, "inflater")


async def inflate(
    body: bytes, encoding: bytes, limit: int, claims: Claims, deadline: float
) -> bytes | None:
    """None if it inflates to more than `limit` bytes."""
    if encoding not in _READERS:
        raise UnsupportedEncoding("a body may be compressed with gzip or zstd, and nothing else")
    if len(body) <= _QUICK_COMPRESSED and (size := _size(body, encoding, _QUICK_INFLATED)) >= 0:
        if size > UNCLAIMED_BYTES:
            await claims.take(claims.admission.inflated, size, deadline)
        return _inflate(body, encoding, size)
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout_at(claims.latest_start(deadline)):
            size = await loop.run_in_executor(_sizer, _size, body, encoding, limit)
    except TimeoutError:
        raise Overloaded("too many large compressed bodies are in progress") from None
    if size < 0:
        return None
    await claims.take(claims.admission.inflated, size, deadline)
    return await loop.run_in_executor(_inflater, _inflate, body, encoding, size)


def _size(body: bytes, encoding: bytes, limit: int) -> int:
    """The size once inflated, or -1 past the limit. Nothing is kept."""
    size = 0
    for piece in _pieces(body, encoding):
        if (size := size + len(piece)) > limit:
            return -1
    return size


def _inflate(body: bytes, encoding: bytes, size: int) -> bytes:
    return _READERS[encoding](io.BytesIO(body)).read(size)


def _pieces(body: bytes, encoding: bytes) -> Iterator[bytes]:
    try:
        reader = _READERS[encoding](io.BytesIO(body))
        while piece := reader.read(_QUICK_INFLATED + 1):
            yield piece
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise MalformedRequest(f"the body is not {encoding.decode()}, as its header says") from None
