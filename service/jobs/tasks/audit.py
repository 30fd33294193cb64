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
from service.backends.base import Input
from service.engine.runtime import edition_key
from service.engine.segments import CardinalityLimiter, read_segments
from service.errors import BranchwiseError, NotFound, StoreUnavailable, UpstreamError
from service.files.datasets import Example
from service.jobs.context import POOL_SECONDS, JobContext, NothingToDo
from service.offline.auditing import plan_audit, run_trial
from service.offline.background import BudgetSpent
from service.offline.quotes import read_probes
from service.offline.rows import unify_segments
from service.store.decisions import find
from service.store.documents import Transaction, transact
from service.store.ids import key_at, time_of
from service.store.layout import AUDIT_FINDINGS, TRIALS, AuditFindings, SampledInput, TrialResult
from service.store.recent import recent_inputs

_MOST_POOLED = 20_000


async def run(shift: JobContext) -> None:
    target, settings = shift.target, shift.runtime.config.audits
    plan = plan_audit(target, shift.job.audits, settings.examples, settings.questions)
    probes = read_probes(target.probes) if target.probes else {}
    unify_segments(list(probes.values()), shift.runtime.config)
    sample = await shift.sample(lambda: _draw(shift, probes, plan.examples))
    await shift.runtime.prepare(target)
    shelf, edition = TRIALS.under(target.name), target.versions.edition
    with suppress(BudgetSpent):
        for key, sampled in sample.items():
            if await shelf.get(shift.store, key) or not (
                found := await _input(shift, probes, sampled)
            ):
                continue
            try:
                trial = await run_trial(shift.runtime, plan, sampled, *found, shift.terms)
                result = TrialResult(edition, trial)
            except (BudgetSpent, StoreUnavailable):
                raise
            except BranchwiseError as error:
                result = TrialResult(edition, None, str(error))
            await shift.commit(shelf.put(key, result))
    await _publish(shift, [one for one in await shelf.get_all(shift.store, list(sample)) if one])


async def _draw(shift: JobContext, probes: dict[str, Example], size: int) -> list[SampledInput]:
    config = shift.runtime.config
    if probes:
        pool = [(ref, read_segments(config, row.segments, [])) for ref, row in probes.items()]
    else:
        recent = recent_inputs(shift.store, shift.target.name, time.time() - POOL_SECONDS)
        pool = [(heading.id, heading.segments) async for heading in recent]
    if not pool:
        raise NothingToDo(
            "there is no input to audit: none of the last seven days is stored, and the "
            'config names no "probes" file'
        )
    slots = CardinalityLimiter(config)
    await slots.refresh(shift.store)
    if probes:
        slots.presume(segments for _, segments in pool)
    cells = [tuple(slots.labels(segments).items()) for _, segments in pool]
    drawn = covering_sample(cells, size, np.random.default_rng())
    return [
        SampledInput(pool[position][0], dict(cells[position]), weight) for position, weight in drawn
    ]


async def _input(
    shift: JobContext, probes: dict[str, Example], sampled: SampledInput
) -> tuple[Input, dict[str, str]] | None:
    """None where it has been erased, or has aged out, since it was drawn."""
    if row := probes.get(sampled.ref):
        return row.input, read_segments(shift.runtime.config, row.segments, [])
    try:
        record = await find(Transaction(shift.store), sampled.ref)
    except NotFound:
        return None
    return (record.input, record.segments) if record.input else None


async def _publish(shift: JobContext, results: list[TrialResult]) -> None:
    trials = [_dated(result.trial, shift.job.id) for result in results if result.trial]
    if not trials:
        cause = results[0].error if results else "the sample aged out, or the budget ran out"
        raise UpstreamError(f"no input could be audited: {cause}")
    shift.job.result = await asyncio.to_thread(
        stability.summarise, trials, len(results) - len(trials)
    )

    shelf, key = TRIALS.under(shift.target.name), edition_key(shift.target)
    await shelf.trim(shift.store, key_at(time.time() - POOL_SECONDS), _MOST_POOLED)

    async def pool(transaction: Transaction) -> None:
        before = await transaction.get(AUDIT_FINDINGS, key)
        pooled = [
            _dated(one.trial, place)
            async for place, one in shelf.stream(shift.store)
            if one.trial and one.edition == shift.target.versions.edition
        ]
        summary = await asyncio.to_thread(stability.summarise, pooled or trials)
        succeeded = (before.succeeded if before else {}) | dict.fromkeys(
            shift.job.audits, time.time()
        )
        transaction.make(AUDIT_FINDINGS.put(key, AuditFindings(summary, succeeded)))

    # It is worked out from the stored trials alone, so doing it twice does no harm.
    await transact(shift.store, pool)


def _dated(trial: Trial, key: str) -> Trial:
    """A trial's key begins with its job's id, which holds the time."""
    return replace(trial, started=datetime.fromtimestamp(time_of(key), UTC))
