"""Everything that is stored. A change here that old documents don't fit needs a new FORMAT."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from audits.flips import Audit, Stability
from audits.observations import Observation, RuleScores
from audits.results import Labels, Quality, Report, Slice
from audits.trials import Trial
from policies.coherence import Coherence
from policies.learned import LearnedPolicy
from policies.pipelines import StepResult, Verdict
from policies.taxonomy import NodeSpec
from service.store.documents import Collection

Action = Literal["accept", "review"]
Reason = Literal["spot_check", "unsure", "uncertified"]
Lane = Literal["spot_check", "unsure"]
Task = Literal["audit", "completion", "learning", "report"]


class Usage(Struct):
    questions: int = 0
    calls: int = 0
    input_tokens: int | None = None


class RawAnswers(Struct, omit_defaults=True):
    """The raw answers for one classifier, or for the gates of one backend."""

    model: str
    # The taxonomy whose question ids these are.
    taxonomy: str | None
    answers: dict[str, Sequence[float]]
    truncated: bool = field(default=False, name="cut")


class Versions(Struct, frozen=True):
    taxonomy: str
    wording: str
    policy: str
    # Of all that shapes the answers, apart from the model's own version.
    setup: str
    # Of the setup, and of all in the policy that can change a label or a certificate.
    edition: str
    # Of the setup, the backend's address and limits, and the search's size. Labels count only for
    # the variant that decided. Empty where that was not recorded: see FIRST_VARIANTS.
    variant: str = ""


class ReviewSample(Struct):
    """Why a decision went to the review queue."""

    reason: Reason
    chance: float
    candidates: list[str]
    # When it became evidence: its turn in the queue came, or nearly all around it were answered.
    admitted: float | None = None
    # It was the second of those.
    in_run: bool = False
    # Stands in for the input, where that may not be stored, so that repeats can be told.
    text_key: str | None = None

    @property
    def lane(self) -> Lane:
        return "spot_check" if self.reason == "spot_check" else "unsure"


class Feedback(Struct):
    # None is "none of these".
    label: str | None
    path: tuple[str, ...] | None
    by: str
    time: datetime
    gates: dict[str, Verdict] = {}


class Decision(Struct):
    """The only document that holds an input."""

    id: str
    time: datetime
    classifier: str
    input: str | dict[str, Any] | list[Any] | None
    characters: int
    segments: dict[str, str]
    label: str
    path: tuple[str, ...]
    probability: float | None
    rule: str
    action: Action
    exact: bool | None
    coherence: Coherence | None
    steps: list[StepResult] | None
    model: str
    usage: Usage
    versions: Versions
    raw_answers: dict[str, RawAnswers] = field(name="transcripts")
    review: ReviewSample | None = None
    feedback: Feedback | None = None
    # Earlier labels, oldest first.
    corrected: list[Feedback] = []
    # Every rule's result against the present label, once a job has completed the questions.
    rule_scores: RuleScores | None = field(default=None, name="reading")
    # When a job last did that.
    completed: float = 0

    @property
    def models(self) -> dict[str, str]:
        return {source: raw.model for source, raw in self.raw_answers.items()}


class QueueItem(Struct):
    holder: str = ""
    until: float = 0
    skipped_by: list[str] = []


class Heartbeat(Struct):
    """A serving process's heartbeat."""

    seen: float
    # Backends for which live requests are having to wait.
    saturated: list[str] = field(name="strained")
    # By backend: when it last answered, and with which model version.
    models: dict[str, tuple[float, str]]


class SampledInput(Struct):
    # A decision's id, or a line of the probe file.
    ref: str
    segments: dict[str, str]
    weight: float


class Job(Struct):
    id: str
    task: Task
    classifier: str
    created: datetime
    audits: list[Audit] = []
    # When the same task last ran on its schedule. None for a job that was asked for.
    since: float | None = None
    status: Literal["pending", "running", "done", "failed"] = "pending"
    # The edition under which `sample` was drawn, and is being asked.
    edition: str | None = None
    sample: list[SampledInput] | None = None
    questions: int = 0
    finished: datetime | None = None
    result: Stability | None = None
    error: str | None = None


class Lease(Struct):
    classifier: str
    # Set where only a worker with this edition of the classifier may take the job.
    edition: str | None = None
    owner: str = ""
    until: float = 0
    questions: int = 0


class ScheduleState(Struct):
    last: float
    job: str | None = None
    # The mark of NEWS that the last job has dealt with.
    revision: str | None = field(default=None, name="mark")
    # When to run again although the mark is the same.
    retry_at: float | None = None


class TrialResult(Struct):
    edition: str
    # None where the backend failed.
    trial: Trial | None
    error: str | None = None


class BackfillResult(Struct):
    edition: str
    # By transcript.
    models: dict[str, str]
    observation: Observation = field(name="item")


class AuditFindings(Struct):
    stability: Stability
    succeeded: dict[Audit, float]


class Histogram(Struct):
    # Not cumulative: a count for each bucket of `metrics.SHARES`.
    counts: list[int]
    total: float


class PolicyState(Struct):
    """What the labels say."""

    # For the policy's default, and then for each override.
    learned_policies: list[LearnedPolicy] = field(name="standings")
    # The version behind the latest labelled decision.
    model: str
    labels: Labels
    quality: Quality
    slices: list[Slice]
    # The mark of NEWS that this takes account of.
    revision: str | None = None


class AdoptedFile(Struct):
    """The rows of a labelled file, without their text, adopted as evidence."""

    model: str
    observations: list[Observation] = field(name="items")
    variant: str = ""
    adopted: float = 0
    # From each row that repeats an input to the first row that has it.
    repeats: dict[str, str] = {}


class StoredReport(Struct):
    report: Report
    charts: dict[str, str]


# By decision id. A decision that is queued or labelled is in KEPT too, where retention leaves it.
DECISIONS = Collection("decisions", Decision)
RETAINED = Collection("kept", Decision)
# Under "<classifier>/<setup>/<lane>", by decision id.
QUEUE = Collection("queue", QueueItem)

# By version, so that a record outlives a change of its taxonomy.
TAXONOMIES = Collection("taxonomies", NodeSpec)
# By dimension: the values that have a metric series of their own.
SEGMENT_VALUES = Collection("slots", list[str])
HEARTBEATS = Collection("members", Heartbeat)

# By job id. A job has a lease until it ends.
JOBS = Collection("jobs", Job)
LEASES = Collection("leases", Lease)
# By "<task>/<classifier>", and for learning "/<edition>/<variant>" too.
SCHEDULE = Collection("schedule", ScheduleState)
# Under the classifier, by "<job id>/<place in its sample>".
TRIALS = Collection("trials", TrialResult)
BACKFILLS = Collection("completions", BackfillResult)
# Under the classifier, by report id.
REPORTS = Collection("reports", StoredReport)

# By classifier: a mark that changes whenever its labels do.
LABEL_REVISIONS = Collection("news", str)
# By classifier, and then by scope.
JSD = Collection("jsd", dict[str, Histogram])
# By "<classifier>/<setup>".
ADOPTED_FILES = Collection("seeds", AdoptedFile)
# By the same: the variant that records and seeds which name none are taken to have. It is the
# first that a worker ran with.
FIRST_VARIANTS = Collection("first-variants", str)
# By "<classifier>/<edition>".
AUDIT_FINDINGS = Collection("audit-findings", AuditFindings)
# By "<classifier>/<edition>/<variant>".
POLICY_STATES = Collection("learned", PolicyState)

LANES: tuple[Lane, ...] = ("spot_check", "unsure")
# A member that has been silent for longer is taken to have stopped.
HEARTBEAT_SECONDS = 5


def queue(classifier: str, versions: Versions, lane: Lane) -> Collection[QueueItem]:
    return QUEUE.under(f"{classifier}/{versions.setup}/{lane}")
