"""`POST /classify` and `POST /classify/batch`."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
from litestar import Router, post
from litestar.openapi import ResponseSpec
from litestar.types import ASGIApp

from service.engine.messages import ClassifyRequest, ClassifyResponse
from service.engine.runtime import Runtime
from service.errors import BranchwiseError, TooLarge
from service.serving.decisions import DecisionService
from service.serving.shapes import Shape, measure
from service.telemetry import metrics
from service.web.admission import SMALL_BYTES, is_small
from service.web.bodies import AnyRequest, openapi_body, parse, split_items
from service.web.problems import Problem, as_json, documented, problem
from service.web.request_scope import AdmittedRequest, in_request_scope, log_failure
from service.web.responses import json_response

MAX_BATCH = 256

_ERRORS = documented(400, 404, 413, 422, 502, 503, 504)
_DECISION = ResponseSpec(ClassifyResponse, generate_examples=False, description="The decision")


class BatchRequest(msgspec.Struct):
    """Several inputs to classify in one request."""

    items: Annotated[list[ClassifyRequest], msgspec.Meta(max_length=MAX_BATCH)]


class ItemError(msgspec.Struct):
    """Stands in a batch's results for an item that failed."""

    error: Problem


@dataclass
class BatchReply:
    """One result for each item of a batch, in the same order."""

    results: list[ClassifyResponse | ItemError]


def router(runtime: Runtime, decision_service: DecisionService) -> Router:
    @post(
        "/classify",
        status_code=200,
        summary="Classify one input",
        operation_class=openapi_body(ClassifyRequest, {"input": "I was charged twice"}),
        responses={200: _DECISION, **_ERRORS},
    )
    async def classify(request: AnyRequest) -> ASGIApp:
        work, seconds = partial(_classify_one, decision_service), runtime.config.deadline
        return json_response(await in_request_scope(work, request, "/classify", seconds))

    @post(
        "/classify/batch",
        status_code=200,
        summary="Classify several inputs",
        description="Results come in order. An item that fails has an `error`, and "
        "spoils no other.",
        operation_class=openapi_body(BatchRequest, {"items": [{"input": "I was charged twice"}]}),
        responses=_ERRORS,
    )
    async def classify_batch(request: AnyRequest) -> BatchReply:
        work, seconds = partial(_classify_all, decision_service), runtime.config.deadline
        return await in_request_scope(work, request, "/classify/batch", seconds, batch=True)

    return Router(
        "/", route_handlers=[classify, classify_batch], exception_handlers={Exception: as_json}
    )


async def _classify_one(
    decision_service: DecisionService, admitted: AdmittedRequest
) -> ClassifyResponse:
    body, call_context = admitted.body, admitted.call_context
    if not is_small(body):
        shape = await measure(body)
        admitted.claims.admission.limits.check_input(shape)
        await admitted.claims.take_input(len(body), shape, call_context.deadline)
    return await decision_service.classify(parse(body, ClassifyRequest), call_context)


async def _classify_all(decision_service: DecisionService, admitted: AdmittedRequest) -> BatchReply:
    body, call_context, claims = admitted.body, admitted.call_context, admitted.claims
    admission = claims.admission
    count = (await measure(body)).outer_values - 1  # less the array that holds them
    if count > MAX_BATCH:
        raise TooLarge(f"a batch takes at most {MAX_BATCH} items; this one has {count}")
    await claims.take(admission.items, max(count, 0), call_context.deadline)

    def failure(error: BranchwiseError) -> ItemError:
        log_failure(error, call_context)
        metrics.series(metrics.REQUESTS, "batch item", str(error.status)).inc()
        return ItemError(problem(error))

    async def classify_item(item: memoryview) -> ClassifyResponse | ItemError:
        try:
            request = parse(bytes(item), ClassifyRequest)
            reply = await decision_service.classify(request, call_context)
        except BranchwiseError as error:
            return failure(error)
        metrics.series(metrics.REQUESTS, "batch item", "200").inc()
        return reply

    async def start(item: memoryview) -> asyncio.Task[ClassifyResponse | ItemError] | ItemError:
        """An item is decoded only once its memory is claimed."""
        try:
            shape = Shape()
            if len(item) > SMALL_BYTES or not is_small(bytes(item)):
                shape = await measure(item)
                admission.limits.check_input(shape)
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
