"""Opening the rest of the tree, or the later steps, for a uniform sample of decisions."""

import random
import time
from bisect import bisect_left
from contextlib import suppress
from functools import partial

from policies.coherence import Coherence
from service.errors import BranchwiseError, StoreUnavailable
from service.jobs.context import JobContext
from service.offline.backfill import complete
from service.offline.background import BudgetSpent
from service.review.evidence import item_of
from service.store.documents import Transaction
from service.store.ids import key_at
from service.store.layout import BACKFILLS, DECISIONS, JSD, BackfillResult, Histogram, SampledInput
from service.store.recent import recent_inputs
from service.telemetry import logs, metrics

_MOST_KEPT = 20_000


async def run(shift: JobContext) -> None:
    target, config = shift.target, shift.runtime.config
    shelf = BACKFILLS.under(target.name)
    await shelf.trim(shift.store, key_at(time.time() - config.retention.days * 86400), _MOST_KEPT)
    with suppress(BudgetSpent):
        for sampled in (await shift.sample(partial(_draw, shift))).values():
            record = await DECISIONS.get(shift.store, sampled.ref)
            if not record or await shelf.get(shift.store, record.id):
                continue
            await shift.runtime.prepare(target)
            try:
                record.reading, case = await complete(
                    shift.runtime, target, record, None, shift.terms
                )
            except (BudgetSpent, StoreUnavailable):
                raise
            except BranchwiseError as error:
                logs.event("completion_failed", "warning", id=record.id, detail=str(error))
                continue
            record.transcripts = case.transcripts()
            item = item_of(record, target.taxonomy)
            item.weight, item.slices = sampled.weight, {}
            await shift.commit(
                shelf.put(record.id, BackfillResult(target.versions.edition, record.models, item)),
                also=partial(_observe, target.name, record.reading.coherence),
            )


async def _draw(shift: JobContext) -> list[SampledInput]:
    """From the decisions between the last run and this one, before looking at any answer."""
    job, target = shift.job, shift.target
    period = recent_inputs(
        shift.store, target.name, job.since or 0, key_at(job.created.timestamp())
    )
    ids = [
        heading.id
        async for heading in period
        if heading.versions.edition == target.versions.edition
    ]
    drawn = random.sample(ids, min(shift.runtime.config.audits.completions, len(ids)))
    return [SampledInput(ref, {}, len(ids) / len(drawn)) for ref in drawn]


async def _observe(classifier: str, coherence: Coherence | None, transaction: Transaction) -> None:
    if coherence and coherence.jsd is not None:
        scopes = await transaction.get(JSD, classifier) or {}
        histogram = scopes.setdefault(coherence.scope, Histogram([0] * len(metrics.SHARES), 0))
        histogram.counts[bisect_left(metrics.SHARES, coherence.jsd)] += 1
        histogram.total += coherence.jsd
        transaction.make(JSD.put(classifier, scopes))
