"""The policy update and the training job, with the store and the models in memory."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime

from audits.evidence.conclude import Conclusions, Evidence, conclude
from audits.evidence.holdout import held_out, is_always_held, training_items
from audits.evidence.items import Reading
from audits.evidence.verdict import ModelVerdict
from audits.observations import RuleScores
from loadtest.simulations.loop.fleet import MODELS, Clock, Store, Variant, scores_of, subject_of
from loadtest.simulations.loop.history import History
from loadtest.simulations.loop.world import MISLABELLED, RULES, World
from service.domain.models import Fit, TrainedModel

_LEAST_LABELS, _GROWTH = 20, 1.6
# This share of the trainings turn out much worse than the last, for no reason that shows.
_UNLUCKY = 0.2
_ROUNDS = 3


@dataclass
class Recipe:
    """What a trained model is, whatever the config."""

    accuracy: float
    seed: int
    misled: float
    rows: set[str]


class Worker:
    """It has one config, and keeps that config's variants up to date."""

    def __init__(self, history: History, world: World, clock: Clock, rng: random.Random) -> None:
        self._history, self._world, self._clock, self._rng = history, world, clock, rng
        self.config = "config 0"
        # The chance that a call to the backend fails.
        self.failure_rate = 0.0
        self._recipes = {"": Recipe(history.accuracy, history.seed, 0, set())}
        self._labels_learned: dict[str, int] = {}
        self._variants: dict[tuple[str, str], Variant] = {}

    def variant(self, store: Store, config: str) -> Variant:
        """Return what a replica with this config serves."""
        pair = store.students.get(config)
        return (
            pair
            if pair and pair.student.teacher_version == store.version
            else self.teacher(store, config)
        )

    def teacher(self, store: Store, config: str) -> Variant:
        return self._variant_of(store.models.in_force(config), config)

    def new_model_version(self) -> None:
        self._recipes[""].seed = self._rng.randrange(2**32)

    def erase(self, store: Store, keys: set[str]) -> None:
        """Take inputs out of the models, whose weights must then be fitted again."""
        store.answers = [answer for answer in store.answers if answer.text.key not in keys]
        for config in [config for config, pair in store.students.items() if pair.seen & keys]:
            del store.students[config]
            store.student_state.attempts.pop(config, None)
        for model in store.models.models:
            if (rows := self._recipes[model.id].rows) & keys:
                rows -= keys
                model.revision += 1
                model.fits.clear()

    def update_policy(
        self, store: Store, variant: Variant, is_proposal: bool = False
    ) -> Conclusions:
        subject = subject_of(self._history, variant, is_proposal=is_proposal)
        for _ in range(_ROUNDS):
            traffic = store.traffic.get(variant, {})
            erasures = store.erasures(variant)
            evidence = Evidence(store.items(variant), MODELS, traffic, store.standing, erasures)
            found = conclude(evidence, subject, store.states.get(variant), self._clock.tick())
            store.states[variant], store.standing = found.state, found.standing
            for key, draw in found.turns.items():
                store.decisions[key].draw = draw
            if not found.plan.has_work:
                break
            for item in (*found.plan.replays, *found.plan.backfills):
                self._ask(store, variant, item.id)
        return found

    def refit(self, store: Store) -> None:
        models = store.models
        for model in filter(None, (models.served, models.proposed, *models.earlier[-1:])):
            model.fits.setdefault(self.config, Fit(f"{model.id}/{model.revision}", "", 0, 0))

    def train(self, store: Store, served: Conclusions) -> tuple[Variant, ModelVerdict] | None:
        """Propose a model if the labels have grown, and return it with its verdict."""
        models, labels = store.models, sum(item.reference is not None for item in served.items)
        if self._history.learn == "off" or labels < max(_LEAST_LABELS, models.labels * _GROWTH):
            return None
        models.labels, models.proposed = labels, self._new_model(store, served)
        self.refit(store)
        candidate = self._variant_of(models.proposed, self.config)
        tried = self.update_policy(store, candidate, is_proposal=True)
        before, now = (
            self._labels_learned[m.id] if m else 0 for m in (models.served, models.proposed)
        )
        verdict, lost = (
            tried.verdict_against(served, (before, now)),
            served.state.lost_to(tried.state),
        )
        is_automatic = self._history.learn == "auto"
        models.consider(verdict.is_better, verdict.reason, lost, is_automatic=is_automatic)
        return candidate, verdict

    def _new_model(self, store: Store, served: Conclusions) -> TrainedModel:
        held = held_out(served.items, served.policies)
        rows = training_items(served.items, served.policies, held)
        spared = held | {item.key for item in served.items if item.reference or item.is_spot_check}
        unlabelled = {text.key for text in store.recent[-300:] if not is_always_held(text.key)}
        error = (1 - self._history.accuracy) * (300 / (300 + len(rows))) ** 0.7
        if self._rng.random() < _UNLUCKY:
            error += self._rng.uniform(0.06, 0.15)
        recipe = Recipe(
            1 - error,
            self._rng.randrange(2**32),
            sum(row.gold == MISLABELLED for row in rows) / max(len(rows), 1),
            {row.key for row in rows} | unlabelled - spared,
        )
        model = TrainedModel(
            f"model {len(self._recipes)}", datetime.fromtimestamp(self._clock.now, UTC)
        )
        self._recipes[model.id], self._labels_learned[model.id] = recipe, len(rows)
        return model

    def _variant_of(self, model: TrainedModel | None, config: str) -> Variant:
        key = model.fits[config].id if model else "", config
        if key not in self._variants:
            recipe = self._recipes[model.id if model else ""]
            weights = self._world.weights(
                recipe.accuracy, recipe.seed, misled=recipe.misled, fit=len(self._variants)
            )
            self._variants[key] = Variant(
                weights, model.id if model else "", frozenset(recipe.rows)
            )
        return self._variants[key]

    def _ask(self, store: Store, variant: Variant, decision_id: str) -> None:
        decision = store.decisions[decision_id]
        readings = decision.readings.setdefault(variant, [])
        if self._rng.random() < self.failure_rate:
            failures = 1 + (readings[0].failures if readings else 0)
            reading = Reading(
                MODELS,
                RuleScores(),
                failures=failures,
                made=self._clock.now,
            )
        else:
            scores = scores_of(self._history, variant, decision.text, RULES)
            reading = Reading(MODELS, scores, is_scored=True)
        readings[:] = [reading, *(served for served in readings if served.is_served)]
