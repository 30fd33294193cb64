"""A worker: opens the jobs that are due, and runs the open ones on pydocket."""

import asyncio
import math
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from pathlib import Path

from docket import Docket, Worker
from redis.exceptions import RedisError

from audits.trials import BOTH
from policies.taxonomy import Taxonomy, fingerprint
from service.config.schema import Config
from service.domain.ids import key_at, time_of
from service.domain.jobs import Task
from service.engine.predictor import Predictor
from service.engine.runtime import Runtime, open_runtime
from service.engine.snapshot import load_snapshot
from service.errors import BranchwiseError, StoreUnavailable
from service.jobs import job_store
from service.jobs.context import JobContext, NothingToDo
from service.jobs.job_store import LEASE_SECONDS, JobLease, LeaseLost, new_job
from service.offline.background import BackgroundContext
from service.review.policy_states import read_policy_states
from service.store.layout import JOBS, LABEL_REVISIONS, LEASES, policy_state_key
from service.store.opening import find_store, with_password
from service.store.resilient import ResilientStore
from service.telemetry import logs

_TICK_SECONDS = 0.5
_JOBS_AT_ONCE = 8
_MODULES = {
    "audit": "audit",
    "completion": "backfill",
    "learning": "policy_update",
    "report": "report",
}
_RECONNECT = "retry_on_error=ReadOnlyError"
_JOBS_KEPT = 5000
# A job that no worker's config has a classifier for is given up after this long.
_ORPHAN_SECONDS = 86400


async def _perform(job_context: JobContext) -> None:
    """Each task is a module with a `run`. An idle worker so never loads SciPy or Matplotlib."""
    module = await asyncio.to_thread(
        import_module, f"service.jobs.tasks.{_MODULES[job_context.job.task]}"
    )
    await module.run(job_context)


def work(config: Config, data_dir: Path, taxonomies: Mapping[str, Taxonomy] | None = None) -> None:
    logs.capture_libraries()
    asyncio.run(_work(config, data_dir, taxonomies))


async def _work(config: Config, data_dir: Path, taxonomies: Mapping[str, Taxonomy] | None) -> None:
    resilient_store = ResilientStore(find_store(config, data_dir))
    try:
        async with open_runtime(load_snapshot(config, taxonomies), resilient_store) as runtime:
            crew = JobWorker(runtime, resilient_store)
            for signum in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(signum, crew.stopping.set)
            await crew.run()
    finally:
        await resilient_store.store.close()


def _queue_url(config: Config) -> str:
    if not config.store:
        return "memory://"
    # After a failover, only a new connection reaches the new primary.
    return f"{with_password(config.store)}{'&' if '?' in config.store else '?'}{_RECONNECT}"


class JobWorker:
    def __init__(self, runtime: Runtime, resilient_store: ResilientStore) -> None:
        self.stopping = asyncio.Event()
        self._runtime = runtime
        self._config = runtime.config
        self._resilient_store = resilient_store
        self._store = resilient_store.store
        self._running: set[asyncio.Task[str | None]] = set()

    async def run(self) -> None:
        while not await self._reach_store():
            if await self._rest():
                return
        # In a rolling change, workers with another config must not be handed what we picked.
        editions = fingerprint(
            [
                policy_state_key(predictor)
                for predictor in self._runtime.snapshot.predictors.values()
            ]
        )
        async with (
            Docket(
                f"branchwise-jobs-{editions}", _queue_url(self._config), execution_ttl=timedelta(0)
            ) as docket,
            Worker(
                docket,
                concurrency=_JOBS_AT_ONCE,
                redelivery_timeout=timedelta(seconds=LEASE_SECONDS),
                reconnection_delay=timedelta(seconds=1),
            ) as worker,
        ):
            docket.register(self.run_job)
            consuming = asyncio.create_task(worker.run_forever())
            logs.event("working", classifiers=list(self._runtime.snapshot.predictors))
            while not consuming.done():
                await self._tick(docket)
                if await self._rest():
                    break
            for task in self._running:
                task.cancel()
        await consuming

    async def run_job(self, job_id: str) -> None:
        with suppress(StoreUnavailable, LeaseLost):  # the lease runs out, and the job comes back
            if self.stopping.is_set() or not (hold := await JobLease.take(self._store, job_id)):
                return
            task = asyncio.create_task(self._carry_out(hold))
            self._running.add(task)
            try:
                while not (await asyncio.wait([task], timeout=LEASE_SECONDS / 4))[0]:
                    await hold.commit()
            finally:
                task.cancel()
                self._running.remove(task)
            await (hold.release() if task.cancelled() else hold.finish(task.result()))

    async def _carry_out(self, hold: JobLease) -> str | None:
        """Returns why the job failed, if it did."""
        job, config = hold.job, self._config
        # Learning asks only about labelled decisions, so reviewers bound what it spends.
        budget = math.inf if job.task == "learning" else config.audits.questions
        call_context = BackgroundContext(config.deadline, self._resilient_store, budget)
        call_context.questions = hold.lease.questions
        about = {"id": job.id, "task": job.task, "classifier": job.classifier}
        try:
            self._runtime.adopt(await read_policy_states(self._store, self._runtime.snapshot))
            await _perform(
                JobContext(
                    self._runtime,
                    self._runtime.snapshot.predictor(job.classifier),
                    hold,
                    call_context,
                )
            )
        except (StoreUnavailable, LeaseLost):
            raise
        except BranchwiseError as error:
            level = "info" if isinstance(error, NothingToDo) else "error"
            logs.event("job_failed", level, **about, detail=str(error))
            return str(error)
        except Exception as error:  # or the job would come back for ever
            logs.crash(error, **about)
            return "this is a bug; the worker's log has its trace"
        logs.event("job_done", "info", **about, questions=call_context.questions)
        return None

    async def _tick(self, docket: Docket) -> None:
        if not self._resilient_store.healthy and not await self._reach_store():
            return
        try:
            for predictor in self._runtime.snapshot.predictors.values():
                await self._schedule(predictor)
            await self._dispatch(docket)
        except StoreUnavailable as error:
            self._resilient_store.fail(error)
        except (RedisError, OSError) as error:
            self._resilient_store.fail(
                StoreUnavailable(f"the job queue failed ({type(error).__name__})")
            )

    async def _schedule(self, predictor: Predictor) -> None:
        audits, name = self._config.audits, predictor.name
        periods: dict[Task, float | None] = {
            "audit": audits.every,
            "completion": audits.every if audits.completions else None,
            "report": self._config.reports.every,
        }
        for task, every in periods.items():
            if every:
                await job_store.schedule(
                    self._store, f"{task}/{name}", new_job(task, name, BOTH), every
                )
        if revision := await LABEL_REVISIONS.get(self._store, name):
            key, job = f"learning/{policy_state_key(predictor)}", new_job("learning", name)
            await job_store.schedule(
                self._store, key, job, 0, revision, policy_state_key(predictor)
            )

    async def _dispatch(self, docket: Docket) -> None:
        now = time.time()
        async for job_id, lease in LEASES.stream(self._store):
            predictor = self._runtime.snapshot.predictors.get(lease.classifier)
            if lease.until > now:
                continue
            if predictor and lease.edition in (None, policy_state_key(predictor)):
                await docket.add(self.run_job, key=job_id)(job_id)
                await JOBS.trim(self._store, key_at(now - 30 * 86400), _JOBS_KEPT)
            elif now - time_of(job_id) > _ORPHAN_SECONDS and (
                hold := await JobLease.take(self._store, job_id)
            ):
                await hold.finish("no worker has this classifier")

    async def _reach_store(self) -> bool:
        try:
            await self._store.open()
            self._resilient_store.recover()
        except StoreUnavailable as error:
            self._resilient_store.fail(error)
        return self._resilient_store.healthy

    async def _rest(self) -> bool:
        """Returns whether it is time to stop."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), _TICK_SECONDS)
        return self.stopping.is_set()
