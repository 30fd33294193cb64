"""Opening the rest of the tree, or the later steps, for a uniform sample of decisions."""

import random
import time
from bisect import bisect_left
from contextlib import suppress
from functools import partial

from policies.coherence import Coherence
from service.domain.findings import BackfillResult, Histogram, SampledInput
from service.domain.ids import key_at
from service.errors import BranchwiseError, StoreUnavailable
from service.jobs.context import JobContext
from service.offline.backfill import backfill
from service.offline.background import BudgetSpent
from service.review.evidence import observation_of
from service.store.documents import Transaction
from service.store.layout import BACKFILLS, DECISIONS, JSD
from service.store.recent import recent_inputs
from service.telemetry import logs, metrics

_MOST_KEPT = 20_000


async def run(job_context: JobContext) -> None:
    predictor, config = job_context.predictor, job_context.runtime.config
    collection = BACKFILLS.under(predictor.name)
    await collection.trim(
        job_context.store, key_at(time.time() - config.retention.days * 86400), _MOST_KEPT
    )
    with suppress(BudgetSpent):
        for sampled in (await job_context.sample(partial(_draw, job_context))).values():
            decision = await DECISIONS.get(job_context.store, sampled.ref)
            if not decision or await collection.get(job_context.store, decision.id):
                continue
            await job_context.runtime.prepare(predictor)
            try:
                decision.rule_scores, context = await backfill(
                    job_context.runtime, predictor, decision, None, job_context.call_context
                )
            except (BudgetSpent, StoreUnavailable):
                raise
            except BranchwiseError as error:
                logs.event("completion_failed", "warning", id=decision.id, detail=str(error))
                continue
            decision.raw_answers = context.raw_answers()
            observation = observation_of(decision, predictor.taxonomy)
            observation.weight, observation.slices = sampled.weight, {}
            await job_context.commit(
                collection.put(
                    decision.id,
                    BackfillResult(predictor.versions.edition, decision.models, observation),
                ),
                also=partial(_observe, predictor.name, decision.rule_scores.coherence),
            )


async def _draw(job_context: JobContext) -> list[SampledInput]:
    """From the decisions between the last run and this one, before looking at any answer."""
    job, predictor = job_context.job, job_context.predictor
    period = recent_inputs(
        job_context.store, predictor.name, job.since or 0, key_at(job.created.timestamp())
    )
    ids = [
        heading.id
        async for heading in period
        if heading.versions.edition == predictor.versions.edition
    ]
    drawn = random.sample(ids, min(job_context.runtime.config.audits.completions, len(ids)))
    return [SampledInput(ref, {}, len(ids) / len(drawn)) for ref in drawn]


async def _observe(classifier: str, coherence: Coherence | None, transaction: Transaction) -> None:
    if coherence and coherence.jsd is not None:
        scopes = await transaction.get(JSD, classifier) or {}
        histogram = scopes.setdefault(coherence.scope, Histogram([0] * len(metrics.SHARES), 0))
        histogram.counts[bisect_left(metrics.SHARES, coherence.jsd)] += 1
        histogram.total += coherence.jsd
        transaction.write(JSD.put(classifier, scopes))
