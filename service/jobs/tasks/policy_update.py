"""Policy update: after new labels, bring the policy state up to date, and backfill them."""

import asyncio
import time
from functools import partial

from audits import slices
from audits.summary import Summary
from service.domain.jobs import NextRun
from service.domain.labels import Record
from service.domain.review import AdoptedFile, PolicyState
from service.engine.classifier import Classifier
from service.engine.predictor import Predictor
from service.jobs.context import JobContext
from service.jobs.tasks.label_backfill import LabelBackfill
from service.review import admission, evidence, increment
from service.review.fit_policy import fit_policies
from service.store import index
from service.store.base import Store
from service.store.documents import Transaction, transact
from service.store.layout import (
    ADOPTED_FILES,
    DECISIONS,
    FIRST_VARIANTS,
    LABEL_REVISIONS,
    LABELS,
    POLICY_STATES,
    policy_state_key,
    setup_key,
)

# Seconds of rest for each of CPU, so that refitting takes at most a fifth of a worker's time.
_REST_PER_SECOND = 4


async def run(context: JobContext) -> NextRun:
    """The labels are counted before any question is asked, so a slow backend can't delay that."""
    store, predictor = context.store, context.predictor
    classifier = context.runtime.snapshot.classifiers.get(predictor.name)
    revision, started = await LABEL_REVISIONS.get(store, predictor.name), time.process_time()
    state = await POLICY_STATES.get(store, policy_state_key(predictor))
    if state:
        state.revision = revision
        if await increment.count_new_labels(store, predictor, classifier, state):
            await _publish(context, state)
            return NextRun(not_before=time.time(), retry_at=state.refit.due)

    await transact(store, partial(_claim_unnamed_variant, predictor))
    records, refit = await increment.read_for_refit(store, predictor)
    await _admit_what_counts(store, records)
    adopted = await ADOPTED_FILES.get(store, setup_key(predictor))
    if adopted and adopted.variant not in await evidence.own_variants(store, predictor):
        adopted = None
    state = await asyncio.to_thread(_conclude, predictor, classifier, records, adopted)
    # First, since what must be backfilled depends on the rule in force.
    context.runtime.adopt({predictor.name: state})
    backfill = LabelBackfill(context, records)
    state.revision, state.awaits_backfill = revision, backfill.is_needed
    # What is backfilled now is only taken in by a refit, so then the next run must be one.
    if not backfill.batch:
        state.refit = refit
    await _publish(context, state)

    rest = (time.process_time() - started) * _REST_PER_SECOND
    retry_at = await backfill.run()
    return NextRun(not_before=time.time() + rest, retry_at=retry_at)


async def _publish(context: JobContext, state: PolicyState) -> None:
    await context.commit(POLICY_STATES.put(policy_state_key(context.predictor), state))
    context.runtime.adopt({context.predictor.name: state})


async def _claim_unnamed_variant(predictor: Predictor, transaction: Transaction) -> None:
    if not await transaction.get(FIRST_VARIANTS, setup_key(predictor)):
        transaction.write(FIRST_VARIANTS.put(setup_key(predictor), predictor.versions.variant))


async def _admit_what_counts(store: Store, records: list[Record]) -> None:
    by_id = {record.id: record for record in records}
    for ref, moment in admission.reached_by_queue(records).items():
        await transact(store, partial(_admit, by_id[ref], moment, False))
    for ref in admission.in_answered_runs(records):
        await transact(store, partial(_admit, by_id[ref], time.time(), True))


async def _admit(record: Record, moment: float, in_run: bool, transaction: Transaction) -> None:
    """Change the decision as it is stored now, so that neither a label nor an erasure is undone."""
    stored = await transaction.get(DECISIONS, record.id)
    if not (stored and stored.review and record.review):
        return
    if not stored.review.admitted:
        stored.review.admitted, stored.review.in_run = moment, in_run
        label = await transaction.get(LABELS.under(stored.classifier), record.id)
        transaction.write(index.put(stored, labelled=bool(label and label.feedback)))
    record.review.admitted, record.review.in_run = stored.review.admitted, stored.review.in_run


def _conclude(
    predictor: Predictor,
    classifier: Classifier | None,
    records: list[Record],
    adopted: AdoptedFile | None,
) -> PolicyState:
    labelled = [record.decision for record in reversed(records) if record.feedback]
    models = evidence.latest_models(decision.models for decision in labelled)
    current = [
        record
        for record in records
        if record.decision.versions.edition == predictor.versions.edition
        and (not labelled or record.decision.was_made_by(models))
    ]
    observations, labels = evidence.weigh(current, predictor.taxonomy)
    return PolicyState(
        fit_policies(classifier, records, adopted) if classifier else [],
        tuple(dict.fromkeys(models.values())) or ((adopted.model,) if adopted else ()),
        labels,
        slices.quality(observations),
        slices.slice_up(Summary(), observations),
    )
