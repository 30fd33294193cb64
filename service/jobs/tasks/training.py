"""Training: makes a model from a classifier's labels, scores it, and proposes or promotes it."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from audits.paired_figures import PairedAccuracy
from audits.report.words import points
from service.domain.ids import time_of
from service.domain.models import Histories, ModelHistory, TrainedModel
from service.engine.runtime import Runtime
from service.jobs.context import JobContext
from service.jobs.tasks import policy_update
from service.review.evidence import read_evidence
from service.review.paired_labels import compare_on_labels
from service.review.policy_states import read_policy_states
from service.review.promotion import (
    LEAST_LABELS,
    lost_certificate,
    serve,
    update_history,
    was_certified,
)
from service.review.served_models import as_trained, is_carried_over, with_served_models
from service.review.training_set import gather
from service.review.weighing import weigh
from service.store.base import Entry
from service.store.layout import (
    ERASURES,
    LABEL_REVISIONS,
    LABELS,
    MODELS,
    POLICY_STATES,
    TRAINING_INPUTS,
    WEIGHTS,
    policy_state_key,
)
from service.telemetry import logs

# Labels must have grown by so much: while they keep coming, and once they have paused.
_GROWTH, _GROWTH_WHEN_QUIET, _QUIET_SECONDS = 1.25, 1.05, 5
# Any change of a label is trained on after so long.
_LONGEST_WAIT = 3600
# Seconds of rest for each that scoring a proposal took.
_REST_PER_SECOND = 10
_MOST_REPLAY_ROUNDS = 50
# The exact test's two-sided p-value at which `auto` promotes: 5%, one-sided.
_PROMOTED_AT = 0.1


async def run(context: JobContext) -> None:
    runtime, name = context.runtime, context.job.classifier
    snapshot = await with_served_models(context.store, runtime.snapshot)
    if (classifier := snapshot.classifiers.get(name)) and classifier.learns_from_labels:
        runtime.swap(snapshot.with_states(await read_policy_states(context.store, snapshot)))
        await _Training(context).run()


class _Training:
    def __init__(self, context: JobContext) -> None:
        self._context, self._store, self._name = context, context.store, context.job.classifier
        self._classifier = context.runtime.snapshot.classifiers[self._name]
        learner = context.runtime.gateways[self._classifier.backend_name].backend.learner
        assert learner
        self._learner = learner

    async def run(self) -> None:
        store, base = self._store, self._classifier.base_variant
        histories = await MODELS.get(store, self._name) or {}
        carried_over = is_carried_over(histories, base)
        history = await self._note_erasures(histories.get(base) or ModelHistory(), histories)
        revision = await LABEL_REVISIONS.get(store, self._name)
        labels = await store.count(LABELS.under(self._name).name)
        # Weights for another encoder are not being served, whatever the history says.
        if history.served:
            newest = history.proposed or history.served
            carried_over |= newest.encoder != await self._learner.version()
        if carried_over or _is_due(history, labels, revision):
            await self._train(labels, revision, carried_over=carried_over)
        elif history.proposed and revision != history.scored and time.time() > history.not_before:
            await self._judge(history.proposed, revision)

    async def _note_erasures(self, history: ModelHistory, histories: Histories) -> ModelHistory:
        """A model that was trained on an erased input is deleted, or else soon replaced."""
        store, erasures = self._store, await self._store.count(ERASURES.name)
        if erasures == history.erasures or not history.models:
            return history
        tainted = set()
        for model in (one for own in histories.values() for one in own.models):
            inputs = await TRAINING_INPUTS.under(self._name).get(store, model.id)
            if inputs and any(await ERASURES.get_all(store, inputs.decisions)):
                tainted.add(model.id)

        def change(history: ModelHistory) -> None:
            history.erasures = erasures
            if history.previous and history.previous.id in tainted:
                history.previous = None
            if history.proposed and history.proposed.id in tainted:
                history.proposed, history.trained = None, 0
            if history.served and history.served.id in tainted:
                history.served.has_erased_input, history.trained = True, 0
                history.reason = (
                    "the served model was trained on an erased input; another is coming"
                )

        return await update_history(store, self._classifier, change, forgotten=tainted)

    async def _train(self, labels: int, revision: str | None, *, carried_over: bool) -> None:
        store, classifier, name = self._store, self._classifier, self._name
        erasures, policies = (
            await store.count(ERASURES.name),
            self._context.runtime.snapshot.policies,
        )
        evidence = await read_evidence(store, classifier)
        certified = carried_over and await was_certified(store, await MODELS.get(store, name) or {})
        data, inputs = await gather(
            store, classifier, policies[name], evidence, was_certified=certified
        )
        weights = await self._learner.train(classifier.questionnaire, data)
        model = TrainedModel(
            hashlib.sha256(weights + "".join(inputs.text_keys).encode()).hexdigest()[:16],
            datetime.now(UTC),
            await self._learner.version(),
            len(data.labelled),
            len(inputs.text_keys) - len(data.labelled),
        )
        documents = [
            WEIGHTS.under(name).put(model.id, weights),
            TRAINING_INPUTS.under(name).put(model.id, inputs),
        ]

        def note(history: ModelHistory) -> None:
            history.trained, history.labels, history.revision = time.time(), labels, revision
            history.erasures = erasures

        if classifier.trained and classifier.trained.id == model.id:
            await update_history(store, classifier, note)
            return
        await self._context.commit(*await self._strays(), *documents)
        await self._judge(model, revision, note, carried_over=carried_over)

    async def _strays(self) -> list[Entry]:
        """Deletions of what an interrupted training has left."""
        histories = await MODELS.get(self._store, self._name) or {}
        named = {model.id for history in histories.values() for model in history.models}
        inputs, weights = TRAINING_INPUTS.under(self._name), WEIGHTS.under(self._name)
        strays = [key async for key, _ in inputs.stream(self._store) if key not in named]
        return [*map(inputs.drop, strays), *map(weights.drop, strays)]

    async def _judge(
        self,
        model: TrainedModel,
        revision: str | None,
        note: Callable[[ModelHistory], None] | None = None,
        *,
        carried_over: bool = False,
    ) -> None:
        """Score it against the served model, and propose or promote it. A new one has a `note`."""
        store, served, started = self._store, self._context.runtime, time.time()
        trained = await as_trained(store, self._name, model)
        candidate = served.fork(
            await asyncio.to_thread(served.snapshot.with_trained, {self._name: trained})
        )
        await self._replay(served, [self._name])
        users = [
            name
            for name, one in candidate.snapshot.predictors.items()
            if any(step.name == self._name for step in one.classifiers)
        ]
        await self._replay(candidate, users)
        model = replace(
            model,
            comparison=await self._compare(candidate),
            state_keys=[policy_state_key(candidate.snapshot.predictors[name]) for name in users],
        )
        lost = await lost_certificate(store, served.snapshot, model)

        def change(history: ModelHistory) -> None:
            against = self._classifier.trained
            is_current = (history.served and history.served.id) == (against and against.id)
            if note:
                note(history)
            elif not (is_current and history.proposed and history.proposed.id == model.id):
                return
            history.proposed, history.scored = model, revision if is_current else None
            history.not_before = time.time() + (time.time() - started) * _REST_PER_SECOND
            if is_current:
                _decide(history, self._classifier.config.learn, lost, carried_over=carried_over)

        history = await update_history(store, self._classifier, change)
        if note or not history.proposed:
            event = "model_proposed" if history.proposed else "model_promoted"
            logs.event(event, classifier=self._name, model=model.id, detail=history.reason)

    async def _replay(self, runtime: Runtime, names: list[str]) -> None:
        """What a policy update does for a served variant, to its end."""
        context, store = self._context, self._store
        await runtime.prepare(*(runtime.snapshot.predictors[name] for name in names))
        spared = {one.versions.variant for one in context.runtime.snapshot.predictors.values()}
        for name in names:
            job = replace(context.job, classifier=name)
            own = JobContext(job, runtime, store, context.call_context, spared)
            for _ in range(_MOST_REPLAY_ROUNDS if await LABEL_REVISIONS.get(store, name) else 0):
                await policy_update.run(own)
                state = await POLICY_STATES.get(store, policy_state_key(own.predictor))
                if state and state.replay and state.replay.finished:
                    break

    async def _compare(self, candidate: Runtime) -> PairedAccuracy | None:
        models, sides = [await self._learner.version()], []
        for snapshot in (self._context.runtime.snapshot, candidate.snapshot):
            predictor, policies = snapshot.predictors[self._name], snapshot.policies[self._name]
            evidence = await read_evidence(self._store, predictor)
            weighed = await asyncio.to_thread(weigh, evidence, predictor, policies, models)
            sides.append((evidence, weighed))
        (served, old), (_, new) = sides
        return compare_on_labels(served, old, new)


def _is_due(history: ModelHistory, labels: int, revision: str | None) -> bool:
    # An erasure has outdated a model.
    if history.labels and not history.trained:
        return True
    if labels < LEAST_LABELS or not revision or revision == history.revision:
        return False
    is_quiet = time.time() > time_of(revision) + _QUIET_SECONDS
    growth = _GROWTH_WHEN_QUIET if is_quiet else _GROWTH
    return labels >= history.labels * growth or time.time() > history.trained + _LONGEST_WAIT


def _decide(history: ModelHistory, learn: str, lost: str | None, *, carried_over: bool) -> None:
    """Promote the proposed model, or say why it waits."""
    model = history.proposed
    assert model
    found = model.comparison
    gain = (
        f"{points(found.difference)} on {found.rows:,} labels that neither model was trained on"
        if found
        else "no label can test it yet"
    )
    is_worse = bool(found and found.verdict == "worse")
    is_better = bool(found and found.fixed > found.broken and found.p_value <= _PROMOTED_AT)
    is_automatic = learn == "auto" and not history.paused
    if lost:
        history.reason = f"proposed: {gain}; it can't be promoted, since {lost}"
    elif carried_over and not is_worse:
        serve(history, model, f"trained again after a change of config: {gain}")
    elif history.served and history.served.has_erased_input and is_automatic and not is_worse:
        serve(history, model, f"trained again after an erasure: {gain}")
    elif is_automatic and is_better:
        assert found
        serve(history, model, f"promoted at a one-sided p of {found.p_value / 2:.2g}: {gain}")
    else:
        waits = "more evidence" if is_automatic else "you to promote it"
        history.reason = f"proposed: {gain}; it waits for {waits}"
