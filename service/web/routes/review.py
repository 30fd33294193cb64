"""The review queue: a page for people, and a lease for other tools.

Neither shows a probability, an action or a lane, any of which would give a spot check away.
"""

from heapq import nsmallest
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from litestar import Response, get, post
from litestar.datastructures import Cookie
from litestar.response import Redirect
from msgspec import Struct

from policies.taxonomy import Node
from service.domain.ids import is_id, new_id
from service.engine.messages import Short
from service.errors import Conflict, InvalidRequest, NotFound
from service.review.queue import Reviewer
from service.store.decisions import as_text, find
from service.store.documents import Transaction
from service.web.bodies import AnyRequest, openapi_body, parse, read_body
from service.web.pages import page
from service.web.problems import documented
from service.web.request_scope import decision_service_of
from service.web.routes.decisions import labelled_by

_COOKIE = "branchwise_reviewer"
_MATCHES_SHOWN = 12
_SCRIPT = files("service.web").joinpath("templates/review.js").read_text()
_NOTICES = {
    "taken": "Another reviewer had taken that item, so nothing was changed.",
    "gone": "That item has been erased.",
}


class LeaseRequest(Struct, forbid_unknown_fields=True):
    by: Short | None = None
    classifier: Short | None = None


class LeasedItem(Struct):
    id: str
    classifier: str
    input: Any
    candidates: list[str]


class LeaseReply(Struct):
    # Null when nothing is waiting.
    item: LeasedItem | None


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
    decision = await decision_service_of(request).queue.lease_next(
        _only(request, asked.classifier), reviewer
    )
    if not decision or not decision.review:
        return LeaseReply(None)
    return LeaseReply(
        LeasedItem(decision.id, decision.classifier, decision.input, decision.review.candidates)
    )


@get("/review", include_in_schema=False)
async def next_item(request: AnyRequest) -> Response[Any]:
    trail = _trail(request)
    if not (reviewer := _reviewer(request)):
        return page("sign_in.html", trail=trail)
    only = _only(request, trail.get("classifier"))
    if decision := await decision_service_of(request).queue.lease_next(only, reviewer):
        return _redirect(f"/review/{decision.id}", trail)
    return await _show(request, "empty.html", reviewer)


@post("/review", include_in_schema=False)
async def sign_in(request: AnyRequest) -> Redirect:
    name = (await _form(request)).get("name", "").strip()[:64]
    response = _redirect("/review", _trail(request))
    value = f"{new_id()}.{quote(name)}" if name else ""
    response.set_cookie(
        Cookie(_COOKIE, "/review", value, 30 * 86400, httponly=True, samesite="strict")
    )
    return response


@get("/review/page.js", include_in_schema=False, media_type="text/javascript")
async def script() -> str:
    return _SCRIPT


@get("/review/{decision_id:str}", include_in_schema=False)
async def show_item(request: AnyRequest, decision_id: str) -> Response[Any]:
    decision_service, reviewer = decision_service_of(request), _reviewer(request)
    decision = await decision_service.queue.lease(decision_id, reviewer) if reviewer else None
    if not (reviewer and decision and decision.review):
        return _redirect("/review", _trail(request))
    taxonomy = await decision_service.taxonomies.taxonomy(decision.versions.taxonomy)
    predictor = decision_service.runtime.snapshot.predictors.get(decision.classifier)
    return await _show(
        request,
        "item.html",
        reviewer,
        id=decision.id,
        classifier=decision.classifier,
        input=None if decision.input is None else as_text(decision.input),
        candidates=[_option(taxonomy.leaf(label)) for label in decision.review.candidates],
        is_gates=decision.rule == "all",
        conditions=list(predictor.gates.values()) if predictor else [],
    )


@get("/review/{decision_id:str}/labels", include_in_schema=False)
async def search_labels(request: AnyRequest, decision_id: str) -> list[dict[str, str]]:
    decision_service, words = (
        decision_service_of(request),
        _plain(request.query_params.get("q", "")[:200]).split(),
    )
    decision = await find(Transaction(decision_service.store), decision_id)
    leaves = (await decision_service.taxonomies.taxonomy(decision.versions.taxonomy)).leaves

    def has_words(text: str) -> bool:
        return all(word in _plain(text) for word in words)

    found = [leaf for leaf in leaves if has_words(f"{leaf} {leaf.description or ''}")]
    best = nsmallest(
        _MATCHES_SHOWN, found, key=lambda leaf: (not has_words(leaf.name), len(leaf.name))
    )
    return [_option(leaf) for leaf in best]


@post("/review/{decision_id:str}", include_in_schema=False)
async def act(request: AnyRequest, decision_id: str) -> Redirect:
    decision_service, form = decision_service_of(request), await _form(request)
    trail = {name: value for name, value in _trail(request).items() if name == "classifier"}
    if not (reviewer := _reviewer(request)):
        return _redirect("/review", trail)
    try:
        if "undo" in form:
            await decision_service.labeller.undo(decision_id, reviewer)
            return _redirect(f"/review/{decision_id}", trail)
        if "skip" in form:
            await decision_service.queue.skip(decision_id, reviewer)
        elif "label" in form or "none" in form:
            await decision_service.labeller.label(
                decision_id, form.get("label"), reviewer.name, {}, reviewer
            )
        else:
            raise InvalidRequest("choose a label, none, skip or undo")
    except (Conflict, NotFound) as error:
        return _redirect("/review", trail | {"notice": "taken" if error.status == 409 else "gone"})
    return _redirect("/review", trail | {"last": decision_id})


async def _show(
    request: AnyRequest, template: str, reviewer: Reviewer, **values: object
) -> Response[str]:
    decision_service, trail = decision_service_of(request), _trail(request)
    only = trail.get("classifier")
    return page(
        template,
        reviewer=reviewer.name,
        waiting=decision_service.sampler.waiting(only),
        classifiers=list(decision_service.runtime.snapshot.predictors),
        only=only,
        last=await _last_action(request, trail.get("last", "")),
        notice=_NOTICES.get(trail.get("notice", "")),
        **values,
    )


async def _last_action(request: AnyRequest, decision_id: str) -> dict[str, str] | None:
    try:
        given = (await find(Transaction(decision_service_of(request).store), decision_id)).feedback
    except NotFound:
        return None
    done = f"Labelled {given.label or 'none of these'}" if given else "Skipped"
    return {"id": decision_id, "done": done}


def _reviewer(request: AnyRequest) -> Reviewer | None:
    token, _, name = request.cookies.get(_COOKIE, "").partition(".")
    return (
        Reviewer(labelled_by(request, unquote(name)[:64]), token) if is_id(token) and name else None
    )


def _only(request: AnyRequest, name: str | None) -> str | None:
    return decision_service_of(request).runtime.snapshot.predictor(name).name if name else None


def _trail(request: AnyRequest) -> dict[str, str]:
    """What one page hands on to the next."""
    given = request.query_params
    return {name: given[name] for name in ("classifier", "last", "notice") if given.get(name)}


async def _form(request: AnyRequest) -> dict[str, str]:
    return dict(
        parse_qsl((await read_body(request)).decode(errors="replace"), keep_blank_values=True)
    )


def _redirect(path: str, trail: dict[str, str]) -> Redirect:
    return Redirect(
        f"{path}?{urlencode(trail)}" if trail else path,
        status_code=303,
        headers={"cache-control": "no-store"},
    )


def _option(leaf: Node) -> dict[str, str]:
    above = " > ".join(leaf.path[:-1])
    return {"value": str(leaf), "name": leaf.name, "above": above, "about": leaf.description or ""}


def _plain(text: str) -> str:
    return text.casefold().replace("_", " ")
