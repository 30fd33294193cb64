"""A pipeline that falls back from one classifier to the next, until one accepts."""

from collections.abc import Mapping
from itertools import combinations

from policies.pipelines import PipelineKind, StepOutcome, StepResult, answering_step, merge
from service.config.policy import Policy
from service.config.schema import Config
from service.engine.classifier import Classifier, versions
from service.engine.context import DecisionContext
from service.engine.prediction import Prediction, predict
from service.errors import BranchwiseError, SetupError


class Chain:
    kind: PipelineKind = "first"

    def __init__(self, name: str, config: Config, classifiers: Mapping[str, Classifier]) -> None:
        settings = config.pipelines[name]
        self.name = name
        self.probes = settings.probes
        self.classifiers = [classifiers[step] for step in settings.first]
        try:
            self.taxonomy = merge([classifier.taxonomy for classifier in self.classifiers])
        except ValueError as error:
            raise SetupError(f"pipelines.{name}: {error}") from None
        steps = [
            [step.name, step.versions.setup, step.versions.policy] for step in self.classifiers
        ]
        variants = [step.versions.variant for step in self.classifiers]
        self.versions = versions(self.taxonomy.version, "", steps, Policy(), variants)

    def repeats(self) -> list[tuple[str, str]]:
        """Pairs of steps that ask one model, and so will mostly fail on the same inputs."""
        return [
            (first.name, second.name)
            for first, second in combinations(self.classifiers, 2)
            if (first.backend.model, first.backend.kind)
            == (second.backend.model, second.backend.kind)
            and (first.backend.url == second.backend.url or first.backend.kind != "systemone")
        ]

    async def predict(self, context: DecisionContext) -> Prediction:
        """Background work runs every step, so that what the later ones add can be measured."""
        steps: list[StepResult] = []
        predictions: dict[str, Prediction] = {}
        errors: list[BranchwiseError] = []
        for position, classifier in enumerate(self.classifiers):
            if not context.call_context.background and any(
                step.outcome == "accept" for step in steps
            ):
                steps.append(StepResult(classifier.name, "skipped"))
                continue
            try:
                session = context.session_for(classifier)
                # A step that hangs must leave time for those after it.
                session.call_context = context.call_context.with_time_share(
                    1 / (len(self.classifiers) - position)
                )
                found = predictions[classifier.name] = await predict(classifier, context)
            except BranchwiseError as error:
                if context.call_context.background:
                    raise
                errors.append(error)
                steps.append(StepResult(classifier.name, "error", error=str(error)))
                continue
            label = self.taxonomy.label(self.taxonomy.leaf(found.leaf.path))
            outcome: StepOutcome = "accept" if found.accepted else "review"
            steps.append(
                StepResult(classifier.name, outcome, found.probability, label, session.consulted)
            )
        if not (answering := answering_step(steps)):
            raise errors[-1]
        prediction = predictions[answering.name]
        prediction.steps, prediction.answered_by, prediction.uncertified = (
            steps,
            answering.name,
            False,
        )
        prediction.warnings += [f'step "{s.name}" failed: {s.error}' for s in steps if s.error]
        return prediction
