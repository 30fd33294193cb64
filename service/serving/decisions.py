"""A live decision: predicted, then stored, counted and logged."""

import time

from service.backends.context import CallContext
from service.domain.decisions import ReviewSample
from service.domain.ids import new_id
from service.domain.review import QueueItem
from service.engine.context import DecisionContext
from service.engine.messages import ClassifyRequest, ClassifyResponse
from service.engine.predictor import Prediction
from service.engine.results import build_decision, build_response
from service.engine.runtime import Runtime
from service.review.sampler import ReviewSampler
from service.store import layout
from service.store.layout import DECISIONS, RETAINED
from service.store.resilient import ResilientStore
from service.store.segment_values import CardinalityLimiter
from service.telemetry import logs, metrics, tracing


class DecisionService:
    """Answers live requests. Only this path stores and counts; jobs and commands bypass it."""

    def __init__(
        self,
        runtime: Runtime,
        resilient_store: ResilientStore,
        sampler: ReviewSampler,
        limiter: CardinalityLimiter,
    ) -> None:
        self._runtime = runtime
        self._resilient_store = resilient_store
        self._sampler = sampler
        self._limiter = limiter

    async def classify(
        self, request: ClassifyRequest, call_context: CallContext
    ) -> ClassifyResponse:
        started = time.perf_counter()
        prediction = await self._runtime.predict(request, call_context)
        return await self.record(prediction, request.top_k, started)

    async def record(self, prediction: Prediction, top_k: int, started: float) -> ClassifyResponse:
        """Make a prediction a decision: store, count and log it."""
        context, decision_id = prediction.context, new_id()
        stored, warnings = False, []
        if self._resilient_store.healthy:
            sample = self._sampler.sample(prediction)
            warnings = self._sampler.warnings(prediction, sample)
            stored = await self._store(decision_id, prediction, sample)
        reply = build_response(decision_id, prediction, top_k, stored=stored, warnings=warnings)
        deadline = context.call_context.deadline
        await self._limiter.claim(self._resilient_store, context.segments, deadline)
        seconds = time.perf_counter() - started
        # A pipeline's backends may be asked concurrently, so their waits can overlap.
        waited = min(sum([session.waited for session in context.sessions.values()]), seconds)
        self._count(prediction, reply, seconds, waited)
        _log(context, reply, seconds, waited)
        return reply

    async def _store(
        self, decision_id: str, prediction: Prediction, sample: ReviewSample | None
    ) -> bool:
        with_input = self._runtime.config.retention.inputs
        decision = build_decision(decision_id, prediction, sample, with_input=with_input)
        changes = [DECISIONS.put(decision_id, decision)]
        if sample:
            # The copy in RETAINED reuses the encoded decision.
            queue = layout.queue(decision.classifier, decision.versions, sample.lane)
            changes += [
                changes[0]._replace(collection=RETAINED.name),
                queue.put(decision_id, QueueItem()),
            ]
        stored = await self._resilient_store.write(
            changes, prediction.context.call_context.deadline
        )
        if stored and sample:
            metrics.series(metrics.ARRIVALS, decision.classifier, sample.lane).inc()
        return stored

    def _count(
        self, prediction: Prediction, reply: ClassifyResponse, seconds: float, waited: float
    ) -> None:
        context = prediction.context
        metrics.count_decision(
            reply.classifier,
            reply.rule,
            reply.action,
            reply.coherence,
            self._limiter.labels(context.segments).items(),
            unbiased=prediction.opened_fully,
        )
        metrics.time_decision(reply.classifier, seconds, waited)
        if not reply.stored:
            metrics.series(metrics.NOT_STORED, reply.classifier).inc()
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
