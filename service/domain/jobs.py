"""Background jobs."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from audits.flips import Audit, Stability
from service.domain.findings import SampledInput

Task = Literal["audit", "completion", "learning", "report"]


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
