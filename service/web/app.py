"""The composition root: builds a serving process's objects, and gives each what it needs.

Routes get theirs as arguments of a router factory. Litestar's `Provide` would resolve them again
for every request.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from litestar import Litestar
from litestar.types import ASGIApp

from service.domain.decisions import LANES
from service.engine.runtime import open_runtime
from service.engine.snapshot import Snapshot
from service.review.labels import Labeller
from service.review.queue import ReviewQueue
from service.review.sampler import ReviewSampler
from service.serving.decisions import DecisionService
from service.serving.dropin import DropIn
from service.serving.forwarding import Forwarder
from service.serving.recorder import Recorder
from service.serving.sync import StateSync
from service.serving.telemetry import DecisionTelemetry
from service.store.opening import find_store
from service.store.resilient import ResilientStore
from service.store.retention import RetentionKeeper
from service.store.segment_values import CardinalityLimiter
from service.store.summaries import SummaryWriter
from service.store.taxonomies import TaxonomyRegistry
from service.telemetry import metrics
from service.web import problems
from service.web.access import Authorizer
from service.web.admission import Admission
from service.web.middleware import AuthMiddleware, LoadShedMiddleware
from service.web.routes import audits, classify, decisions, dropin, labels, review, schema, status


@asynccontextmanager
async def open_app(
    snapshot: Snapshot, data_dir: Path, authorizer: Authorizer, is_draining: Callable[[], bool]
) -> AsyncIterator[ASGIApp]:
    """The ASGI application, with its store and backends open and its models loaded."""
    config, predictors = snapshot.config, snapshot.predictors
    async with AsyncExitStack() as stack:
        store = find_store(config, data_dir)
        stack.push_async_callback(store.close)
        retention = RetentionKeeper(store, config.retention)
        resilient_store = ResilientStore(store, on_written=retention.note_written)
        runtime = await stack.enter_async_context(open_runtime(snapshot, resilient_store))

        limiter = CardinalityLimiter(config)
        sampler = ReviewSampler(
            config.review, retention.lane_has_room, inputs_stored=config.retention.inputs
        )
        taxonomies = TaxonomyRegistry(
            store, {name: one.taxonomy for name, one in predictors.items()}
        )
        queue = ReviewQueue(store, predictors.keys(), config.review.lease)
        labeller = Labeller(store, taxonomies, queue)
        recorder, summaries = Recorder(resilient_store, sampler, retention), SummaryWriter(store)
        telemetry = DecisionTelemetry()
        stack.callback(telemetry.flush)
        decision_service = DecisionService(
            runtime, resilient_store, recorder, summaries, limiter, telemetry
        )
        forwarder = Forwarder(runtime)
        drop_in = DropIn(runtime, decision_service, forwarder)
        sync = StateSync(
            runtime, resilient_store, taxonomies, queue, sampler, limiter, summaries, retention
        )

        for name in predictors:
            metrics.start_at_zero(name, LANES)
        await stack.enter_async_context(sync.running())
        await runtime.prepare(*predictors.values())

        app = Litestar(
            [
                classify.router(runtime, decision_service),
                decisions.router(store, taxonomies, runtime.config.segments),
                labels.router(runtime, labeller, sync),
                review.router(runtime, store, taxonomies, queue, labeller, sampler),
                audits.router(runtime, store),
                dropin.router(runtime, drop_in, forwarder) if config.serves_drop_in else dropin.off,
                status.router(runtime, resilient_store, sync, telemetry, is_draining),
                schema.router(),
            ],
            exception_handlers={Exception: problems.as_page_or_json},
            openapi_config=schema.openapi_config(needs_key=bool(config.access.keys)),
            logging_config=None,
        )
        # Shedding comes first, so that an overloaded process spends nothing on checking keys.
        yield LoadShedMiddleware(AuthMiddleware(app, authorizer), Admission(config))
