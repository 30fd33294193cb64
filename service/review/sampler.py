"""Which live decisions go to the review queue."""

import random
from collections import Counter

from policies.answers import best, by_node
from policies.inputs import text_key
from service.config.operations import Review
from service.engine.classifier import Classifier
from service.engine.classify import Outcome
from service.store.layout import Lane, Reason, ReviewSample
from service.telemetry import metrics

CANDIDATES = 6


class ReviewSampler:
    def __init__(self, settings: Review, *, inputs_stored: bool) -> None:
        self._inputs_stored = inputs_stored
        self._settings = settings
        # By classifier and lane: the store's last count, and what we have added since.
        self.backlog = Counter[tuple[str, str]]()

    def sample(self, outcome: Outcome) -> ReviewSample | None:
        """Spot checks come from all decisions alike, whatever their action."""
        name, prediction = outcome.predictor.name, outcome.prediction
        if not self._settings.capacity:
            return None
        rate = self._settings.spot_checks
        spot_check = random.random() < rate and self._admits(name, "spot_check")
        if prediction.accepted and not spot_check:
            return None
        reason: Reason = "uncertified" if prediction.uncertified else "unsure"
        if spot_check:
            reason = "spot_check"
        elif not self._admits(name, "unsure"):
            prediction.warnings.append("the review queue is full, so this decision is not in it")
            return None
        certain = not prediction.accepted and self._has_room(name, "unsure")
        sample = ReviewSample(reason, 1.0 if certain else rate, _candidates(outcome))
        if not self._inputs_stored:
            sample.text_key = text_key(outcome.context.model_input.text)
        self.backlog[name, sample.lane] += 1
        return sample

    def _has_room(self, classifier: str, lane: Lane) -> bool:
        return self.backlog[classifier, lane] < self._settings.capacity

    def _admits(self, classifier: str, lane: Lane) -> bool:
        if not (room := self._has_room(classifier, lane)):
            metrics.series(metrics.TURNED_AWAY, classifier, lane).inc()
        return room


def _candidates(outcome: Outcome) -> list[str]:
    """A lazy search sees one branch, so the flat answer lends the others where it was asked."""
    predictor, prediction = outcome.predictor, outcome.prediction
    if not prediction.result:
        return ["pass", "fail"]
    masses = dict(prediction.masses)
    if isinstance(predictor, Classifier):
        flat = predictor.questionnaire.flat
        if answer := outcome.context.session_for(predictor).raw.get(flat.id):
            masses = {
                leaf: max(p, masses.get(leaf, 0)) for leaf, p in by_node(flat, answer).items()
            }
    ranked = dict.fromkeys([prediction.leaf, *best(masses, CANDIDATES)])
    return [str(leaf) for leaf in ranked][:CANDIDATES]
