"""`POST /classify` and `POST /classify/batch`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import msgspec
from litestar import post

from service.backends.gateway import Terms
from service.engine.messages import Classification, ClassifyRequest
from service.engine.serving import Desk
from service.errors import BranchwiseError, DeadlineExceeded, TooLarge
from service.telemetry import logs, metrics, tracing
from service.web.bodies import AnyRequest, parse, read_body, takes
from service.web.problems import Problem, documented, problem

MAX_BATCH = 256

_Result = TypeVar("_Result")
_ERRORS = documented(400, 404, 413, 422, 502, 503, 504)


class BatchRequest(msgspec.Struct):
    items: Annotated[list[ClassifyRequest], msgspec.Meta(max_length=MAX_BATCH)]


class _UnreadBatch(msgspec.Struct, forbid_unknown_fields=True):
    items: list[msgspec.Raw]


class Failure(msgspec.Struct):
    error: Problem


@dataclass
class BatchReply:
    results: list[Classification | Failure]


@post(
    "/classify",
    status_code=200,
    summary="Classify one input",
    operation_class=takes(ClassifyRequest, {"input": "I was charged twice"}),
    responses=_ERRORS,
)
async def classify(request: AnyRequest) -> Classification:
    async def work(desk: Desk, body: bytes, terms: Terms) -> Classification:
        return await desk.classify(parse(body, ClassifyRequest), terms)

    return await attend(request, work)


@post(
    "/classify/batch",
    status_code=200,
    summary="Classify several inputs",
    description="Results come in order. An item that fails has an `error`, and spoils no other.",
    operation_class=takes(BatchRequest, {"items": [{"input": "I was charged twice"}]}),
    responses=_ERRORS,
)
async def classify_batch(request: AnyRequest) -> BatchReply:
    return await attend(request, _classify_all)


async def attend(
    request: AnyRequest, work: Callable[[Desk, bytes, Terms], Awaitable[_Result]]
) -> _Result:
    """Give a live request its deadline, its span and its count."""
    desk: Desk = request.app.state.desk
    route, status = request.scope["path_template"], 500
    span = tracing.start_request(route, request.scope["headers"])
    terms = Terms.within(desk.runtime.config.deadline, span)
    try:
        result = await work(desk, await _read_in_time(request, terms), terms)
        status = 200
        return result
    except BranchwiseError as error:
        status = error.status
        _log_failure(error, terms)
        raise
    finally:
        metrics.series(metrics.REQUESTS, route, str(status)).inc()
        span.set_attribute("http.response.status_code", status)
        tracing.end(span, error=str(status) if status >= 500 else None)


async def _read_in_time(request: AnyRequest, terms: Terms) -> bytes:
    try:
        async with asyncio.timeout_at(terms.deadline):
            return await read_body(request)
    except TimeoutError:
        raise DeadlineExceeded("the body did not arrive before the deadline") from None


async def _classify_all(desk: Desk, body: bytes, terms: Terms) -> BatchReply:
    items = parse(body, _UnreadBatch).items
    if len(items) > MAX_BATCH:
        raise TooLarge(f"a batch takes at most {MAX_BATCH} items; this one has {len(items)}")

    async def classify_item(item: msgspec.Raw) -> Classification | Failure:
        try:
            return await desk.classify(parse(item, ClassifyRequest), terms)
        except BranchwiseError as error:
            _log_failure(error, terms)
            metrics.series(metrics.REQUESTS, "batch item", str(error.status)).inc()
            return Failure(problem(error))

    return BatchReply(await asyncio.gather(*map(classify_item, items)))


def _log_failure(error: BranchwiseError, terms: Terms) -> None:
    if error.status >= 500:
        trace_id = tracing.trace_id(terms.span)
        logs.event("failure", "error", status=error.status, detail=str(error), trace_id=trace_id)
