"""A live decision: made, then recorded, logged and counted. Nothing else counts as a decision."""

import time

from service.backends.context import CallContext
from service.engine.classify import Outcome, decide
from service.engine.messages import ClassifyRequest, ClassifyResponse
from service.engine.runtime import Runtime
from service.engine.segments import CardinalityLimiter
from service.review.labels import Labeller
from service.review.queue import ReviewQueue
from service.review.sampler import ReviewSampler
from service.store import layout
from service.store.decisions import TaxonomyRegistry
from service.store.layout import DECISIONS, LANES, RETAINED, QueueItem
from service.store.resilient import ResilientStore
from service.telemetry import logs, metrics, tracing


class DecisionService:
    def __init__(self, runtime: Runtime, resilient_store: ResilientStore) -> None:
        self.runtime = runtime
        self.config = config = runtime.config
        self.resilient_store = resilient_store
        self.store = resilient_store.store
        self.limiter = CardinalityLimiter(config)
        self.sampler = ReviewSampler(config.review, inputs_stored=config.retention.inputs)
        self.taxonomies = TaxonomyRegistry(
            self.store, (one.taxonomy for one in runtime.predictors.values())
        )
        self.queue = ReviewQueue(
            self.store,
            {n: one.versions for n, one in runtime.predictors.items()},
            config.review.lease,
        )
        self.labeller = Labeller(self.store, self.taxonomies, self.queue)
        for name in runtime.predictors:
            metrics.start_at_zero(name, LANES)

    async def classify(
        self, request: ClassifyRequest, call_context: CallContext
    ) -> ClassifyResponse:
        started = time.perf_counter()
        return await self.record_decision(
            await decide(self.runtime, request, call_context), call_context, started
        )

    async def record_decision(
        self, outcome: Outcome, call_context: CallContext, started: float
    ) -> ClassifyResponse:
        segments = outcome.context.segments
        outcome.reply.stored = await self._record(outcome, call_context)
        await self.limiter.claim(self.resilient_store, segments, call_context.deadline)
        seconds = time.perf_counter() - started
        # A pipeline's backends may be asked side by side.
        waited = min(
            sum([session.waited for session in outcome.context.sessions.values()]), seconds
        )
        self._count(outcome, seconds, waited)
        _log(outcome, call_context, seconds, waited)
        return outcome.reply

    async def _record(self, outcome: Outcome, call_context: CallContext) -> bool:
        if not self.resilient_store.healthy:
            return False
        decision = outcome.decision(with_input=self.config.retention.inputs)
        sample = decision.review = self.sampler.sample(outcome)
        changes = [DECISIONS.put(decision.id, decision)]
        if sample:
            changes += [
                changes[0]._replace(collection=RETAINED.name),
                layout.queue(decision.classifier, decision.versions, sample.lane).put(
                    decision.id, QueueItem()
                ),
            ]
        stored = await self.resilient_store.write(changes, call_context.deadline)
        if stored and sample:
            metrics.series(metrics.ARRIVALS, decision.classifier, sample.lane).inc()
        return stored

    def _count(self, outcome: Outcome, seconds: float, waited: float) -> None:
        reply = outcome.reply
        metrics.count_decision(
            reply.classifier,
            reply.rule,
            reply.action,
            reply.coherence,
            self.limiter.labels(outcome.context.segments).items(),
            unbiased=outcome.prediction.opened_fully,
        )
        metrics.time_decision(reply.classifier, seconds, waited)
        if not reply.stored:
            metrics.series(metrics.NOT_STORED, reply.classifier).inc()
        for session in outcome.context.sessions.values():
            if session.optional_failure:
                metrics.series(metrics.COHERENCE_FAILURES, reply.classifier).inc()
        for step in reply.steps or ():
            metrics.series(metrics.STEPS, reply.classifier, step.name, step.outcome).inc()


def _log(outcome: Outcome, call_context: CallContext, seconds: float, waited: float) -> None:
    reply = outcome.reply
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
        segments=outcome.context.segments,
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
