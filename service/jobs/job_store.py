"""Jobs in the store: asked for, scheduled once, and held by one worker at a time."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from audits.flips import Audit
from service.domain.ids import new_id
from service.domain.jobs import Job, Lease, ScheduleState, Task
from service.errors import BranchwiseError, Overloaded
from service.store.base import Entry, Store
from service.store.documents import Transaction, transact
from service.store.layout import JOBS, LEASES, SCHEDULE

LEASE_SECONDS = 20

_MOST_OPEN = 200


class LeaseLost(BranchwiseError):
    """Another worker has taken the job over."""


def new_job(task: Task, classifier: str, audits: Sequence[Audit] = ()) -> Job:
    return Job(new_id(), task, classifier, datetime.now(UTC), list(audits))


async def request(store: Store, job: Job) -> None:
    if await store.count(LEASES.name) >= _MOST_OPEN:
        raise Overloaded(f"{_MOST_OPEN} jobs are waiting; is a worker running?", retry_after=60)
    await store.commit([JOBS.put(job.id, job), LEASES.put(job.id, Lease(job.classifier))])


async def schedule(
    store: Store,
    key: str,
    job: Job,
    every: float,
    revision: str | None = None,
    edition: str | None = None,
) -> None:
    """Open the job if it is due, however many workers try at once.

    A job with no mark is first due one period after it was first heard of. One with a mark is due
    only while the last job has dealt with another.
    """

    async def open_if_due(transaction: Transaction) -> None:
        now, known = time.time(), await transaction.get(SCHEDULE, key)
        if known is None and revision is None:
            transaction.write(SCHEDULE.put(key, ScheduleState(now)))
            return
        last = known or ScheduleState(0)
        dealt_with = (
            revision is not None and revision == last.revision and now < (last.retry_at or math.inf)
        )
        if now < last.last + every or dealt_with:
            return
        still_open = await transaction.get(LEASES, last.job or "")
        if still_open:
            return
        # The first run also covers what was stored in the day before any worker started.
        job.since = last.last if last.job else last.last - 86400
        transaction.write(
            SCHEDULE.put(key, ScheduleState(job.created.timestamp(), job.id)),
            JOBS.put(job.id, job),
            LEASES.put(job.id, Lease(job.classifier, edition)),
        )

    await transact(store, open_if_due)


class JobLease:
    """One worker's lease on one job. Nothing that it writes lands once the lease is another's."""

    def __init__(self, store: Store, job: Job, lease: Lease) -> None:
        self.store = store
        self.job = job
        self.lease = lease

    @classmethod
    async def take(cls, store: Store, job_id: str) -> "JobLease | None":
        async def claim(transaction: Transaction) -> JobLease | None:
            lease, job = await transaction.get(LEASES, job_id), await transaction.get(JOBS, job_id)
            if lease and not job:
                transaction.write(LEASES.drop(job_id))
            if not job or not lease or lease.until > time.time():
                return None
            lease.owner, lease.until, job.status = new_id(), time.time() + LEASE_SECONDS, "running"
            transaction.write(LEASES.put(job_id, lease), JOBS.put(job_id, job))
            return cls(store, job, lease)

        return await transact(store, claim)

    async def commit(
        self, *changes: Entry, also: Callable[[Transaction], Awaitable[None]] | None = None
    ) -> None:
        """Make the changes, and renew the lease."""

        async def guarded(transaction: Transaction) -> None:
            current = await transaction.get(LEASES, self.job.id)
            if not current or current.owner != self.lease.owner:
                raise LeaseLost(self.job.id)
            self.lease.until = time.time() + LEASE_SECONDS
            transaction.write(LEASES.put(self.job.id, self.lease), *changes)
            if also:
                await also(transaction)

        await transact(self.store, guarded)

    async def release(self) -> None:
        await self.commit(LEASES.put(self.job.id, replace(self.lease, owner="", until=0)))

    async def finish(self, error: str | None = None) -> None:
        """Only audits can be asked after, so only they leave a trace."""
        job = self.job
        job.status, job.error = "failed" if error else "done", error
        job.finished, job.questions, job.sample = datetime.now(UTC), self.lease.questions, None
        trace = JOBS.put(job.id, job) if job.task == "audit" else JOBS.drop(job.id)
        await self.commit(LEASES.drop(job.id), trace)
