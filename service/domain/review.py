"""The review queue, and what its labels establish."""

from msgspec import Struct, field

from audits.observations import Observation
from audits.results import Labels, Quality, Slice
from policies.learned import LearnedPolicy
from policies.models import name_models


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


class ReplayProgress(Struct):
    """How far one variant and model version has got through the labels that others gathered."""

    done: int = 0
    total: int = 0
    # It has got through once. Until then, nothing is certified.
    finished: bool = False
    # Asked in the day that began at `since`, in seconds since 1970.
    questions: int = 0
    since: float = 0
    # By cause: the labels that are not replayed.
    left_out: dict[str, int] = {}
    # Why it is not moving, if it isn't.
    held_up_by: str | None = None


class ReplayState(Struct):
    """A replay's progress, and which labels it takes."""

    progress: ReplayProgress = field(default_factory=ReplayProgress)
    # The lowest rank that the budget reaches. It is fixed, so that a test always has one sample.
    cutoff: str = ""
    # The budget that `cutoff` was set for.
    budget: int = -1


class CheckPlan(Struct):
    """The spot checks that are wanted beyond the usual rate."""

    # When it was made. Serving processes count their draws from then.
    made: float = 0
    # From all decisions alike: after a change, or at a sign of drift.
    uniform: int = 0
    # From suspect segments, by dimension and value.
    by_segment: dict[str, dict[str, int]] = {}


class DailyCount(Struct):
    """How many extra spot checks a fleet has drawn on one day."""

    # In days since 1970.
    day: int
    count: int


class PolicyState(Struct):
    """What one predictor's labels say: the rules and thresholds to serve, and its accuracy."""

    # For the policy's default, and then for each override.
    learned_policies: list[LearnedPolicy]
    # The model versions that the figures are of.
    models: tuple[str, ...]
    labels: Labels
    quality: Quality
    slices: list[Slice]
    # The last revision of the labels that this takes account of.
    revision: str | None = None
    # Labelled inputs have yet to be asked about.
    awaits_predictions: bool = False
    # By model version, the latest last.
    replays: dict[str, ReplayState] = {}
    checks: CheckPlan = field(default_factory=CheckPlan)

    @property
    def replay(self) -> ReplayProgress | None:
        """That of its own model versions."""
        state = self.replays.get(name_models(self.models))
        return state.progress if state else None

    refit: Refit = field(default_factory=Refit)


class AdoptedFile(Struct):
    """The rows of a labelled file, without their text, adopted as evidence."""

    model: str
    observations: list[Observation] = field(name="items")
    variant: str = ""
    adopted: float = 0
    # From each row that repeats an input to the first row that has it.
    repeats: dict[str, str] = {}
