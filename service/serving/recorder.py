"""Putting a live decision in the store, and in the review queue if it is drawn."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from service.domain.decisions import Decision
from service.domain.review import QueueItem
from service.domain.summaries import hour_of
from service.engine.predictor import Prediction
from service.review.sampler import ReviewSampler
from service.store import index, layout
from service.store.resilient import ResilientStore
from service.store.retention import RetentionKeeper
from service.telemetry import metrics


class Recorder:
    """Stores decisions, each in the pool that says how long it stays."""

    def __init__(
        self, resilient_store: ResilientStore, sampler: ReviewSampler, retention: RetentionKeeper
    ) -> None:
        self._resilient_store = resilient_store
        self._sampler = sampler
        self._retention = retention
        self._hour = 0
        # By classifier, dimension and value: how many have joined that sample in this hour.
        self._sampled = Counter[tuple[str, str, str]]()

    async def store(
        self, decision: Decision, prediction: Prediction, segments: Mapping[str, str]
    ) -> tuple[bool, list[str]]:
        """Whether it is surely stored, and any warnings. `segments` have their values bounded."""
        if not self._resilient_store.healthy:
            return False, []
        review = self._sampler.sample(prediction, segments)
        if review:
            decision = replace(decision, review=review)
        elif sample_of := self._sample_with_room(decision, segments):
            decision = replace(decision, sample_of=sample_of)
        changes = [index.put(decision, labelled=False)]
        if review:
            self._retention.note_queued(decision.classifier, review.lane, changes[0].size)
            queue = layout.queue(decision.classifier, decision.versions, review.lane)
            changes.append(queue.put(decision.id, QueueItem()))
        stored = await self._resilient_store.write(
            changes, prediction.context.call_context.deadline
        )
        if stored and review:
            metrics.series(metrics.ARRIVALS, decision.classifier, review.lane).inc()
        return stored, self._sampler.warnings(prediction, review)

    def _sample_with_room(self, decision: Decision, segments: Mapping[str, str]) -> str | None:
        if segments and (hour := hour_of(decision.time.timestamp())) != self._hour:
            self._hour, self._sampled = hour, Counter()
        for name, value in segments.items():
            if self._sampled[decision.classifier, name, value] < index.SAMPLE_SIZE:
                self._sampled[decision.classifier, name, value] += 1
                return f"{name}:{value}"
        return None
