"""Asking for an audit, and reading audits and reports."""

from typing import Any

from litestar import Response, Router, get, post
from litestar.params import FromPath
from msgspec import Struct

from audits.flips import Audit, Stability
from audits.report.page import quote
from audits.trials import BOTH
from service.domain.ids import is_id
from service.domain.jobs import Job
from service.engine.messages import Short
from service.engine.runtime import Runtime
from service.errors import NotFound
from service.jobs import job_store
from service.offline.quotes import quoted_inputs
from service.store.base import Store
from service.store.layout import JOBS
from service.store.reports import all_reports, find_report, summary_of
from service.web.bodies import AnyRequest, openapi_body, parse, read_body
from service.web.pages import html, page
from service.web.problems import documented

_LISTED = ("classifier", "created", "source", "model", "examples", "findings")


class AuditRequest(Struct, forbid_unknown_fields=True):
    """Asks for an audit of one classifier."""

    classifier: Short | None = None
    # Both, if it is left out.
    kind: Audit | None = None


class AuditReply(Struct):
    """An audit's progress, and its result once it has finished."""

    id: str
    classifier: str
    status: str
    questions: int
    result: Stability | None
    error: str | None


def router(runtime: Runtime, store: Store) -> Router:
    @post(
        "/audits",
        status_code=202,
        summary="Start an audit",
        operation_class=openapi_body(AuditRequest, {"kind": "order"}),
        responses=documented(400, 404, 422, 503),
    )
    async def start_audit(request: AnyRequest) -> AuditReply:
        asked = parse(await read_body(request), AuditRequest)
        predictor = runtime.snapshot.predictor(asked.classifier)
        job = job_store.new_job("audit", predictor.name, [asked.kind] if asked.kind else BOTH)
        await job_store.request(store, job)
        return _reply(job)

    @get("/audits/{audit_id:str}", summary="Read an audit", responses=documented(404, 503))
    async def read_audit(audit_id: FromPath[str]) -> AuditReply:
        job = await JOBS.get(store, audit_id) if is_id(audit_id) else None
        if not job or job.task != "audit":
            raise NotFound("there is no such audit; the last 30 days' are kept")
        return _reply(job)

    @get("/reports", summary="List the reports, as JSON or as a page", responses=documented(503))
    async def list_reports(request: AnyRequest) -> Response[Any]:
        listed = [
            {"id": key, **{name: getattr(report, name) for name in _LISTED}}
            | {"html": f"/reports/{key}", "json": f"/reports/{key}.json"}
            for key, report in (await all_reports(store)).items()
        ]
        if "text/html" in request.headers.get("accept", ""):
            return page("reports.html", reports=listed)
        return Response({"reports": listed})

    @get(
        "/reports/{name:str}",
        summary="Read a report: its id gives the page, and with .json its figures",
        responses=documented(404, 503),
    )
    async def read_report(name: FromPath[str]) -> Response[Any]:
        key = name.removesuffix(".json")
        stored = await find_report(store, key)
        if name != key:
            return Response(bytes(stored.report), media_type="application/json")
        predictors = runtime.snapshot.predictors
        shown = stored.page
        inputs = await quoted_inputs(store, shown, predictors.get(summary_of(stored).classifier))
        return html(quote(shown, inputs))

    return Router("/", route_handlers=[start_audit, read_audit, list_reports, read_report])


def _reply(job: Job) -> AuditReply:
    return AuditReply(job.id, job.classifier, job.status, job.questions, job.result, job.error)
