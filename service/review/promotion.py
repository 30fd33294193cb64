"""Changing which trained model is served: promotion and rollback."""

from collections.abc import Callable, Iterator, Mapping, Set

from msgspec import Struct
from msgspec.structs import replace

from audits.report.words import points
from policies.learned import EVERYONE
from service.domain.models import Histories, ModelHistory, TrainedModel
from service.domain.review import PolicyState
from service.engine.classifier import Classifier
from service.engine.snapshot import Snapshot
from service.errors import Conflict
from service.review.policy_states import read_policy_states
from service.review.served_models import with_served_models
from service.store.base import Store
from service.store.documents import Transaction, transact
from service.store.layout import (
    DIAGNOSES,
    MODELS,
    POLICY_STATES,
    TRAINING_INPUTS,
    WEIGHTS,
    policy_state_key,
)
from service.telemetry import logs

LEAST_LABELS = 20
# The exact test's two-sided p-value at which `auto` promotes: 5%, one-sided.
_PROMOTED_AT = 0.1
_CONFIGS_KEPT = 3


class LearningStatus(Struct):
    """What has been learned from a classifier's labels."""

    learn: str
    # Null is the model that its files alone give.
    served: TrainedModel | None
    proposed: TrainedModel | None
    can_roll_back: bool
    reason: str
    # How many labels there were when the newest model was trained.
    labels: int


def learning_status(classifier: Classifier, history: ModelHistory | None) -> LearningStatus:
    history = history or ModelHistory()
    served, proposed = (
        replace(one, state_keys=[]) if one else None for one in (history.served, history.proposed)
    )
    reason = (
        history.reason or f"no model is ready yet; a worker trains one from {LEAST_LABELS} labels"
    )
    return LearningStatus(
        classifier.config.learn, served, proposed, history.can_roll_back, reason, history.labels
    )


async def promote(store: Store, snapshot: Snapshot, name: str, key: str | None) -> LearningStatus:
    classifier = _learner(snapshot, name)
    history = (await MODELS.get(store, name) or {}).get(classifier.base_variant)
    if not (history and (model := history.proposed)):
        raise Conflict(f'"{name}" has no proposed model; GET /classifiers/{name} says why')
    if lost := await lost_certificate(store, await with_served_models(store, snapshot), model):
        raise Conflict(f"the proposed model was not promoted, since {lost}")

    def change(history: ModelHistory) -> None:
        if not history.proposed or history.proposed.id != model.id:
            raise Conflict("a newer model has just been proposed; look at it first")
        serve(history, history.proposed, "promoted on request")
        history.paused = False

    history = await update_history(store, classifier, change)
    logs.event("model_promoted", classifier=name, model=model.id, detail=history.reason, key=key)
    return learning_status(classifier, history)


async def roll_back(store: Store, snapshot: Snapshot, name: str, key: str | None) -> LearningStatus:
    def change(history: ModelHistory) -> None:
        if not history.can_roll_back:
            raise Conflict(f'"{name}" has no earlier model to go back to')
        # The comparison of any other proposal was with the model that is now withdrawn.
        withdrawn = None if history.served and history.served.has_erased_input else history.served
        history.served, history.proposed, history.previous = history.previous, withdrawn, None
        history.can_roll_back, history.paused, history.scored = False, True, None
        history.reason = "rolled back; nothing is promoted until you promote"

    classifier = _learner(snapshot, name)
    history = await update_history(store, classifier, change)
    logs.event(
        "model_rolled_back", classifier=name, model=history.served and history.served.id, key=key
    )
    return learning_status(classifier, history)


def serve(history: ModelHistory, model: TrainedModel, reason: str) -> None:
    """What was trained on an erased input is not kept to go back to."""
    kept = history.served and not history.served.has_erased_input
    history.previous = history.served if kept else None
    history.served, history.proposed, history.can_roll_back = model, None, True
    history.reason = reason


async def was_certified(store: Store, histories: Histories) -> bool:
    """Whether the model that was last served, under any config, had a certificate."""
    served = next((one.served for one in reversed(histories.values())), None)
    states = await POLICY_STATES.get_all(store, served.state_keys) if served else []
    return any(is_certified for state in states for _, (is_certified, _) in _certificates(state))


async def lost_certificate(store: Store, served: Snapshot, model: TrainedModel) -> str | None:
    """In words: a certificate that is in force, and that this model lacks."""
    names = {key.split("/")[0]: key for key in model.state_keys}
    states = dict(zip(names, await POLICY_STATES.get_all(store, [*names.values()]), strict=True))
    for name, state in (await read_policy_states(store, served)).items():
        if name not in names or policy_state_key(served.predictors[name]) == names[name]:
            continue
        own = dict(_certificates(states[name]))
        for (number, group), (is_certified, _) in _certificates(state):
            has_too, why = own.get((number, group), (False, "no label tests it"))
            if is_certified and not has_too:
                whose = "" if group == EVERYONE else f' for "{group}"'
                return f'"{name}" would lose its certificate{whose}: {why}'
    return None


async def update_history(
    store: Store,
    classifier: Classifier,
    change: Callable[[ModelHistory], None],
    forgotten: Set[str] = frozenset(),
) -> ModelHistory:
    """Whatever belongs to a model that is then no longer named is deleted. So are the histories
    of other configs that name a `forgotten` model."""
    name, base = classifier.name, classifier.base_variant

    async def write(transaction: Transaction) -> ModelHistory:
        histories = await transaction.get(MODELS, name) or {}
        before = _models(histories)
        change(history := histories.pop(base, None) or ModelHistory())
        others = [
            (key, own)
            for key, own in histories.items()
            if forgotten.isdisjoint(model.id for model in own.models)
        ]
        histories = dict([*others, (base, history)][-_CONFIGS_KEPT:])
        transaction.write(MODELS.put(name, histories))
        for gone in before.keys() - _models(histories).keys():
            transaction.write(
                WEIGHTS.under(name).drop(gone),
                TRAINING_INPUTS.under(name).drop(gone),
                *map(POLICY_STATES.drop, before[gone].state_keys),
                *map(DIAGNOSES.drop, before[gone].state_keys),
            )
        return history

    return await transact(store, write)


def _models(histories: Histories) -> Mapping[str, TrainedModel]:
    return {model.id: model for history in histories.values() for model in history.models}


def _certificates(state: PolicyState | None) -> Iterator[tuple[tuple[int, str], tuple[bool, str]]]:
    """By policy and segment value: whether it is certified, and why."""
    for number, learned in enumerate(state.learned_policies if state else ()):
        for group, one in learned.certificates_for(learned.models).items():
            yield (number, group), (one.threshold is not None, one.reason)


def _learner(snapshot: Snapshot, name: str) -> Classifier:
    classifier = snapshot.classifiers.get(snapshot.predictor(name).name)
    if not (classifier and classifier.learns_from_labels):
        raise Conflict(
            f'"{name}" does not learn; that takes a backend of kind "local", and "learn" not off'
        )
    return classifier


def promote_or_wait(
    history: ModelHistory, learn: str, lost: str | None, *, carried_over: bool
) -> None:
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
