"""Everything that is stored. A change here that old documents don't fit needs a new FORMAT."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from audits.flips import Audit, Stability
from audits.observations import Item, Reading
from audits.results import Labels, Quality, Report, Slice
from audits.trials import Trial
from policies.coherence import Coherence
from policies.learned import Standing
from policies.pipelines import Step, Verdict
from policies.taxonomy import Outline
from service.store.documents import Shelf

Action = Literal["accept", "review"]
Reason = Literal["spot_check", "unsure", "uncertified"]
Lane = Literal["spot_check", "unsure"]
Task = Literal["audit", "completion", "learning", "report"]


class Usage(Struct):
    questions: int = 0
    calls: int = 0
    input_tokens: int | None = None


class Transcript(Struct, omit_defaults=True):
    """The raw answers for one classifier, or for the gates of one backend."""

    model: str
    # The taxonomy whose question ids these are.
    taxonomy: str | None
    answers: dict[str, Sequence[float]]
    cut: bool = False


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


class Draw(Struct):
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


class Record(Struct):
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
    steps: list[Step] | None
    model: str
    usage: Usage
    versions: Versions
    transcripts: dict[str, Transcript]
    review: Draw | None = None
    feedback: Feedback | None = None
    # Earlier labels, oldest first.
    corrected: list[Feedback] = []
    # Every rule's result against the present label, once a job has completed the questions.
    reading: Reading | None = None
    # When a job last did that.
    completed: float = 0

    @property
    def models(self) -> dict[str, str]:
        return {source: transcript.model for source, transcript in self.transcripts.items()}


class Ticket(Struct):
    holder: str = ""
    until: float = 0
    skipped_by: list[str] = []


class Member(Struct):
    """A serving process's heartbeat."""

    seen: float
    # Backends for which live requests are having to wait.
    strained: list[str]
    # By backend: when it last answered, and with which model version.
    models: dict[str, tuple[float, str]]


class Sampled(Struct):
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
    sample: list[Sampled] | None = None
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


class Appointment(Struct):
    last: float
    job: str | None = None
    # The mark of NEWS that the last job has dealt with.
    mark: str | None = None
    # When to run again although the mark is the same.
    retry_at: float | None = None


class Audited(Struct):
    edition: str
    # None where the backend failed.
    trial: Trial | None
    error: str | None = None


class Completed(Struct):
    edition: str
    # By transcript.
    models: dict[str, str]
    item: Item


class AuditFindings(Struct):
    stability: Stability
    succeeded: dict[Audit, float]


class Histogram(Struct):
    # Not cumulative: a count for each bucket of `metrics.SHARES`.
    counts: list[int]
    total: float


class Learned(Struct):
    """What the labels say."""

    # For the policy's default, and then for each override.
    standings: list[Standing]
    # The version behind the latest labelled decision.
    model: str
    labels: Labels
    quality: Quality
    slices: list[Slice]
    # The mark of NEWS that this takes account of.
    mark: str | None = None


class Seed(Struct):
    """The rows of a labelled file, without their text, adopted as evidence."""

    model: str
    items: list[Item]
    variant: str = ""
    adopted: float = 0
    # From each row that repeats an input to the first row that has it.
    repeats: dict[str, str] = {}


class Filed(Struct):
    report: Report
    charts: dict[str, str]


# By decision id. A decision that is queued or labelled is in KEPT too, where retention leaves it.
DECISIONS = Shelf("decisions", Record)
KEPT = Shelf("kept", Record)
# Under "<classifier>/<setup>/<lane>", by decision id.
QUEUE = Shelf("queue", Ticket)

# By version, so that a record outlives a change of its taxonomy.
TAXONOMIES = Shelf("taxonomies", Outline)
# By dimension: the values that have a metric series of their own.
SLOTS = Shelf("slots", list[str])
MEMBERS = Shelf("members", Member)

# By job id. A job has a lease until it ends.
JOBS = Shelf("jobs", Job)
LEASES = Shelf("leases", Lease)
# By "<task>/<classifier>", and for learning "/<edition>/<variant>" too.
SCHEDULE = Shelf("schedule", Appointment)
# Under the classifier, by "<job id>/<place in its sample>".
TRIALS = Shelf("trials", Audited)
COMPLETIONS = Shelf("completions", Completed)
# Under the classifier, by report id.
REPORTS = Shelf("reports", Filed)

# By classifier: a mark that changes whenever its labels do.
NEWS = Shelf("news", str)
# By classifier, and then by scope.
JSD = Shelf("jsd", dict[str, Histogram])
# By "<classifier>/<setup>".
SEEDS = Shelf("seeds", Seed)
# By the same: the variant that records and seeds which name none are taken to have. It is the
# first that a worker ran with.
FIRST_VARIANTS = Shelf("first-variants", str)
# By "<classifier>/<edition>".
AUDIT_FINDINGS = Shelf("audit-findings", AuditFindings)
# By "<classifier>/<edition>/<variant>".
LEARNED = Shelf("learned", Learned)

LANES: tuple[Lane, ...] = ("spot_check", "unsure")
# A member that has been silent for longer is taken to have stopped.
MEMBER_SECONDS = 5


def queue(classifier: str, versions: Versions, lane: Lane) -> Shelf[Ticket]:
    return QUEUE.under(f"{classifier}/{versions.setup}/{lane}")
