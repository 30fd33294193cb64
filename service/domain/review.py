"""The review queue, and what its labels establish."""

from msgspec import Struct, field

from audits.observations import Observation
from audits.results import Labels, Quality, Slice
from policies.learned import LearnedPolicy


class QueueItem(Struct):
    """A decision's place in the review queue: who holds it, until when, and who has skipped it."""

    holder: str = ""
    until: float = 0
    skipped_by: list[str] = []


class Refit(Struct):
    """The last time that a policy state was worked out from every label, and what came since."""

    # The next is due at this time, or once `room` labels have come since.
    due: float = 0
    room: int = 0
    labels_since: int = 0
    # The label log is accounted for up to this key, and so are these later revisions.
    logged_until: str = ""
    revisions: list[str] = []


class PolicyState(Struct):
    """What one predictor's labels say: the rules and thresholds to serve, and its accuracy."""

    # For the policy's default, and then for each override.
    learned_policies: list[LearnedPolicy]
    # The versions behind the latest labelled decision.
    models: tuple[str, ...]
    labels: Labels
    quality: Quality
    slices: list[Slice]
    # The last revision of the labels that this takes account of.
    revision: str | None = None
    # The rule or the certificate waits for labelled decisions to be backfilled.
    awaits_backfill: bool = False
    refit: Refit = field(default_factory=Refit)


class AdoptedFile(Struct):
    """The rows of a labelled file, without their text, adopted as evidence."""

    model: str
    observations: list[Observation] = field(name="items")
    variant: str = ""
    adopted: float = 0
    # From each row that repeats an input to the first row that has it.
    repeats: dict[str, str] = {}
