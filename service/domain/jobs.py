"""Background jobs, and what is stored about them."""

from datetime import datetime
from typing import Final, Literal, NamedTuple

from msgspec import Struct, field

from audits.flips import Audit, Stability
from service.domain.findings import SampledInput

# A task is a kind of job. Stores and log lines know each by these strings.
Task = Literal["audit", "completion", "learning", "report", "shadow", "training"]
AUDIT: Final = "audit"
BACKFILL: Final = "completion"
POLICY_UPDATE: Final = "learning"
REPORT: Final = "report"
SHADOW: Final = "shadow"
TRAINING: Final = "training"


class Job(Struct):
    """One task to do for one classifier or pipeline, with its status and result."""

    id: str
    task: Task
    classifier: str
    created: datetime
    audits: list[Audit] = []
    # When the same task last ran on its schedule. None for a job that was asked for.
    since: float | None = None
    # Where the period of a report that was asked for starts.
    start: float | None = None
    status: Literal["pending", "running", "done", "failed"] = "pending"
    # The edition under which `sample` was drawn.
    edition: str | None = None
    sample: list[SampledInput] | None = None
    questions: int = 0
    finished: datetime | None = None
    result: Stability | None = None
    error: str | None = None


class OpenJob(Struct):
    """Stands for a job until it ends. It is small, because every worker polls for these."""

    classifier: str
    # Of a policy update: only a worker whose config gives the same key may run it.
    policy_state_key: str | None = field(default=None, name="edition")
    # Asked so far. A resumed job has the rest of its budget.
    questions: int = 0


class ScheduleState(Struct):
    """When a recurring task last ran, which an in-memory docket forgets at a restart."""

    # When the last job was created. For a policy update, the earliest start of the next.
    last: float
    job: str | None = None
    # The label revision that the last policy update processed.
    revision: str | None = field(default=None, name="mark")
    # The model versions that it was for.
    models: tuple[str, ...] = ()
    # When to update the policy again even if no label has changed.
    retry_at: float | None = None


class NextRun(NamedTuple):
    """When a policy update wants to run again, in Unix time."""

    # New labels wait until then.
    not_before: float
    # When to run even if no label has changed, if at all.
    retry_at: float | None
