"""`POST /classify` and `POST /classify/batch`."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import msgspec
from litestar import post

from service.backends.terms import Terms
from service.engine.messages import Classification, ClassifyRequest
from service.errors import BranchwiseError, TooLarge
from service.live.desk import Desk
from service.telemetry import metrics
from service.web.attending import attend, desk_of, log_failure
from service.web.bodies import AnyRequest, parse, split_items, takes
from service.web.problems import Problem, documented, problem

MAX_BATCH = 256

_ERRORS = documented(400, 404, 413, 422, 502, 503, 504)


class BatchRequest(msgspec.Struct):
    items: Annotated[list[ClassifyRequest], msgspec.Meta(max_length=MAX_BATCH)]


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
    return await attend(desk_of(request), "/classify", request, classify_one)


@post(
    "/classify/batch",
    status_code=200,
    summary="Classify several inputs",
    description="Results come in order. An item that fails has an `error`, and spoils no other.",
    operation_class=takes(BatchRequest, {"items": [{"input": "I was charged twice"}]}),
    responses=_ERRORS,
)
async def classify_batch(request: AnyRequest) -> BatchReply:
    return await attend(desk_of(request), "/classify/batch", request, _classify_all)


async def classify_one(desk: Desk, body: bytes, terms: Terms) -> Classification:
    return await desk.classify(parse(body, ClassifyRequest), terms)


async def _classify_all(desk: Desk, body: bytes, terms: Terms) -> BatchReply:
    items = split_items(body)
    if len(items) > MAX_BATCH:
        raise TooLarge(f"a batch takes at most {MAX_BATCH} items; this one has {len(items)}")

    async def classify_item(item: bytes) -> Classification | Failure:
        status = 200
        try:
            return await classify_one(desk, item, terms)
        except BranchwiseError as error:
            status = error.status
            log_failure(error, terms)
            return Failure(problem(error))
        finally:
            metrics.series(metrics.REQUESTS, "batch item", str(status)).inc()

    return BatchReply(await asyncio.gather(*map(classify_item, items)))
