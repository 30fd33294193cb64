"""Labels and predictions, which are stored apart from the decisions that they are about."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from audits.evidence.items import Draw
from audits.observations import RuleScores
from policies.pipelines import Verdict
from service.domain.decisions import Decision, RawAnswers
from service.domain.versions import Versions


class Feedback(Struct):
    """What one person said is true of an input, and when."""

    # The label and the path are None if the reviewer chose "none of these".
    label: str | None
    path: tuple[str, ...] | None
    by: str
    time: datetime
    gates: dict[str, Verdict] = {}
    # The version of the taxonomy that `path` is in. Empty if that is the decision's taxonomy.
    taxonomy: str = ""
    # It was given because a model pointed at the item, so it can't measure that model.
    only_trains: bool = False


class Label(Struct):
    """The truth about an input. It belongs to no config, and lasts until the input is erased."""

    # The current label, or None if it has been undone.
    feedback: Feedback | None
    # The chance that the input had of being reviewed. None for a volunteered label.
    chance: float | None
    # Earlier labels, oldest first.
    corrected: list[Feedback] = []
    # What a second reviewer said without seeing the label, and whether the two agreed.
    second_opinion: Feedback | None = None
    is_confirmed: bool | None = None


class ErasedDraw(Struct):
    """What stays of a random draw that was erased, for certificates and reports to count.

    It has no input, label or reference, and no segment's name.
    """

    versions: Versions
    models: tuple[str, ...]
    draw: Draw
    probability: float
    was_accepted: bool
    # It is None if nobody had answered.
    was_right: bool | None
    # By dimension: the hash of its segment, which is also the key of that segment's erasure.
    segment_marks: dict[str, str] = {}
    was_certified: bool = False
    # When it was erased, in seconds since 1970.
    erased_at: float = 0


class StoredPrediction(Struct, omit_defaults=True):
    """What one variant predicts for a labelled input. It can be recomputed if it is lost."""

    variant: str
    models: tuple[str, ...]
    scores: RuleScores
    # The time of the feedback that `scores` were worked out against.
    scored_against: datetime | None = None
    truncated: bool = False
    # The answers that the decision itself lacks. They are stored only for the variant that made the
    # decision.
    raw_answers: dict[str, RawAnswers] = {}
    # When the prediction was made, in seconds since 1970.
    made: float = 0
    # Whether the backend failed on this input while it answered others, and how many times in a row
    # it has failed.
    failed: bool = False
    failures: int = 1

    def added_to(self, earlier: "StoredPrediction") -> "StoredPrediction":
        """Return this prediction merged with an earlier prediction of the same variant.

        Classifiers that differ only in their rule share a variant, and each scores only the rule
        that it uses, so the earlier scores of other rules are kept.
        """
        picks = earlier.scores.picks
        if earlier.scored_against != self.scored_against:
            picks = {rule: replace(pick, brier=None) for rule, pick in picks.items()}
        has_answer = self.scores.picks or self.scores.steps or self.scores.student
        scores = self.scores if has_answer else earlier.scores
        return replace(
            self,
            scores=replace(scores, picks=picks | self.scores.picks),
            raw_answers=self.raw_answers or earlier.raw_answers,
            failures=earlier.failures + 1 if self.failed and earlier.failed else 1,
        )


@dataclass(slots=True)
class Record:
    """A decision, with whatever has been stored about it since."""

    decision: Decision
    label: Label | None = None
    # The newest prediction comes first.
    predictions: Sequence[StoredPrediction] = ()

    @property
    def id(self) -> str:
        return self.decision.id

    @property
    def review(self) -> Draw | None:
        return self.decision.review

    @property
    def feedback(self) -> Feedback | None:
        return self.label.feedback if self.label else None

    @property
    def testimony(self) -> Feedback | None:
        """The latest label that counts as evidence, which is not one that only trains."""
        if not (self.label and self.label.feedback):
            return None
        given = (self.label.feedback, *reversed(self.label.corrected))
        return next((feedback for feedback in given if not feedback.only_trains), None)

    def raw_answers(self) -> dict[str, RawAnswers]:
        """Return the answers that were served, merged with any that a job has added since."""
        served = self.decision.raw_answers
        merged = dict(served)
        added_later = next(
            (prediction.raw_answers for prediction in self.predictions if prediction.raw_answers),
            {},
        )
        for key, added in added_later.items():
            answers = {**served[key].answers, **added.answers} if key in served else added.answers
            merged[key] = replace(added, answers=answers)
        return merged

    def shown_answers(self) -> dict[str, RawAnswers]:
        """Return the raw answers to show a person, which are the student's if it answered."""
        note = self.decision.student
        return (
            {self.decision.classifier: note.answers}
            if note and note.answers
            else self.raw_answers()
        )


def answers_beyond(decision: Decision, raw_answers: dict[str, RawAnswers]) -> dict[str, RawAnswers]:
    """Return the answers in `raw_answers` that the decision doesn't already hold."""
    beyond = {}
    for key, raw in raw_answers.items():
        served = decision.raw_answers[key].answers if key in decision.raw_answers else {}
        added = {
            question: raw.answers[question] for question in raw.answers if question not in served
        }
        beyond[key] = replace(raw, answers=added)
    return beyond
