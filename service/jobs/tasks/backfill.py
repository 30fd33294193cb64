"""Backfill: asks the rest of the tree, or a chain's later steps, for a sample of decisions."""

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


async def run(context: JobContext) -> None:
    predictor, config = context.predictor, context.config
    collection = BACKFILLS.under(predictor.name)
    await collection.trim(
        context.store, key_at(time.time() - config.retention.days * 86400), _MOST_KEPT
    )
    with suppress(BudgetSpent):
        for sampled in (await context.sample(partial(_draw, context))).values():
            decision = await DECISIONS.get(context.store, sampled.ref)
            if not decision or await collection.get(context.store, decision.id):
                continue
            await context.runtime.prepare(predictor)
            try:
                decision.rule_scores, answered = await backfill(
                    context.runtime, predictor, decision, None, context.call_context
                )
            except (BudgetSpent, StoreUnavailable):
                raise
            except BranchwiseError as error:
                logs.event("completion_failed", "warning", id=decision.id, detail=str(error))
                continue
            decision.raw_answers = answered.raw_answers()
            observation = observation_of(decision, predictor.taxonomy)
            observation.weight, observation.slices = sampled.weight, {}
            result = BackfillResult(predictor.versions.edition, decision.models, observation)
            count_jsd = partial(_count_jsd, predictor.name, decision.rule_scores.coherence)
            await context.save_result(collection, decision.id, result, also=count_jsd)


async def _draw(context: JobContext) -> list[SampledInput]:
    """A uniform sample of the decisions since the last job, whatever their answers."""
    job, predictor = context.job, context.predictor
    period = recent_inputs(
        context.store, predictor.name, job.since or 0, key_at(job.created.timestamp())
    )
    ids = [
        summary.id
        async for summary in period
        if summary.versions.edition == predictor.versions.edition
    ]
    drawn = random.sample(ids, min(context.config.audits.completions, len(ids)))
    return [SampledInput(ref, {}, len(ids) / len(drawn)) for ref in drawn]


async def _count_jsd(
    classifier: str, coherence: Coherence | None, transaction: Transaction
) -> None:
    if coherence and coherence.jsd is not None:
        scopes = await transaction.get(JSD, classifier) or {}
        histogram = scopes.setdefault(coherence.scope, Histogram([0] * len(metrics.SHARES), 0))
        histogram.counts[bisect_left(metrics.SHARES, coherence.jsd)] += 1
        histogram.total += coherence.jsd
        transaction.write(JSD.put(classifier, scopes))
