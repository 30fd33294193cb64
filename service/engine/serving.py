"""A live decision: made, then logged and counted."""

import time

from service.backends.gateway import Terms
from service.engine.deciding import decide
from service.engine.messages import Classification, ClassifyRequest
from service.engine.runtime import Runtime
from service.engine.segments import Segments
from service.telemetry import logs, metrics, tracing


class Desk:
    """Where live requests are served. Nothing else counts as a decision."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._segments = Segments(runtime.config)

    async def classify(self, request: ClassifyRequest, terms: Terms) -> Classification:
        started = time.perf_counter()
        outcome = await decide(self.runtime, self._segments, request, terms)
        reply, waited = outcome.reply, outcome.inquiry.waited
        seconds = time.perf_counter() - started
        metrics.count_decision(
            reply.classifier,
            reply.rule,
            reply.action,
            reply.coherence,
            self._segments.labels(outcome.segments),
            unbiased=outcome.plan.opens_everything,
        )
        metrics.time_decision(reply.classifier, seconds, waited)
        if outcome.inquiry.optional_failure:
            metrics.COHERENCE_FAILURES.labels(reply.classifier).inc()
        tracing.describe_decision(terms.span, reply.id, reply.classifier, reply.rule, reply.label)
        logs.decision(
            id=reply.id,
            classifier=reply.classifier,
            rule=reply.rule,
            label=reply.label,
            path=reply.path,
            probability=reply.probability,
            action=reply.action,
            segments=outcome.segments,
            coherence=reply.coherence,
            model=reply.model,
            usage=reply.usage,
            warnings=reply.warnings,
            stored=reply.stored,
            duration_ms=round(seconds * 1000, 2),
            upstream_ms=round(waited * 1000, 2),
            trace_id=tracing.trace_id(terms.span),
        )
        return reply
