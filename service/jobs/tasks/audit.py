"""The order and repeat audits, on recent traffic or on a probe file."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from audits import stability
from audits.stats.sampling import covering_sample
from audits.trials import Trial
from service.domain.decisions import Input
from service.domain.findings import AuditFindings, SampledInput, TrialResult
from service.domain.ids import key_at, time_of
from service.engine.segments import read_segments
from service.errors import BranchwiseError, NotFound, StoreUnavailable, UpstreamError
from service.files.datasets import Example
from service.jobs.context import POOL_SECONDS, JobContext, NothingToDo
from service.offline.auditing import plan_audit, run_trial
from service.offline.background import BudgetSpent
from service.offline.quotes import read_probes
from service.offline.rows import unify_segments
from service.store.decisions import find
from service.store.documents import Transaction, transact
from service.store.layout import AUDIT_FINDINGS, TRIALS, edition_key
from service.store.recent import recent_inputs
from service.store.segment_values import CardinalityLimiter

_MOST_POOLED = 20_000


async def run(job_context: JobContext) -> None:
    predictor, settings = job_context.predictor, job_context.runtime.config.audits
    plan = plan_audit(predictor, job_context.job.audits, settings.examples, settings.questions)
    probes = read_probes(predictor.probes) if predictor.probes else {}
    unify_segments(list(probes.values()), job_context.runtime.config)
    sample = await job_context.sample(lambda: _draw(job_context, probes, plan.examples))
    await job_context.runtime.prepare(predictor)
    collection, edition = TRIALS.under(predictor.name), predictor.versions.edition
    with suppress(BudgetSpent):
        for key, sampled in sample.items():
            if await collection.get(job_context.store, key) or not (
                found := await _input(job_context, probes, sampled)
            ):
                continue
            try:
                trial = await run_trial(
                    job_context.runtime, plan, sampled, *found, job_context.call_context
                )
                result = TrialResult(edition, trial)
            except (BudgetSpent, StoreUnavailable):
                raise
            except BranchwiseError as error:
                result = TrialResult(edition, None, str(error))
            await job_context.commit(collection.put(key, result))
    await _publish(
        job_context,
        [one for one in await collection.get_all(job_context.store, list(sample)) if one],
    )


async def _draw(
    job_context: JobContext, probes: dict[str, Example], size: int
) -> list[SampledInput]:
    config = job_context.runtime.config
    if probes:
        pool = [(ref, read_segments(config, row.segments, [])) for ref, row in probes.items()]
    else:
        recent = recent_inputs(
            job_context.store, job_context.predictor.name, time.time() - POOL_SECONDS
        )
        pool = [(heading.id, heading.segments) async for heading in recent]
    if not pool:
        raise NothingToDo(
            "there is no input to audit: none of the last seven days is stored, and the "
            'config names no "probes" file'
        )
    limiter = CardinalityLimiter(config)
    await limiter.refresh(job_context.store)
    if probes:
        limiter.preload(segments for _, segments in pool)
    cells = [tuple(limiter.labels(segments).items()) for _, segments in pool]
    drawn = covering_sample(cells, size, np.random.default_rng())
    return [
        SampledInput(pool[position][0], dict(cells[position]), weight) for position, weight in drawn
    ]


async def _input(
    job_context: JobContext, probes: dict[str, Example], sampled: SampledInput
) -> tuple[Input, dict[str, str]] | None:
    """None where it has been erased, or has aged out, since it was drawn."""
    if row := probes.get(sampled.ref):
        return row.input, read_segments(job_context.runtime.config, row.segments, [])
    try:
        decision = await find(Transaction(job_context.store), sampled.ref)
    except NotFound:
        return None
    return (decision.input, decision.segments) if decision.input else None


async def _publish(job_context: JobContext, results: list[TrialResult]) -> None:
    trials = [_dated(result.trial, job_context.job.id) for result in results if result.trial]
    if not trials:
        cause = results[0].error if results else "the sample aged out, or the budget ran out"
        raise UpstreamError(f"no input could be audited: {cause}")
    job_context.job.result = await asyncio.to_thread(
        stability.summarise, trials, len(results) - len(trials)
    )

    collection, key = TRIALS.under(job_context.predictor.name), edition_key(job_context.predictor)
    await collection.trim(job_context.store, key_at(time.time() - POOL_SECONDS), _MOST_POOLED)

    async def pool(transaction: Transaction) -> None:
        before = await transaction.get(AUDIT_FINDINGS, key)
        pooled = [
            _dated(one.trial, place)
            async for place, one in collection.stream(job_context.store)
            if one.trial and one.edition == job_context.predictor.versions.edition
        ]
        summary = await asyncio.to_thread(stability.summarise, pooled or trials)
        succeeded = (before.succeeded if before else {}) | dict.fromkeys(
            job_context.job.audits, time.time()
        )
        transaction.write(AUDIT_FINDINGS.put(key, AuditFindings(summary, succeeded)))

    # It is worked out from the stored trials alone, so doing it twice does no harm.
    await transact(job_context.store, pool)


def _dated(trial: Trial, key: str) -> Trial:
    """A trial's key begins with its job's id, which holds the time."""
    return replace(trial, started=datetime.fromtimestamp(time_of(key), UTC))
