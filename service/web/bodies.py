"""Reading JSON bodies ourselves, so that each fault is named and no input is echoed."""

import gzip
import io
import re
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, TypeVar

import msgspec
import zstandard
from litestar import Request
from litestar.openapi.spec import OpenAPIMediaType, Operation, RequestBody

from service.backends.seam import MAX_NESTING
from service.errors import InvalidRequest, MalformedRequest, TooLarge, UnsupportedEncoding

MAX_BODY_BYTES = 8 * 2**20

AnyRequest = Request[Any, Any, Any]

_Body = TypeVar("_Body")
_HIGH, _LOW = rb"\\ud[89ab][0-9a-f]{2}", rb"\\ud[c-f][0-9a-f]{2}"
# An escaped backslash, a surrogate pair, or, as the group, half of a pair.
_ESCAPE = re.compile(rb"\\\\|%b%b|(%b|%b)" % (_HIGH, _LOW, _HIGH, _LOW), re.IGNORECASE)
_READERS: dict[bytes, Callable[[io.BytesIO], io.BufferedIOBase | BinaryIO]] = {
    b"gzip": lambda file: gzip.GzipFile(fileobj=file),
    b"zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}


class Incoming(Protocol):
    """As much of a request as bare ASGI has."""

    @property
    def scope(self) -> Any: ...

    @property
    def receive(self) -> Callable[[], Awaitable[Any]]: ...


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    items: list[msgspec.Raw]


async def read_body(request: Incoming) -> bytes:
    headers = dict(request.scope["headers"])
    if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
        raise _too_large()
    body = bytearray()
    while True:
        message = await request.receive()
        if message["type"] != "http.request":
            raise MalformedRequest("the connection closed before the body was complete")
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
        if not message.get("more_body"):
            encoding = headers.get(b"content-encoding", b"identity").lower()
            return bytes(body) if encoding == b"identity" else _decompress(body, encoding)


def _decompress(body: bytearray, encoding: bytes) -> bytes:
    if encoding not in _READERS:
        raise UnsupportedEncoding("a body may be compressed with gzip or zstd, and nothing else")
    try:
        plain = _READERS[encoding](io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        raise MalformedRequest(f"the body is not {encoding.decode()}, as its header says") from None
    if len(plain) > MAX_BODY_BYTES:
        raise _too_large()
    return plain


def split_items(body: bytes) -> list[bytes]:
    """The items of a batch, unread. A lone surrogate, which would stop the parser at the first
    item that has one, is hidden meanwhile behind an escape of the same length."""
    masked = _ESCAPE.sub(lambda found: b"\\u003f" if found[1] else found[0], body)
    items, start = [], 0
    for item in map(bytes, parse(masked, _Batch).items):
        start = masked.index(item, start)
        items.append(body[start : start + len(item)])
        start += len(item)
    return items


def parse(body: bytes, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error)[:300].replace("`$.", "`")) from None
    except msgspec.DecodeError as error:
        if any(_ESCAPE.findall(body)):
            raise MalformedRequest(
                "the body holds a lone surrogate, which is not Unicode"
            ) from None
        reason = str(error) if body.strip() else "it is empty"
        raise MalformedRequest(f"the body is not JSON: {reason}") from None
    except UnicodeDecodeError:
        raise MalformedRequest("the body is not UTF-8 text") from None
    except RecursionError:
        raise TooLarge(f"the body is nested more than {MAX_NESTING} levels deep") from None


def takes(kind: type, example: object) -> type[Operation]:
    """Tell OpenAPI about a body that the handler reads by itself."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def inline(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            return inline(definitions[node["$ref"]])
        if isinstance(node, dict):
            return {key: inline(value) for key, value in node.items()}
        return [inline(item) for item in node] if isinstance(node, list) else node

    content = {"application/json": OpenAPIMediaType(schema=inline(root), example=example)}

    @dataclass
    class OperationWithBody(Operation):
        def __post_init__(self) -> None:
            self.request_body = RequestBody(content, required=True)

    return OperationWithBody


def _too_large() -> TooLarge:
    return TooLarge(f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
