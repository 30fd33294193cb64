"""Reading JSON bodies ourselves, so that each fault is named and no input is echoed."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from litestar import Request
from litestar.openapi.spec import OpenAPIMediaType, Operation, RequestBody

from service.backends.seam import MAX_NESTING
from service.errors import InvalidRequest, MalformedRequest, TooLarge

MAX_BODY_BYTES = 8 * 2**20

AnyRequest = Request[Any, Any, Any]

_Body = TypeVar("_Body")
_HIGH, _LOW = rb"\\ud[89ab]..", rb"\\ud[c-f].."
_LONE_SURROGATE = re.compile(rb"%b(?!%b)|(?<!%b)%b" % (_HIGH, _LOW, _HIGH, _LOW), re.IGNORECASE)


async def read_body(request: AnyRequest) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise _too_large()
    body = bytearray()
    while True:
        message: Any = await request.receive()
        if message["type"] != "http.request":
            raise MalformedRequest("the connection closed before the body was complete")
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
        if not message.get("more_body"):
            return bytes(body)


def parse(body: bytes | msgspec.Raw, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise InvalidRequest(str(error)[:300].replace("`$.", "`")) from None
    except msgspec.DecodeError as error:
        if _LONE_SURROGATE.search(bytes(body)):
            raise MalformedRequest(
                "the body holds a lone surrogate, which is not Unicode"
            ) from None
        reason = str(error) if bytes(body).strip() else "it is empty"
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
