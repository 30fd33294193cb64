"""The routes that an application on a TypeSafe SDK calls."""

from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import Response, Router, get, post, route

from service.backends.connection import VIA
from service.backends.context import CallContext
from service.engine.messages import Segments
from service.engine.runtime import Runtime
from service.errors import InvalidRequest, LoopDetected, NotFound
from service.serving.dropin import DropIn
from service.serving.forwarding import Forwarder
from service.serving.shapes import Shape, measure
from service.web.admission import claims_of, is_small
from service.web.bodies import AnyRequest, openapi_body, parse
from service.web.problems import documented
from service.web.request_scope import request_scope


class SystemOneRequest(msgspec.Struct):
    """Questions about one input, as the TypeSafe SDKs send them."""

    model: str
    state: str | dict[str, Any] | list[Any]
    questions: dict[str, dict[str, Any]]


def router(runtime: Runtime, drop_in: DropIn, forwarder: Forwarder) -> Router:
    @post(
        "/v1/systemone",
        status_code=200,
        summary="Answer System One questions",
        operation_class=openapi_body(
            SystemOneRequest,
            {
                "model": "jev-latest",
                "state": "I was charged twice",
                "questions": {"urgent": {"type": "noul", "instructions": "Is this urgent?"}},
            },
        ),
        responses=documented(400, 413, 422, 502, 503, 504, 508),
    )
    async def systemone(request: AnyRequest) -> Response[bytes]:
        async with request_scope(request, "/v1/systemone", runtime.config.deadline) as admitted:
            body, call_context, claims = admitted.body, admitted.call_context, admitted.claims
            if not is_small(body):
                shape = await measure(body)
                # Deeper values are relayed as text, or measured when they are about to be decoded.
                claims.admission.limits.check_values(Shape(shape.outer_values), "the body")
                await claims.take_input(len(body), shape, call_context.deadline)
            fields = parse(body, dict[str, msgspec.Raw])
            _refuse_loop(request)
            status, reply = await drop_in.answer(fields, _segments(request), call_context)
            admitted.report_status(status)
            return Response(reply, status_code=status, media_type="application/json")

    @get("/v1/models", summary="List the upstream's models")
    async def models(request: AnyRequest) -> Response[bytes]:
        claims_of(request.scope).take_slot(small=True)
        _refuse_loop(request)
        listed = await forwarder.models(CallContext.within(runtime.config.deadline))
        return Response(listed, media_type="application/json")

    return Router("/", route_handlers=[systemone, models])


@route("/v1/{rest:path}", http_method=["GET", "POST"], include_in_schema=False)
async def off() -> None:
    """Stands in for the router where the config has no drop-in."""
    raise NotFound(
        'the routes under /v1 are off; set "drop_in: true" on a classifier in the config, '
        'or "drop_in: {backend: NAME}" at its top level to relay questions'
    )


def _refuse_loop(request: AnyRequest) -> None:
    if f"1.1 {VIA}" in ",".join(request.headers.getall("via", [])):
        raise LoopDetected("this request came from Branchwise; a backend's url leads back to it")


def _segments(request: AnyRequest) -> dict[str, str]:
    listed = request.headers.get("x-branchwise-segments", "")
    pairs = [pair.split("=", 1) for pair in listed.split(",") if pair.strip()]
    try:
        given = {name.strip(): unquote(value.strip()) for name, value in pairs}
        segments: dict[str, str] = msgspec.convert(given, Segments)
    except ValueError:
        raise InvalidRequest(
            'write X-Branchwise-Segments as "tier=paid, customer=acme": at most 32 pairs, '
            "with names and values of up to 128 characters"
        ) from None
    return segments
