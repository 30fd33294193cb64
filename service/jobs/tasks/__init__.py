"""What jobs do: a module with a `run` for each task."""

from collections.abc import Awaitable, Callable

from service.domain import jobs
from service.jobs.context import JobContext


def load(task: jobs.Task) -> Callable[[JobContext], Awaitable[jobs.NextRun | None]]:
    """The task's `run`. Imported lazily, so that an idle worker has no SciPy or Matplotlib."""
    match task:
        case jobs.AUDIT:
            from service.jobs.tasks import audit

            return audit.run
        case jobs.BACKFILL:
            from service.jobs.tasks import backfill

            return backfill.run
        case jobs.POLICY_UPDATE:
            from service.jobs.tasks import policy_update

            return policy_update.run
        case jobs.REPORT:
            from service.jobs.tasks import report

            return report.run
        case jobs.SHADOW:
            from service.jobs.tasks import shadow

            return shadow.run
        case jobs.TRAINING:
            from service.jobs.tasks import training

            return training.run
