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
    def __init__(self, runtime: Runtime, link: ResilientStore) -> None:
        self.runtime = runtime
        self.config = config = runtime.config
        self.link = link
        self.store = link.store
        self.slots = CardinalityLimiter(config)
        self.triage = ReviewSampler(config.review, inputs_stored=config.retention.inputs)
        self.archive = TaxonomyRegistry(
            self.store, (one.taxonomy for one in runtime.targets.values())
        )
        self.queue = ReviewQueue(
            self.store, {n: one.versions for n, one in runtime.targets.items()}, config.review.lease
        )
        self.labeller = Labeller(self.store, self.archive, self.queue)
        for name in runtime.targets:
            metrics.start_at_zero(name, LANES)

    async def classify(self, request: ClassifyRequest, terms: CallContext) -> ClassifyResponse:
        started = time.perf_counter()
        return await self.settle(await decide(self.runtime, request, terms), terms, started)

    async def settle(
        self, outcome: Outcome, terms: CallContext, started: float
    ) -> ClassifyResponse:
        segments = outcome.case.segments
        outcome.reply.stored = await self._record(outcome, terms)
        await self.slots.claim(self.link, segments, terms.deadline)
        seconds = time.perf_counter() - started
        # A pipeline's backends may be asked side by side.
        waited = min(sum([inquiry.waited for inquiry in outcome.case.inquiries.values()]), seconds)
        self._count(outcome, seconds, waited)
        _log(outcome, terms, seconds, waited)
        return outcome.reply

    async def _record(self, outcome: Outcome, terms: CallContext) -> bool:
        if not self.link.healthy:
            return False
        record = outcome.record(with_input=self.config.retention.inputs)
        draw = record.review = self.triage.draw(outcome)
        changes = [DECISIONS.put(record.id, record)]
        if draw:
            changes += [
                changes[0]._replace(collection=RETAINED.name),
                layout.queue(record.classifier, record.versions, draw.lane).put(
                    record.id, QueueItem()
                ),
            ]
        stored = await self.link.write(changes, terms.deadline)
        if stored and draw:
            metrics.series(metrics.ARRIVALS, record.classifier, draw.lane).inc()
        return stored

    def _count(self, outcome: Outcome, seconds: float, waited: float) -> None:
        reply = outcome.reply
        metrics.count_decision(
            reply.classifier,
            reply.rule,
            reply.action,
            reply.coherence,
            self.slots.labels(outcome.case.segments).items(),
            unbiased=outcome.judgement.opened_fully,
        )
        metrics.time_decision(reply.classifier, seconds, waited)
        if not reply.stored:
            metrics.series(metrics.NOT_STORED, reply.classifier).inc()
        for inquiry in outcome.case.inquiries.values():
            if inquiry.optional_failure:
                metrics.series(metrics.COHERENCE_FAILURES, reply.classifier).inc()
        for step in reply.steps or ():
            metrics.series(metrics.STEPS, reply.classifier, step.name, step.outcome).inc()


def _log(outcome: Outcome, terms: CallContext, seconds: float, waited: float) -> None:
    reply = outcome.reply
    tracing.describe_decision(terms.span, reply.id, reply.classifier, reply.rule, reply.label)
    logs.decision(
        id=reply.id,
        classifier=reply.classifier,
        rule=reply.rule,
        label=reply.label,
        path=reply.path,
        probability=reply.probability,
        action=reply.action,
        segments=outcome.case.segments,
        coherence=reply.coherence,
        steps=reply.steps,
        model=reply.model,
        usage=reply.usage,
        warnings=reply.warnings,
        stored=reply.stored,
        duration_ms=round(seconds * 1000, 2),
        upstream_ms=round(waited * 1000, 2),
        trace_id=tracing.trace_id(terms.span),
    )
