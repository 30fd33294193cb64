"""Asking for an audit, and reading audits and reports."""

import asyncio
from datetime import datetime
from typing import Any

import msgspec
from litestar import Response, get, post
from msgspec import Struct

from audits.flips import Audit, Stability
from audits.report.page import render
from audits.trials import BOTH
from service.engine.messages import Short
from service.errors import NotFound
from service.jobs import job_store
from service.offline.quotes import quoted_inputs
from service.store.base import Store
from service.store.documents import Collection
from service.store.ids import is_id
from service.store.layout import JOBS, REPORTS, Job, StoredReport
from service.web.bodies import AnyRequest, parse, read_body, takes
from service.web.pages import html, page
from service.web.problems import documented
from service.web.request_scope import desk_of


class AuditRequest(Struct, forbid_unknown_fields=True):
    classifier: Short | None = None
    # Both, if it is left out.
    kind: Audit | None = None


class AuditReply(Struct):
    id: str
    classifier: str
    status: str
    questions: int
    result: Stability | None
    error: str | None


class _Cover(Struct):
    classifier: str
    created: datetime
    source: str
    model: str
    examples: int
    findings: list[str]


class _Covered(Struct):
    report: _Cover


@post(
    "/audits",
    status_code=202,
    summary="Start an audit",
    operation_class=takes(AuditRequest, {"kind": "order"}),
    responses=documented(400, 404, 422, 503),
)
async def start_audit(request: AnyRequest) -> AuditReply:
    desk, asked = desk_of(request), parse(await read_body(request), AuditRequest)
    target = desk.runtime.target(asked.classifier)
    job = job_store.new_job("audit", target.name, [asked.kind] if asked.kind else BOTH)
    await job_store.request(desk.store, job)
    return _reply(job)


@get("/audits/{audit_id:str}", summary="Read an audit", responses=documented(404, 503))
async def read_audit(request: AnyRequest, audit_id: str) -> AuditReply:
    job = await JOBS.get(desk_of(request).store, audit_id) if is_id(audit_id) else None
    if not job or job.task != "audit":
        raise NotFound("there is no such audit; the last 30 days' are kept")
    return _reply(job)


@get("/reports", summary="List the reports, as JSON or as a page", responses=documented(503))
async def list_reports(request: AnyRequest) -> Response[Any]:
    store = desk_of(request).store
    covers = {
        key: covered.report
        for shelf in await _report_shelves(store)
        async for key, covered in Collection(shelf, _Covered).stream(store)
    }
    listed = [
        {"id": key, **msgspec.structs.asdict(covers[key])}
        | {"html": f"/reports/{key}", "json": f"/reports/{key}.json"}
        for key in sorted(covers, reverse=True)
    ]
    if "text/html" in request.headers.get("accept", ""):
        return page("reports.html", reports=listed)
    return Response({"reports": listed})


@get(
    "/reports/{name:str}",
    summary="Read a report: its id gives the page, and with .json its figures",
    responses=documented(404, 503),
)
async def read_report(request: AnyRequest, name: str) -> Response[Any]:
    store, key = desk_of(request).store, name.removesuffix(".json")
    for shelf in await _report_shelves(store) if is_id(key) else []:
        if filed := await Collection(shelf, StoredReport).get(store, key):
            if name != key:
                return Response(filed.report)
            target = desk_of(request).runtime.targets.get(filed.report.classifier)
            inputs = await quoted_inputs(store, filed.report, target)
            return html(await asyncio.to_thread(render, filed.report, filed.charts, inputs))
    raise NotFound("there is no such report; /reports lists them")


async def _report_shelves(store: Store) -> list[str]:
    """Those of classifiers that have left the config too."""
    return [name for name in await store.collections() if name.startswith(f"{REPORTS.name}/")]


def _reply(job: Job) -> AuditReply:
    return AuditReply(job.id, job.classifier, job.status, job.questions, job.result, job.error)
