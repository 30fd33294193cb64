"""The review queue: a page for people, and a lease for other tools.

Neither shows a probability, an action or a lane, any of which would give a spot check away.
"""

from heapq import nsmallest
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from litestar import Response, Router, get, post
from litestar.datastructures import Cookie
from litestar.params import FromPath
from litestar.response import Redirect
from msgspec import Struct

from policies.taxonomy import Node
from service.domain.ids import is_id, new_id
from service.domain.labels import Record
from service.engine.messages import Short
from service.engine.runtime import Runtime
from service.errors import Conflict, InvalidRequest, NotFound
from service.review.labels import Labeller
from service.review.queue import Reviewer, ReviewQueue, place_in_queue
from service.review.relabelling import candidates
from service.review.sampler import ReviewSampler
from service.store.base import Store
from service.store.decisions import as_text, find
from service.store.documents import Transaction
from service.store.taxonomies import TaxonomyRegistry
from service.web.bodies import AnyRequest, openapi_body, parse, read_body
from service.web.pages import page
from service.web.problems import documented
from service.web.routes.labels import labelled_by

_COOKIE = "branchwise_reviewer"
_MATCHES_SHOWN = 12
_SCRIPT = files("service.web").joinpath("templates/review.js").read_text()
_NOTICES = {
    "taken": "Another reviewer had taken that item, so nothing was changed.",
    "gone": "That item has been erased.",
}


class LeaseRequest(Struct, forbid_unknown_fields=True):
    """Asks for the next item of the review queue."""

    by: Short | None = None
    classifier: Short | None = None


class LeasedItem(Struct):
    """A decision to label, reserved for one reviewer until the lease ends."""

    id: str
    classifier: str
    input: Any
    candidates: list[str]


class LeaseReply(Struct):
    """The item that was leased, if any was waiting."""

    # Null when nothing is waiting.
    item: LeasedItem | None


def router(
    runtime: Runtime,
    store: Store,
    taxonomies: TaxonomyRegistry,
    queue: ReviewQueue,
    labeller: Labeller,
    sampler: ReviewSampler,
) -> Router:
    @post(
        "/review/next",
        status_code=200,
        summary="Lease the next item; answer it with /feedback",
        operation_class=openapi_body(LeaseRequest, {"by": "support"}),
        responses=documented(400, 404, 422, 503),
    )
    async def lease_item(request: AnyRequest) -> LeaseReply:
        asked = parse(await read_body(request) or b"{}", LeaseRequest)
        reviewer = Reviewer(labelled_by(request, asked.by), new_id())
        record = await queue.lease_next(checked_name(asked.classifier), reviewer)
        if not record:
            return LeaseReply(None)
        decision, offered = record.decision, [str(leaf) for leaf in await candidates_for(record)]
        return LeaseReply(LeasedItem(decision.id, decision.classifier, decision.input, offered))

    @get("/review", include_in_schema=False)
    async def next_item(request: AnyRequest) -> Response[Any]:
        params = _query_params(request)
        if not (reviewer := _reviewer(request)):
            return page("sign_in.html", query_params=params)
        only = checked_name(params.get("classifier"))
        if record := await queue.lease_next(only, reviewer):
            return _redirect(f"/review/{record.id}", params)
        return await render(request, "empty.html", reviewer)

    @post("/review", include_in_schema=False)
    async def sign_in(request: AnyRequest) -> Redirect:
        name = (await _form(request)).get("name", "").strip()[:64]
        response = _redirect("/review", _query_params(request))
        value = f"{new_id()}.{quote(name)}" if name else ""
        response.set_cookie(
            Cookie(_COOKIE, "/review", value, 30 * 86400, httponly=True, samesite="strict")
        )
        return response

    @get("/review/page.js", include_in_schema=False, media_type="text/javascript")
    async def script() -> str:
        return _SCRIPT

    @get("/review/{decision_id:str}", include_in_schema=False)
    async def show_item(request: AnyRequest, decision_id: FromPath[str]) -> Response[Any]:
        reviewer = _reviewer(request)
        record = await queue.lease(decision_id, reviewer) if reviewer else None
        if not (reviewer and record):
            return _redirect("/review", _query_params(request))
        decision = record.decision
        predictor = runtime.snapshot.predictors.get(decision.classifier)
        return await render(
            request,
            "item.html",
            reviewer,
            id=decision.id,
            classifier=decision.classifier,
            input=None if decision.input is None else as_text(decision.input),
            candidates=[_option(leaf) for leaf in await candidates_for(record)],
            former=record.feedback,
            is_gates=decision.rule == "all",
            conditions=list(predictor.gates.values()) if predictor else [],
        )

    @get("/review/{decision_id:str}/labels", include_in_schema=False)
    async def search_labels(
        request: AnyRequest, decision_id: FromPath[str]
    ) -> list[dict[str, str]]:
        words = _normalise(request.query_params.get("q", "")[:200]).split()
        decision = (await find(Transaction(store), decision_id)).decision
        leaves = (await taxonomies.label_maps(decision)).present.leaves

        def has_words(text: str) -> bool:
            return all(word in _normalise(text) for word in words)

        found = [leaf for leaf in leaves if has_words(f"{leaf} {leaf.description or ''}")]
        best = nsmallest(
            _MATCHES_SHOWN, found, key=lambda leaf: (not has_words(leaf.name), len(leaf.name))
        )
        return [_option(leaf) for leaf in best]

    @post("/review/{decision_id:str}", include_in_schema=False)
    async def act(request: AnyRequest, decision_id: FromPath[str]) -> Redirect:
        form = await _form(request)
        only = request.query_params.get("classifier")
        params = {"classifier": only} if only else {}
        if not (reviewer := _reviewer(request)):
            return _redirect("/review", params)
        try:
            if "undo" in form:
                await labeller.undo(decision_id, reviewer)
                return _redirect(f"/review/{decision_id}", params)
            if "skip" in form:
                await queue.skip(decision_id, reviewer)
            elif "label" in form or "none" in form:
                await labeller.label(decision_id, form.get("label"), reviewer.name, {}, reviewer)
            else:
                raise InvalidRequest("choose a label, none, skip or undo")
        except (Conflict, NotFound) as error:
            notice = "taken" if isinstance(error, Conflict) else "gone"
            return _redirect("/review", params | {"notice": notice})
        return _redirect("/review", params | {"last": decision_id})

    async def render(
        request: AnyRequest, template: str, reviewer: Reviewer, **values: object
    ) -> Response[str]:
        params = _query_params(request)
        only = params.get("classifier")
        return page(
            template,
            reviewer=reviewer.name,
            waiting=sampler.waiting(only),
            classifiers=list(runtime.snapshot.predictors),
            only=only,
            last=await _last_action(store, params.get("last", "")),
            notice=_NOTICES.get(params.get("notice", "")),
            **values,
        )

    async def candidates_for(record: Record) -> list[Node]:
        return await candidates(record, await taxonomies.label_maps(record.decision))

    def checked_name(classifier: str | None) -> str | None:
        """Raises NotFound for an unknown classifier. None stands for all of them."""
        return runtime.snapshot.predictor(classifier).name if classifier else None

    return Router(
        "/", route_handlers=[lease_item, next_item, sign_in, script, show_item, search_labels, act]
    )


async def _last_action(store: Store, decision_id: str) -> dict[str, str] | None:
    try:
        record = await find(Transaction(store), decision_id)
    except NotFound:
        return None
    given, (_, waits) = record.feedback, await place_in_queue(Transaction(store), record.decision)
    done = f"Labelled {given.label or 'none of these'}" if given and not waits else "Skipped"
    return {"id": decision_id, "done": done}


def _reviewer(request: AnyRequest) -> Reviewer | None:
    token, _, name = request.cookies.get(_COOKIE, "").partition(".")
    if not (is_id(token) and name):
        return None
    return Reviewer(labelled_by(request, unquote(name)[:64]), token)


def _query_params(request: AnyRequest) -> dict[str, str]:
    """The query parameters that one page passes on to the next."""
    given = request.query_params
    return {name: given[name] for name in ("classifier", "last", "notice") if given.get(name)}


async def _form(request: AnyRequest) -> dict[str, str]:
    body = await read_body(request)
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def _redirect(path: str, params: dict[str, str]) -> Redirect:
    return Redirect(
        f"{path}?{urlencode(params)}" if params else path,
        status_code=303,
        headers={"cache-control": "no-store"},
    )


def _option(leaf: Node) -> dict[str, str]:
    above = " > ".join(leaf.path[:-1])
    return {"value": str(leaf), "name": leaf.name, "above": above, "about": leaf.description or ""}


def _normalise(text: str) -> str:
    return text.casefold().replace("_", " ")
