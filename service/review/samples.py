"""The labels that may choose a rule or certify a threshold, in the order that they count."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from audits.observations import RuleScores
from policies.models import name_models
from policies.thresholds import Check, chain_check
from service.domain.decisions import QueueReason
from service.domain.labels import StoredPrediction
from service.domain.review import AdoptedFile
from service.engine.policy import ResolvedPolicy
from service.engine.predictor import Predictor
from service.review.evidence import Evidence
from service.review.weighing import mistakes_made_examples

_ANSWERS_TO_PASS_OVER = 50


@dataclass(frozen=True, slots=True)
class Sample:
    """What one model version says about a reviewed input, or about a row of an adopted file."""

    scores: RuleScores
    model: str
    # None if it was skipped or is an orphan. Every label is then wrong.
    gold: str | None
    segments: Mapping[str, str]
    # None for a row of a file.
    reason: QueueReason | None
    # Equal for repeats of one input.
    text: str
    time: float
    skipped: bool = False
    # True if no earlier item is still pending with a reviewer.
    settled: bool = True
    # It can't be asked about, and counts as wrong at the probability that was served.
    assumed_wrong: bool = False
    served_probability: float = 0

    def check(self, predictor: Predictor, policy: ResolvedPolicy) -> Check | None:
        """None where the policy's rule has not been scored on it."""
        if output := predictor.output(self.scores, policy, self.segments, ()):
            steps = [(one.probability or 0, one.label == self.gold) for one in output.contenders]
            return chain_check(steps, self.text, self.time, self.skipped)
        if self.assumed_wrong or self.skipped:
            return Check(self.served_probability, False, self.text, self.time, self.skipped)
        return None

    @property
    def selects_rule(self) -> bool:
        """Where labels both choose a rule and certify its threshold, each does only one."""
        return zlib.crc32(self.text.encode()) % 2 == 0


def is_uniform(one: Evidence, predictor: Predictor) -> bool:
    """Whether it was drawn as any other decision under its certificate might have been."""
    review, policies = one.review, predictor.configured_policies
    if not review or review.reason == "spot_check":
        return review is not None
    if review.reason == "uncertified":
        return review.partition in ("", policies.partition)
    return policies.default.max_error_by in review.within


def sample_of(one: Evidence, prediction: StoredPrediction, model: str) -> Sample:
    decision = one.record.decision
    return Sample(
        prediction.scores,
        model,
        one.gold,
        one.segments,
        one.review.reason if one.review else None,
        one.text,
        decision.time.timestamp(),
        skipped=not one.record.feedback,
        served_probability=decision.probability or 0,
    )


def file_samples(adopted: AdoptedFile | None) -> list[Sample]:
    if not adopted:
        return []
    return [
        Sample(
            row.rule_scores,
            adopted.model,
            row.gold,
            row.slices,
            None,
            adopted.repeats.get(row.ref, row.ref),
            adopted.adopted,
        )
        for row in adopted.observations
        if row.rule_scores
    ]


def reviewed_samples(
    predictor: Predictor, evidence: Sequence[Evidence], models: tuple[str, ...]
) -> Iterator[Sample]:
    """Those of these model versions, in the order that they were admitted, and without those that
    a reviewer may still be on.

    The hard items are those that get skipped, so one that was passed over stays in, with no
    true label. It counts against a certificate until it is answered.
    """
    admitted = [one for one in evidence if one.is_admitted and is_uniform(one, predictor)]
    admitted.sort(key=lambda one: (one.review and one.review.admitted) or 0)
    mistakes = {one.id for one in mistakes_made_examples(admitted, models)}
    answered_later = sum(one.record.feedback is not None for one in admitted)
    settled, replayed, name = True, False, name_models(models)
    for one in admitted:
        if not one.record.feedback and answered_later < _ANSWERS_TO_PASS_OVER:
            settled = False
            continue
        answered_later -= one.record.feedback is not None
        prediction = one.prediction(models)
        replayed |= prediction is not None and not one.was_served_by(models)
        # From before the first that is replayed, one would count without its neighbours.
        wrong = replayed and not prediction and (one.id in mistakes or one.record.decision.expired)
        if not prediction and (wrong or one.is_seen):
            prediction = StoredPrediction("", models, RuleScores())
        if prediction and could_be_accepted(prediction):
            yield replace(sample_of(one, prediction, name), settled=settled, assumed_wrong=wrong)


def could_be_accepted(prediction: StoredPrediction) -> bool:
    """An input that is cut short never is, unless another step of a chain reads it whole."""
    return not prediction.truncated or bool(prediction.scores.steps)
