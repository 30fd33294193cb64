"""The scheduled report, on the decisions since the last one."""

from service.jobs.context import JobContext
from service.offline.traffic import shelve, traffic_report


async def run(shift: JobContext) -> None:
    job = shift.job
    # The next period starts when this job was created, so no decision is in two of them.
    since, until = job.since or 0, job.created.timestamp()
    filed = await traffic_report(shift.runtime, shift.store, shift.target, since, until)
    await shelve(shift.store, filed, shift.runtime.config.reports.keep, job.id)
