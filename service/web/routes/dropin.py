"""The routes that an application on a TypeSafe SDK calls."""

from typing import Any
from urllib.parse import unquote

import msgspec
from litestar import Response, get, post

from service.backends.connection import VIA
from service.backends.context import CallContext
from service.engine.messages import Segments
from service.errors import InvalidRequest, LoopDetected
from service.serving.decisions import DecisionService
from service.serving.dropin import DropIn
from service.serving.shapes import Shape, measure
from service.web.admission import Claims, claims_of, is_small
from service.web.bodies import AnyRequest, openapi_body, parse
from service.web.problems import documented
from service.web.request_scope import attend, decision_service_of


class SystemOneRequest(msgspec.Struct):
    model: str
    state: str | dict[str, Any] | list[Any]
    questions: dict[str, dict[str, Any]]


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
    async def work(
        _: DecisionService, body: bytes, call_context: CallContext, claims: Claims
    ) -> Response[bytes]:
        if not is_small(body):
            shape = await measure(body)
            # Deeper values are relayed as text, or measured when they are about to be decoded.
            claims.admission.limits.check_values(Shape(shape.outer_values), "the body")
            await claims.take_input(len(body), shape, call_context.deadline)
        fields = parse(body, dict[str, msgspec.Raw])
        status, reply = await _drop_in(request).answer(fields, _segments(request), call_context)
        return Response(reply, status_code=status, media_type="application/json")

    return await attend(decision_service_of(request), "/v1/systemone", request, work)


@get("/v1/models", summary="List the upstream's models")
async def models(request: AnyRequest) -> Response[bytes]:
    claims_of(request.scope).take_place(small=True)
    listed = await _drop_in(request).models(
        CallContext.within(decision_service_of(request).config.deadline)
    )
    return Response(listed, media_type="application/json")


def _drop_in(request: AnyRequest) -> DropIn:
    if f"1.1 {VIA}" in ",".join(request.headers.getall("via", [])):
        raise LoopDetected("this request came from Branchwise; a backend's url leads back to it")
    drop_in: DropIn = request.app.state["drop_in"]
    return drop_in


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
