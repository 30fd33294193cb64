"""The scheduled report, on the decisions since the last one."""

from service.jobs.context import JobContext
from service.offline.traffic import traffic_report
from service.store.reports import save_report


async def run(context: JobContext) -> None:
    job = context.job
    # The next period starts when this job was created, so no decision is in two of them.
    since, until = job.since or 0, job.created.timestamp()
    report, page = await traffic_report(
        context.runtime.snapshot, context.store, context.predictor, since, until
    )
    await save_report(context.store, report, page, context.config.reports.keep, job.id)
