"""Putting a live decision in the store, and in the review queue if it is drawn."""

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from service.decisions.retention.keeper import RetentionKeeper
from service.domain.decisions import Decision
from service.domain.review import QueueItem
from service.domain.summaries import hour_of
from service.engine.predictor import Prediction
from service.review.first_copies import FirstCopies
from service.review.sampler import ReviewSampler, share_of
from service.store import index, layout
from service.store.base import Entry
from service.store.resilient import ResilientStore
from service.telemetry import metrics


class Recorder:
    """Stores decisions, each in the pool that says how long it stays."""

    def __init__(
        self, resilient_store: ResilientStore, sampler: ReviewSampler, retention: RetentionKeeper
    ) -> None:
        self._resilient_store = resilient_store
        self._sampler = sampler
        self._retention = retention
        self._first_copies = FirstCopies(resilient_store)
        self._hour = 0
        # How many decisions have joined each segment's sample in this hour, keyed by classifier,
        # dimension and value.
        self._sampled = Counter[tuple[str, str, str]]()

    async def store(
        self, decision: Decision, prediction: Prediction, segments: Mapping[str, str]
    ) -> tuple[bool, list[str]]:
        """Store a decision, and return whether it is certainly stored, and any warnings.

        `segments` are the decision's segments, with values beyond the cardinality limit replaced by
        `other`.
        """
        if not self._resilient_store.healthy:
            return False, []
        key, first, queued, text = None, None, None, prediction.text_to_review
        if prediction.action == "review":
            key = FirstCopies.key_of(decision, "unsure", text)
            first = await self._first_copies.find(key)
        draw = self._sampler.sample(prediction, segments, first.id if first else None)
        if draw and draw.is_check:
            key = FirstCopies.key_of(decision, "spot_check", text)
            intake = self._sampler.intake_of(decision.classifier)
            if intake.is_short_of_room_for_checks and (first := await self._first_copies.find(key)):
                intake.make_repeat(draw, first.id)
        if draw:
            decision = replace(decision, review=draw)
            queued = self._first_copies.add(key, decision) if key and not draw.repeat_of else None
        elif sample_of := self._sample_with_room(decision, segments):
            decision = replace(decision, sample_of=sample_of)
        try:
            deadline = prediction.context.call_context.deadline
            stored = await self._resilient_store.write(self._changes(decision, segments), deadline)
        finally:
            if queued:
                queued.is_being_stored = False
        if stored and draw and draw.lane != "repeat":
            metrics.series(metrics.ARRIVALS, decision.classifier, draw.lane).inc()
        elif stored and draw and first:
            await self._first_copies.check_on(first)
        return stored, self._sampler.warnings(prediction, draw)

    def _changes(self, decision: Decision, segments: Mapping[str, str]) -> list[Entry]:
        changes = [index.put(decision, labelled=False)]
        if draw := decision.review:
            self._retention.note_queued(decision.classifier, draw.lane, changes[0].size)
        if draw and draw.lane != "repeat":
            queue = layout.queue(decision.classifier, decision.versions, draw.lane)
            changes.append(
                queue.put(
                    decision.id, QueueItem(share=share_of(segments) if draw.is_rationed else "")
                )
            )
        return changes

    def _sample_with_room(self, decision: Decision, segments: Mapping[str, str]) -> str | None:
        """Count the decision in the first sample with room this hour, and return that segment."""
        if segments and (hour := hour_of(decision.time.timestamp())) != self._hour:
            self._hour, self._sampled = hour, Counter()
        for name, value in segments.items():
            if self._sampled[decision.classifier, name, value] < index.SAMPLE_SIZE:
                self._sampled[decision.classifier, name, value] += 1
                return f"{name}:{value}"
        return None
