"""Finding, reading and erasing decisions."""

from collections.abc import Mapping
from typing import Any

from litestar import Router, delete, get
from litestar.params import FromPath
from msgspec import Struct

from service.config.operations import Dimension
from service.store import index
from service.store.base import Store
from service.store.decisions import find
from service.store.documents import Transaction
from service.store.erasure import erase, erase_tagged
from service.store.search import search
from service.store.taxonomies import TaxonomyRegistry, summary
from service.telemetry import logs
from service.web.bodies import AnyRequest
from service.web.filters import (
    ERASING,
    SEARCHING,
    check_storable,
    read_query,
    read_selector,
    with_parameters,
)
from service.web.problems import documented
from service.web.viewer import key_of


class DecisionPage(Struct):
    """Some of the decisions that match, newest first."""

    decisions: list[dict[str, Any]]
    # The `cursor` of the next page. Null on the last; a page before that may be short.
    next: str | None


class ErasureReply(Struct):
    """How many decisions were erased."""

    erased: int


def router(
    store: Store, taxonomies: TaxonomyRegistry, dimensions: Mapping[str, Dimension]
) -> Router:
    @get(
        "/decisions",
        summary="Find decisions",
        operation_class=with_parameters(SEARCHING),
        responses=documented(422, 503),
    )
    async def find_decisions(request: AnyRequest) -> DecisionPage:
        page = await search(store, read_query(request.query_params.multi_items()))
        return DecisionPage([summary(record) for record in page.records], page.resume)

    @delete(
        "/decisions",
        status_code=200,
        summary="Erase all decisions of one reference, or of one segment",
        operation_class=with_parameters(ERASING),
        responses=documented(422, 503),
    )
    async def erase_decisions(request: AnyRequest) -> ErasureReply:
        field, value = read_selector(request.query_params.multi_items())
        erased = await erase_tagged(store, index.tag(field, value))
        log_erasure(request, field, erased)
        if field == "segment" and not erased:
            check_storable(value, dimensions)
        return ErasureReply(erased)

    @get("/decisions/{decision_id:str}", summary="Read a decision", responses=documented(404, 503))
    async def read_decision(decision_id: FromPath[str]) -> dict[str, Any]:
        return await taxonomies.show(await find(Transaction(store), decision_id))

    @delete(
        "/decisions/{decision_id:str}", summary="Erase a decision", responses=documented(404, 503)
    )
    async def erase_decision(request: AnyRequest, decision_id: FromPath[str]) -> None:
        await erase(store, decision_id)
        log_erasure(request, "id", 1)

    handlers = [find_decisions, erase_decisions, read_decision, erase_decision]
    return Router("/", route_handlers=handlers)


def log_erasure(request: AnyRequest, by: str, decisions: int) -> None:
    logs.event("decisions_erased", by=by, decisions=decisions, key=key_of(request.scope))
