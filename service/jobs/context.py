"""What every task works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from service.domain.findings import SampledInput
from service.domain.jobs import Job
from service.engine.predictor import Predictor
from service.engine.runtime import Runtime
from service.errors import BranchwiseError
from service.jobs.job_store import JobLease
from service.offline.background import BackgroundContext
from service.store.base import Entry, Store
from service.store.documents import Transaction
from service.store.layout import JOBS

# Audits pool this much of the past, and draw their inputs from it.
POOL_SECONDS = 7 * 86400


class NothingToDo(BranchwiseError):
    pass


@dataclass(slots=True)
class JobContext:
    runtime: Runtime
    predictor: Predictor
    hold: JobLease
    call_context: BackgroundContext

    @property
    def store(self) -> Store:
        return self.hold.store

    @property
    def job(self) -> Job:
        return self.hold.job

    async def commit(
        self, *changes: Entry, also: Callable[[Transaction], Awaitable[None]] | None = None
    ) -> None:
        self.hold.lease.questions = self.call_context.questions
        await self.hold.commit(*changes, also=also)

    async def sample(
        self, draw: Callable[[], Awaitable[list[SampledInput]]]
    ) -> dict[str, SampledInput]:
        """The job's sample, drawn once, by the key that each one's result goes under."""
        job, edition = self.job, self.predictor.versions.edition
        if job.sample is None or job.edition != edition:
            job.sample, job.edition = await draw(), edition
            await self.commit(JOBS.put(job.id, job))
        return {f"{job.id}/{edition}/{place:05}": one for place, one in enumerate(job.sample)}
