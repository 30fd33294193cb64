"""Which live decisions go to the review queue."""

import random
from collections import Counter
from collections.abc import Callable, Mapping

from policies.inputs import text_key
from service.config.operations import Review
from service.domain.decisions import Lane, QueueReason, ReviewSample
from service.engine.predictor import Prediction
from service.telemetry import metrics

_CANDIDATES = 6


class ReviewSampler:
    """Draws spot checks, and queues unsure decisions while their lane has room."""

    def __init__(
        self, settings: Review, has_bytes: Callable[[str, Lane], bool], *, inputs_stored: bool
    ) -> None:
        """`has_bytes` says whether the store has room for more in a classifier's lane."""
        self._has_bytes = has_bytes
        self._inputs_stored = inputs_stored
        self._settings = settings
        # By classifier and lane: the store's last count, and what we have added since.
        self._backlog = Counter[tuple[str, str]]()

    def set_backlog(self, sizes: Mapping[tuple[str, str], int]) -> None:
        self._backlog = Counter(sizes)

    def waiting(self, classifier: str | None) -> int:
        """Roughly how many items are queued, for one classifier or for all."""
        return sum(size for (name, _), size in self._backlog.items() if classifier in (None, name))

    def sample(self, prediction: Prediction) -> ReviewSample | None:
        """Spot checks come from all decisions alike, whatever their action."""
        name, rate = prediction.predictor.name, self._settings.spot_checks
        if not self._settings.capacity:
            return None
        reason: QueueReason
        if random.random() < rate and self._admits(name, "spot_check"):
            reason = "spot_check"
        elif not prediction.accepted and self._admits(name, "unsure"):
            reason = "uncertified" if prediction.uncertified else "unsure"
        else:
            return None
        certain = not prediction.accepted and self._has_room(name, "unsure")
        candidates = prediction.predictor.candidates(prediction, _CANDIDATES)
        sample = ReviewSample(reason, 1.0 if certain else rate, list(map(str, candidates)))
        if reason == "uncertified":
            sample.partition = prediction.context.policies[name].partition
        if not self._inputs_stored:
            sample.text_key = text_key(prediction.context.model_input.text)
        self._backlog[name, sample.lane] += 1
        return sample

    def warnings(self, prediction: Prediction, sample: ReviewSample | None) -> list[str]:
        turned_away = self._settings.capacity and not (prediction.accepted or sample)
        return ["the review queue is full, so this decision is not in it"] if turned_away else []

    def _has_room(self, classifier: str, lane: Lane) -> bool:
        return self._backlog[classifier, lane] < self._settings.capacity and self._has_bytes(
            classifier, lane
        )

    def _admits(self, classifier: str, lane: Lane) -> bool:
        if not (room := self._has_room(classifier, lane)):
            metrics.series(metrics.TURNED_AWAY, classifier, lane).inc()
        return room
