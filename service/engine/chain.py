"""The predictor that falls back from one classifier to the next."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from policies.pipelines import StepResult, answering_step, merge
from policies.rules import Rule
from service.config.policy import Policy
from service.config.schema import Config
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.predictor import Prediction, Predictor
from service.engine.versions import hash_versions
from service.errors import BranchwiseError, SetupError


class Chain(Predictor):
    """A pipeline of classifiers, in which the first that accepts gives the answer."""

    pipeline = "first"

    def __init__(self, name: str, config: Config, classifiers: Mapping[str, Classifier]) -> None:
        settings = config.pipelines[name]
        self.name = name
        self.probes = settings.probes
        self.steps = settings.first
        self.classifiers = [classifiers[step] for step in settings.first]
        self.backends = [classifier.backend_name for classifier in self.classifiers]
        try:
            self.taxonomy = merge([classifier.taxonomy for classifier in self.classifiers])
        except ValueError as error:
            raise SetupError(f"pipelines.{name}: {error}") from None
        self.versions = hash_versions(
            self.taxonomy.version,
            "",
            [[step.name, step.versions.setup, step.versions.policy] for step in self.classifiers],
            [step.versions.variant for step in self.classifiers],
            Policy(),
        )

    async def predict(self, context: DecisionContext, rule: Rule | None = None) -> Prediction:
        """Background work runs every step, so that what the later ones add can be measured."""
        self._refuse(rule)
        background = context.call_context.background
        steps: list[StepResult] = []
        predictions: dict[str, Prediction] = {}
        errors: list[BranchwiseError] = []
        for position, classifier in enumerate(self.classifiers):
            name = classifier.name
            if not background and any(step.outcome == "accept" for step in steps):
                steps.append(StepResult(name, "skipped"))
                continue
            try:
                # A step that hangs must leave time for those after it.
                session = classifier.session(context, 1 / (len(self.classifiers) - position))
                found = predictions[name] = await classifier.predict(context)
            except BranchwiseError as error:
                if background:
                    raise
                errors.append(error)
                steps.append(StepResult(name, "error", error=str(error)))
                continue
            label = self.taxonomy.label(self.taxonomy.leaf(found.leaf.path))
            steps.append(
                StepResult(name, found.action, found.probability, label, session.consulted)
            )
        if not (answering := answering_step(steps)):
            raise errors[-1]
        answer = predictions[answering.name]
        failures = [f'step "{step.name}" failed: {step.error}' for step in steps if step.error]
        return replace(
            answer,
            predictor=self,
            warnings=answer.warnings + failures,
            uncertified=False,
            steps=steps,
            answered_by=answering.name,
        )

    def audit_questions(self, *, whole_tree: bool) -> int | None:
        return None if whole_tree else sum(one.questions_per_decision() for one in self.classifiers)

    def describe(self) -> Iterator[str]:
        yield f"the first that accepts, of: {', '.join(self.steps)}"

    def warnings(self) -> Iterator[str]:
        for first, second in combinations(self.classifiers, 2):
            if first.backend.has_same_model(second.backend):
                yield (
                    f'in "{self.name}", "{second.name}" asks the same model as "{first.name}", so '
                    "it will mostly fail on the same inputs; another model family or a person "
                    "adds more"
                )
