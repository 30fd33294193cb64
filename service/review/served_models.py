"""Putting in force the trained models that the store names as served."""

import asyncio

from service.domain.models import Histories, TrainedModel
from service.engine.runtime import Runtime
from service.engine.snapshot import Snapshot
from service.engine.sources import Trained
from service.review.policy_states import read_policy_states
from service.store.base import Store
from service.store.layout import MODELS, TRAINING_INPUTS


async def read_histories(store: Store, snapshot: Snapshot) -> dict[str, Histories]:
    """For each classifier that learns from labels."""
    names = [name for name, one in snapshot.classifiers.items() if one.learns_from_labels]
    found = await MODELS.get_all(store, names) if names else []
    return {name: own or {} for name, own in zip(names, found, strict=True)}


def is_carried_over(histories: Histories, base_variant: str) -> bool:
    """Whether this config is new, and follows one that served a trained model. Its first model
    is then served unasked, or an edit would throw away all that had been learned."""
    last = next(reversed(histories.values()), None)
    return base_variant not in histories and bool(last and last.served)


async def with_served_models(store: Store, snapshot: Snapshot) -> Snapshot:
    """The same snapshot, if it has them already."""
    changed = {}
    for name, histories in (await read_histories(store, snapshot)).items():
        classifier = snapshot.classifiers[name]
        history = histories.get(classifier.base_variant)
        model = history.served if history else None
        if (model and model.id) != (classifier.trained and classifier.trained.id):
            changed[name] = await as_trained(store, name, model)
    return await asyncio.to_thread(snapshot.with_trained, changed) if changed else snapshot


async def follow_served_models(store: Store, runtime: Runtime) -> None:
    """A new model gets no request before its weights and its certificates have been loaded."""
    snapshot = await with_served_models(store, present := runtime.snapshot)
    if snapshot is not present:
        await runtime.prepare(*snapshot.predictors.values())
        runtime.swap(snapshot.with_states(await read_policy_states(store, snapshot)))


async def as_trained(store: Store, classifier: str, model: TrainedModel | None) -> Trained | None:
    inputs = await TRAINING_INPUTS.under(classifier).get(store, model.id) if model else None
    return Trained(model.id, frozenset(inputs.text_keys)) if model and inputs else None
