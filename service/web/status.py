"""What an operator's tools ask: liveness, readiness and metrics."""

from litestar import Response, get
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from service import VERSION
from service.telemetry import metrics


@get("/healthz", summary="Liveness")
async def healthz() -> dict[str, str]:
    return {"status": "ok", "version": VERSION}


@get("/readyz", summary="Readiness")
async def readyz() -> dict[str, str]:
    return {"status": "ready"}


@get("/metrics", summary="Prometheus metrics", media_type="text/plain", sync_to_thread=True)
def scrape() -> Response[bytes]:
    body = generate_latest(metrics.registry())
    return Response(body, headers={"content-type": CONTENT_TYPE_PLAIN_0_0_4})
