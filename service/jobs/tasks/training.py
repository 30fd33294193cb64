"""Training: makes a model from a classifier's labels, scores it, and proposes or promotes it."""

import hashlib
import time
from collections.abc import Callable
from datetime import UTC, datetime

from service.domain.ids import time_of
from service.domain.models import ModelHistory, TrainedModel
from service.jobs.context import JobContext
from service.jobs.tasks.model_scoring import score_model
from service.review.erased_inputs import note_erasures
from service.review.evidence import read_evidence
from service.review.policy_states import read_policy_states
from service.review.promotion import (
    LEAST_LABELS,
    lost_certificate,
    promote_or_wait,
    update_history,
    was_certified,
)
from service.review.served_models import is_carried_over, with_served_models
from service.review.training_set import gather
from service.store.base import Entry
from service.store.layout import (
    ERASURES,
    LABEL_REVISIONS,
    LABELS,
    MODELS,
    TRAINING_INPUTS,
    WEIGHTS,
)
from service.telemetry import logs

# Labels must have grown by so much: while they keep coming, and once they have paused.
_GROWTH, _GROWTH_WHEN_QUIET, _QUIET_SECONDS = 1.25, 1.05, 5
# Any change of a label is trained on after so long.
_LONGEST_WAIT = 3600
# Seconds of rest for each that scoring a proposal took.
_REST_PER_SECOND = 10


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
        history = await note_erasures(store, self._classifier, histories)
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
        model = await score_model(self._context, model)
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
                promote_or_wait(
                    history, self._classifier.config.learn, lost, carried_over=carried_over
                )

        history = await update_history(store, self._classifier, change)
        if note or not history.proposed:
            event = "model_proposed" if history.proposed else "model_promoted"
            logs.event(event, classifier=self._name, model=model.id, detail=history.reason)


def _is_due(history: ModelHistory, labels: int, revision: str | None) -> bool:
    # An erasure has outdated a model.
    if history.labels and not history.trained:
        return True
    if labels < LEAST_LABELS or not revision or revision == history.revision:
        return False
    is_quiet = time.time() > time_of(revision) + _QUIET_SECONDS
    growth = _GROWTH_WHEN_QUIET if is_quiet else _GROWTH
    return labels >= history.labels * growth or time.time() > history.trained + _LONGEST_WAIT
