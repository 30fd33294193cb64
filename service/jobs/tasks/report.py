"""The scheduled report, on the decisions since the last one."""

from service.jobs.context import JobContext
from service.offline.traffic import traffic_report
from service.store.reports import save_report


async def run(job_context: JobContext) -> None:
    job = job_context.job
    # The next period starts when this job was created, so no decision is in two of them.
    since, until = job.since or 0, job.created.timestamp()
    report, page = await traffic_report(
        job_context.runtime.snapshot, job_context.store, job_context.predictor, since, until
    )
    await save_report(
        job_context.store, report, page, job_context.runtime.config.reports.keep, job.id
    )
