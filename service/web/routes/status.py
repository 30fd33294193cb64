"""What an operator's tools ask: liveness, readiness and metrics."""

from typing import Any

from litestar import Response, get
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from service import VERSION
from service.serving.gauges import Gauges
from service.web.bodies import AnyRequest
from service.web.request_scope import decision_service_of


@get("/healthz", summary="Liveness")
async def healthz() -> dict[str, str]:
    return {"status": "ok", "version": VERSION}


@get(
    "/readyz",
    summary="Readiness",
    description="503 only while this replica drains. The store and the backends are shared, so "
    "failing on their account would take every replica out at once.",
)
async def readyz(request: AnyRequest) -> Response[dict[str, Any]]:
    decision_service, draining = decision_service_of(request), request.app.state["is_draining"]()
    gateways = decision_service.runtime.gateways.values()
    backends = {one.name: "failing" if one.breaker.is_open else "ok" for one in gateways}
    well = decision_service.resilient_store.healthy and "failing" not in backends.values()
    return Response(
        {
            "status": "draining" if draining else "ready" if well else "degraded",
            "store": "ok" if decision_service.resilient_store.healthy else "unavailable",
            "backends": backends,
        },
        status_code=503 if draining else 200,
    )


@get("/metrics", summary="Prometheus metrics", media_type="text/plain", sync_to_thread=True)
def scrape(request: AnyRequest) -> Response[bytes]:
    gauges = Gauges(decision_service_of(request), request.app.state["housekeeper"].shared)
    return Response(generate_latest(gauges), headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})
