"""A live decision: predicted, then stored, counted and logged."""

import time
from collections.abc import Mapping

from service.backends.context import CallContext
from service.domain.ids import new_id
from service.engine.context import DecisionContext
from service.engine.messages import ClassifyRequest, ClassifyResponse
from service.engine.predictor import Prediction
from service.engine.results import build_decision, build_response
from service.engine.runtime import Runtime
from service.serving.recorder import Recorder
from service.store.resilient import ResilientStore
from service.store.segment_values import CardinalityLimiter
from service.store.summaries import SummaryWriter
from service.telemetry import logs, metrics, tracing


class DecisionService:
    """Answers live requests. Only this path stores and counts; jobs and commands bypass it."""

    def __init__(
        self,
        runtime: Runtime,
        resilient_store: ResilientStore,
        recorder: Recorder,
        summaries: SummaryWriter,
        limiter: CardinalityLimiter,
    ) -> None:
        self._runtime = runtime
        self._resilient_store = resilient_store
        self._recorder = recorder
        self._summaries = summaries
        self._limiter = limiter

    async def classify(
        self, request: ClassifyRequest, call_context: CallContext
    ) -> ClassifyResponse:
        started = time.perf_counter()
        prediction = await self._runtime.predict(request, call_context)
        return await self.record(
            prediction, started, request.top_k, request.reference, store=request.store
        )

    async def record(
        self,
        prediction: Prediction,
        started: float,
        top_k: int = 0,
        reference: str | None = None,
        *,
        store: bool = True,
    ) -> ClassifyResponse:
        """Make a prediction a decision: store, count and log it."""
        context = prediction.context
        deadline = context.call_context.deadline
        await self._limiter.claim(self._resilient_store, context.segments, deadline)
        segments = self._limiter.labels(context.segments)
        with_input = self._runtime.config.retention.inputs
        decision = build_decision(new_id(), prediction, reference, with_input=with_input)
        self._summaries.add(decision, segments, prediction.predictor.taxonomy)
        stored, warnings = (
            await self._recorder.store(decision, prediction, segments) if store else (False, [])
        )
        if store and not stored:
            metrics.series(metrics.NOT_STORED, decision.classifier).inc()
        reply = build_response(
            decision.id, prediction, top_k, stored=stored, reference=reference, warnings=warnings
        )
        seconds = time.perf_counter() - started
        # A pipeline's backends may be asked concurrently, so their waits can overlap.
        waited = min(sum([session.waited for session in context.sessions.values()]), seconds)
        _count(prediction, reply, segments, seconds, waited)
        _log(context, reply, seconds, waited)
        return reply


def _count(
    prediction: Prediction,
    reply: ClassifyResponse,
    segments: Mapping[str, str],
    seconds: float,
    waited: float,
) -> None:
    context = prediction.context
    metrics.count_decision(
        reply.classifier,
        reply.rule,
        reply.action,
        reply.coherence,
        segments.items(),
        unbiased=prediction.opened_fully,
    )
    metrics.time_decision(reply.classifier, seconds, waited)
    for session in context.sessions.values():
        if session.optional_failure:
            metrics.series(metrics.COHERENCE_FAILURES, reply.classifier).inc()
    for step in reply.steps or ():
        metrics.series(metrics.STEPS, reply.classifier, step.name, step.outcome).inc()


def _log(context: DecisionContext, reply: ClassifyResponse, seconds: float, waited: float) -> None:
    call_context = context.call_context
    tracing.describe_decision(
        call_context.span, reply.id, reply.classifier, reply.rule, reply.label
    )
    logs.decision(
        id=reply.id,
        classifier=reply.classifier,
        rule=reply.rule,
        label=reply.label,
        path=reply.path,
        probability=reply.probability,
        action=reply.action,
        reason=reply.reason,
        reference=reply.reference,
        segments=context.segments,
        coherence=reply.coherence,
        steps=reply.steps,
        model=reply.model,
        usage=reply.usage,
        warnings=reply.warnings,
        stored=reply.stored,
        duration_ms=round(seconds * 1000, 2),
        upstream_ms=round(waited * 1000, 2),
        trace_id=tracing.trace_id(call_context.span),
    )
