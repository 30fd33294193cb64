"""A labelled item: one input, how it came to be labelled, and what one variant says about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec
from msgspec import Struct, structs

from audits.observations import RuleScores
from policies.pipelines import Verdict

# A segment check is a spot check among one segment's decisions alone.
QueueReason = Literal["spot_check", "segment_check", "unsure", "uncertified"]
# Reviewers empty the first lane before the second. A repeat is never handed out, but waits for the
# label of its first copy.
Lane = Literal["spot_check", "unsure", "repeat"]


class Draw(Struct):
    """Why a decision went to the review queue, and with what chance."""

    reason: QueueReason
    chance: float
    # The labels that a reviewer is offered first.
    candidates: list[str]
    # When its turn came: the queue reached it, or nearly all items around it were answered.
    turn: float | None = msgspec.field(default=None, name="admitted")
    # Whether its turn came because nearly all items around it were answered.
    in_run: bool = False
    # A hash of the input, where the input may not be stored, so that repeats can be recognised.
    text_key: str | None = None
    # The dimensions for whose segment it was drawn.
    within: tuple[str, ...] = ()
    # If only some of the traffic was uncertified: how the policy divided it among certificates.
    partition: str = ""
    # Whether the queue was so full that it may have been turning other decisions away.
    is_rationed: bool = False
    # The id of the waiting decision whose input it repeats.
    repeat_of: str | None = None
    # Whether the queue handed it out ahead of its turn, because its label would teach most.
    is_chosen: bool = False

    @property
    def is_check(self) -> bool:
        return self.reason in ("spot_check", "segment_check")

    @property
    def is_random(self) -> bool:
        """Whether it was queued whatever the model made of it, so that it can test the model."""
        return self.reason != "unsure"

    @property
    def is_uniform(self) -> bool:
        """Whether it was drawn from all decisions alike."""
        is_whole = self.reason == "uncertified" and not (self.is_rationed or self.partition)
        return is_whole or self.reason == "spot_check"

    @property
    def lane(self) -> Lane:
        return "repeat" if self.repeat_of else "spot_check" if self.is_check else "unsure"


@dataclass(frozen=True, slots=True)
class Reference:
    """The answer that a prediction is measured against."""

    # The label in the variant's taxonomy. None for an orphan, which an edit has left without a
    # place.
    label: str | None
    gates: Mapping[str, Verdict] = field(default_factory=dict)
    # Whether the queue handed the item out, so that the answer is a reviewer's and not a caller's.
    was_asked_for: bool = True
    # Whether a second reviewer gave the same label. None if there was no second reviewer.
    is_confirmed: bool | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """What the variant made of the input, with one set of model versions."""

    models: tuple[str, ...]
    scores: RuleScores
    truncated: bool = False
    # Whether this reading is the served decision itself, and was not made by a job.
    is_served: bool = False
    # Whether a job made this reading and scored it against the present label.
    is_scored: bool = False
    # How many times in a row the backend has failed on the input.
    failures: int = 0
    made: float = 0

    def is_by(self, models: Sequence[str]) -> bool:
        """Return whether these model versions made the reading.

        Empty `models` means that the versions are unknown, and matches any reading. A subset
        matches too, since a chain's decision need not have reached every backend.
        """
        return not models or self.models == models or set(self.models) <= set(models)


@dataclass(slots=True)
class LabelledItem:
    """An input that has a label or was drawn for one, as one variant sees it. It holds no text."""

    id: str
    # Identifies the input: repeats of one input have the same key.
    key: str
    time: float
    segments: Mapping[str, str] = field(default_factory=dict)
    # None where nobody asked for a label.
    draw: Draw | None = None
    # None until somebody has answered.
    reference: Reference | None = None
    # The newest reading comes first, and the served reading last.
    readings: list[Reading] = field(default_factory=list)
    # The decision as it was served, by whichever variant.
    was_accepted: bool = False
    was_certified: bool = False
    was_right: bool = False
    served_probability: float = 0
    # Names the variant and the model versions that served it.
    served_by: str = ""
    # Further slices to report on, such as the input's length.
    slices: Mapping[str, str] = field(default_factory=dict)
    # Whether the input is stored, so that the variant can be asked about it.
    has_input: bool = True
    # Whether the item aged out of the queue unanswered.
    is_expired: bool = False
    # Whether the variant was given the input as an example, and whether it has seen the input in
    # any way.
    is_example: bool = False
    is_seen: bool = False
    # "file" is a row of an adopted file. "borrowed" is a decision of another classifier, such as a
    # chain.
    source: Literal["traffic", "file", "borrowed"] = "traffic"
    # A later label that only trains: a disputed label's correction, or a whole group's label.
    correction: str | None = None
    # When the decision was erased, leaving only its outcome. It is 0 for a stored decision.
    erased_at: float = 0

    @property
    def is_erased(self) -> bool:
        return self.erased_at > 0

    @property
    def taught(self) -> str | None:
        """The label for a model to learn, or None if there is none."""
        return self.gold if self.correction is None else self.correction

    @property
    def gold(self) -> str | None:
        """Its true label, or None if that is not known."""
        return self.reference.label if self.reference else None

    @property
    def is_orphan(self) -> bool:
        return self.reference is not None and self.reference.label is None

    @property
    def has_had_turn(self) -> bool:
        return self.draw is not None and self.draw.turn is not None

    @property
    def is_spot_check(self) -> bool:
        return self.draw is not None and self.draw.reason == "spot_check"

    def was_served_by(self, models: Sequence[str]) -> bool:
        return (
            bool(self.readings) and self.readings[-1].is_served and self.readings[-1].is_by(models)
        )

    def reading(self, models: Sequence[str]) -> Reading | None:
        """Return the newest reading by these versions, or None if they have made no reading.

        Any picks or steps that only the served reading has are merged into the result.
        """
        matching = [reading for reading in self.readings if reading.is_by(models)]
        if len(matching) < 2 or not matching[-1].is_served:
            return matching[0] if matching else None
        asked, served = matching[0].scores, matching[-1].scores
        picks, steps = served.picks | asked.picks, asked.steps or served.steps
        scores = structs.replace(
            asked, picks=picks, steps=steps, student=served.student, pool=asked.pool or served.pool
        )
        return replace(matching[0], scores=scores)
