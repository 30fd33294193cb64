"""Policy update: after new labels or a new variant, bring the policy state up to date."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

from audits import slices
from audits.diagnosis import diagnose
from audits.label_figures import Diagnosis
from audits.summary import Summary
from policies.learned import LearnedPolicy
from policies.models import name_models, same_models
from service.domain.jobs import NextRun
from service.domain.labels import Record
from service.domain.review import AdoptedFile, PolicyState
from service.engine.predictor import Predictor
from service.jobs.context import JobContext
from service.jobs.tasks.replay import Replayer
from service.review import admission, increment
from service.review.check_plan import plan_checks
from service.review.evidence import Evidence, newest_models, own_variants
from service.review.fit_policy import fit_policies
from service.review.policy_states import read_policy_states
from service.review.relabelling import requeue
from service.review.replay_plan import ReplayPlan, plan_replay
from service.review.weighing import weigh
from service.store import index
from service.store.base import Entry, Store
from service.store.documents import Transaction, transact
from service.store.layout import (
    ADOPTED_FILES,
    DECISIONS,
    DIAGNOSES,
    FIRST_VARIANTS,
    LABEL_REVISIONS,
    LABELS,
    POLICY_STATES,
    policy_state_key,
    setup_key,
)

# Seconds of rest for each of CPU, so that refitting takes at most a fifth of a worker's time.
_REST_PER_SECOND = 4
_MODELS_REMEMBERED = 8
_STEPS_SECONDS = 1


async def run(context: JobContext) -> NextRun:
    """The labels are counted before any question is asked, so a slow backend can't delay that."""
    store, predictor = context.store, context.predictor
    revision, started = await LABEL_REVISIONS.get(store, predictor.name), time.process_time()
    state = await POLICY_STATES.get(store, policy_state_key(predictor))
    if state and same_models(state.models, context.runtime.latest_models(predictor)):
        state.revision = revision
        if await increment.count_new_labels(store, predictor, state):
            await _publish(context, state)
            return NextRun(not_before=time.time(), retry_at=state.refit.due)

    await transact(store, partial(_claim_unnamed_variant, predictor))
    evidence, refit = await increment.read_for_refit(store, predictor)
    await _admit_what_counts(store, [one.record for one in evidence])
    orphans = [one.record for one in evidence if one.is_orphan]
    placed = [one.record for one in evidence if one.gold is not None]
    await requeue(store, predictor.name, orphans, placed)
    adopted = await ADOPTED_FILES.get(store, setup_key(predictor))
    if adopted and adopted.variant not in await own_variants(store, predictor):
        adopted = None

    async def conclude(before: PolicyState | None) -> tuple[PolicyState, ReplayPlan]:
        state, plan, diagnosis = await asyncio.to_thread(
            _conclude, context, evidence, adopted, before
        )
        state.revision = revision
        # What is still to be asked is only taken in by a refit, so then the next run must be one.
        if not plan.has_work:
            state.refit = refit
        await _publish(context, state, DIAGNOSES.put(policy_state_key(predictor), diagnosis))
        return state, plan

    state, plan = await conclude(state)
    rest = (time.process_time() - started) * _REST_PER_SECOND
    retry_at = None
    if plan.has_work and await _steps_are_replaying(context):
        retry_at = time.time() + _STEPS_SECONDS
    elif plan.has_work:
        replayer = Replayer(context, predictor, plan, state.models)
        retry_at = await replayer.run(evidence, partial(_publish, context, state))
        state, plan = await conclude(state)
    if not plan.has_work:
        retry_at = plan.resume_at
    return NextRun(time.time() + (rest if plan.finished else 0), retry_at)


async def _steps_are_replaying(context: JobContext) -> bool:
    """What a pipeline makes of an input depends on its steps' rules and certificates."""
    steps = [one.name for one in context.predictor.classifiers if one is not context.predictor]
    states = await read_policy_states(context.store, context.runtime.snapshot) if steps else {}
    context.runtime.adopt(states)
    revisions = await LABEL_REVISIONS.get_all(context.store, steps)
    return any(
        revision and not (name in states and (replay := states[name].replay) and replay.finished)
        for name, revision in zip(steps, revisions, strict=True)
    )


async def _publish(context: JobContext, state: PolicyState, *also: Entry) -> None:
    await context.commit(POLICY_STATES.put(policy_state_key(context.predictor), state), *also)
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
    context: JobContext,
    evidence: Sequence[Evidence],
    adopted: AdoptedFile | None,
    before: PolicyState | None,
) -> tuple[PolicyState, ReplayPlan, Diagnosis]:
    predictor, replays = context.predictor, dict(before.replays if before else {})
    models = newest_models(predictor, evidence, context.runtime.latest_models(predictor))
    models = models or ((adopted.model,) if adopted else ())
    # A replay begins before any answer has named the model.
    replay = replays.pop(name_models(models), None) or replays.pop("", None)

    def plan_for(learned: list[LearnedPolicy]) -> ReplayPlan:
        policies = predictor.configured_policies.with_learned(learned)
        return plan_replay(context.config, predictor, policies, evidence, models, replay)

    unlearned = [LearnedPolicy() for _ in predictor.configured_policies]
    replaying = not plan_for(before.learned_policies if before else unlearned).finished
    unfinished = {name for name, other in replays.items() if not other.progress.finished}
    unfinished |= {name_models(models)} if replaying else set()
    learned = fit_policies(predictor, evidence, adopted, models, replaying=unfinished)
    # Again, since what must be asked depends on the rule that has just been chosen.
    plan = plan_for(learned)
    plan.state.progress.finished = not replaying
    replays[name_models(models)] = plan.state
    policies = predictor.configured_policies.with_learned(learned)
    counted, volunteered, labels = weigh(evidence, predictor, policies, models)
    state = PolicyState(
        learned,
        models,
        labels,
        slices.quality(counted),
        slices.slice_up(Summary(), counted),
        awaits_predictions=bool(plan.replays or plan.backfills),
        replays=dict([*replays.items()][-_MODELS_REMEMBERED:]),
    )
    state.checks = plan_checks(state, evidence, counted, context.config.segments)
    weighted, others = (
        (counted, volunteered) if state.quality.accuracy else ([], counted + volunteered)
    )
    return state, plan, diagnose(weighted, others, [])
