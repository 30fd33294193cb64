"""`POST /classify` and `POST /classify/batch`."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import msgspec
from litestar import post

from service.backends.context import CallContext
from service.engine.messages import ClassifyRequest, ClassifyResponse
from service.errors import BranchwiseError, TooLarge
from service.serving.decisions import DecisionService
from service.serving.shapes import Shape, measure
from service.telemetry import metrics
from service.web.admission import SMALL_BYTES, Claims, is_small
from service.web.bodies import AnyRequest, openapi_body, parse, split_items
from service.web.problems import Problem, documented, problem
from service.web.request_scope import attend, decision_service_of, log_failure

MAX_BATCH = 256

_ERRORS = documented(400, 404, 413, 422, 502, 503, 504)


class BatchRequest(msgspec.Struct):
    items: Annotated[list[ClassifyRequest], msgspec.Meta(max_length=MAX_BATCH)]


class ItemError(msgspec.Struct):
    error: Problem


@dataclass
class BatchReply:
    results: list[ClassifyResponse | ItemError]


@post(
    "/classify",
    status_code=200,
    summary="Classify one input",
    operation_class=openapi_body(ClassifyRequest, {"input": "I was charged twice"}),
    responses=_ERRORS,
)
async def classify(request: AnyRequest) -> ClassifyResponse:
    return await attend(decision_service_of(request), "/classify", request, classify_one)


@post(
    "/classify/batch",
    status_code=200,
    summary="Classify several inputs",
    description="Results come in order. An item that fails has an `error`, and spoils no other.",
    operation_class=openapi_body(BatchRequest, {"items": [{"input": "I was charged twice"}]}),
    responses=_ERRORS,
)
async def classify_batch(request: AnyRequest) -> BatchReply:
    return await attend(decision_service_of(request), "/classify/batch", request, _classify_all)


async def classify_one(
    decision_service: DecisionService, body: bytes, call_context: CallContext, claims: Claims
) -> ClassifyResponse:
    if not is_small(body):
        shape = await measure(body)
        claims.admission.limits.check_input(shape)
        await claims.take_input(len(body), shape, call_context.deadline)
    return await decision_service.classify(parse(body, ClassifyRequest), call_context)


async def _classify_all(
    decision_service: DecisionService, body: bytes, call_context: CallContext, claims: Claims
) -> BatchReply:
    admission = claims.admission
    count = (await measure(body)).outer_values - 1
    if count > MAX_BATCH:
        raise TooLarge(f"a batch takes at most {MAX_BATCH} items; this one has {count}")
    await claims.take(admission.items, max(count, 0), call_context.deadline)

    def failure(error: BranchwiseError) -> ItemError:
        log_failure(error, call_context)
        metrics.series(metrics.REQUESTS, "batch item", str(error.status)).inc()
        return ItemError(problem(error))

    async def classify_item(item: memoryview) -> ClassifyResponse | ItemError:
        try:
            reply = await decision_service.classify(
                parse(bytes(item), ClassifyRequest), call_context
            )
        except BranchwiseError as error:
            return failure(error)
        metrics.series(metrics.REQUESTS, "batch item", "200").inc()
        return reply

    async def start(item: memoryview) -> asyncio.Task[ClassifyResponse | ItemError] | ItemError:
        """An item is decoded only when there is room for it."""
        try:
            shape = Shape()
            if len(item) > SMALL_BYTES or not is_small(bytes(item)):
                admission.limits.check_input(shape := await measure(item))
            cost = admission.cost(len(item), shape)
            taken = await admission.item_inputs.take(cost, call_context.deadline)
        except BranchwiseError as error:
            return failure(error)
        task = group.create_task(classify_item(item))
        task.add_done_callback(lambda _: admission.item_inputs.release(taken))
        return task

    items = split_items(body)
    async with asyncio.TaskGroup() as group:
        started = [await start(item) for item in items]
    return BatchReply([one if isinstance(one, ItemError) else one.result() for one in started])
