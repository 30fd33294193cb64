"""The scheduled report, on the decisions since the last one."""

from service.jobs.shift import Shift
from service.studies.traffic import shelve, traffic_report


async def run(shift: Shift) -> None:
    filed = await traffic_report(shift.runtime, shift.store, shift.target, shift.job.since or 0)
    await shelve(shift.store, filed, shift.runtime.config.reports.keep, shift.job.id)
