"""A pipeline whose every gate must pass."""

import asyncio
from collections.abc import Mapping, Sequence

import re2

from policies.answers import normalise
from policies.pipelines import PASS_OR_FAIL, PipelineKind, StepResult, passes, verdict
from policies.questions import Question, YesOrNo
from policies.taxonomy import UnknownLabel
from service.config.pipelines import GateConfig
from service.config.policy import Policy
from service.config.schema import Config
from service.engine.classifier import Classifier, versions
from service.engine.context import DecisionContext
from service.engine.prediction import Prediction
from service.engine.session import BackendSession
from service.errors import BranchwiseError, SetupError, TooLarge

# RE2 takes time in proportion to the text, so this bounds it.
_MAX_CHARACTERS = 100_000
_QUICK_CHARACTERS = 1000


class Gates:
    kind: PipelineKind = "all"

    def __init__(self, name: str, config: Config, classifiers: Mapping[str, Classifier]) -> None:
        settings = config.pipelines[name]
        self.name = name
        self.taxonomy = PASS_OR_FAIL
        self.probes = settings.probes
        self.gates = [
            _build(f"pipelines.{name}", gate, config, classifiers) for gate in settings.all
        ]
        used = [classifiers[gate.classifier] for gate in settings.all if gate.classifier]
        self.classifiers = list(dict.fromkeys(used))
        asked = [config.backends[config.backend_name(g.backend)] for g in settings.all if g.ask]
        self.conditions = [str(gate) for gate in settings.all]
        self.versions = versions(
            self.taxonomy.version,
            "",
            [
                [gate.model_dump(exclude_none=True) for gate in settings.all],
                [classifier.versions.edition for classifier in self.classifiers],
            ],
            Policy(),
            [
                [classifier.versions.variant for classifier in self.classifiers],
                [(backend.url, backend.model) for backend in asked],
            ],
        )

    async def predict(self, context: DecisionContext) -> Prediction:
        if len(context.model_input.text) > _MAX_CHARACTERS:
            raise TooLarge(f"input has more than {_MAX_CHARACTERS:,} characters; shorten it")
        wanted: dict[BackendSession, dict[Question, None]] = {}
        for gate in self.gates:
            if not isinstance(gate, _Pattern):
                wanted.setdefault(gate.session(context), {}).update(
                    dict.fromkeys(gate.questions(context))
                )
        outcomes = await asyncio.gather(*(_ask(one, list(wanted[one])) for one in wanted))
        errors = {one: error for one, error in zip(wanted, outcomes, strict=True) if error}
        if errors and context.call_context.background:
            raise next(iter(errors.values()))
        steps = [await gate.step(context, errors) for gate in self.gates]
        label = verdict(steps)
        warnings = [f'gate "{step.name}" failed: {step.error}' for step in steps if step.error]
        leaf = self.taxonomy.leaf(label)
        return Prediction(leaf, "all", label == "pass", context.model, None, warnings, steps=steps)


async def _ask(session: BackendSession, questions: Sequence[Question]) -> BranchwiseError | None:
    try:
        await session.ask(questions)
    except BranchwiseError as error:
        return error
    return None


class _Pattern:
    # The most questions that the gate asks.
    size = 0

    def __init__(self, where: str, config: GateConfig) -> None:
        self.name = config.name
        self._wanted = config.matching is not None
        options = re2.Options()
        options.log_errors = False
        try:
            self._search = re2.compile(config.matching or config.not_matching, options).search
        except re2.error as error:
            raise SetupError(
                f'{where}: gate "{self.name}": {error.args[0].decode()}; patterns are in RE2 '
                "syntax, which has no look-around and no back-references"
            ) from None

    async def step(
        self, context: DecisionContext, _: Mapping[BackendSession, BranchwiseError]
    ) -> StepResult:
        text = context.model_input.text
        quick = len(text) < _QUICK_CHARACTERS
        found = self._search(text) if quick else await asyncio.to_thread(self._search, text)
        return StepResult(self.name, "pass" if bool(found) == self._wanted else "fail")


class _ModelGate:
    size = 1

    def __init__(self, config: GateConfig) -> None:
        self.name = config.name
        self._above, self._below = config.above, config.below

    def session(self, context: DecisionContext) -> BackendSession:
        raise NotImplementedError

    def questions(self, context: DecisionContext) -> list[Question]:
        raise NotImplementedError

    def share(self, question: Question, answer: Sequence[float]) -> float:
        raise NotImplementedError

    async def step(
        self, context: DecisionContext, errors: Mapping[BackendSession, BranchwiseError]
    ) -> StepResult:
        session, questions = self.session(context), self.questions(context)
        if any(question.id not in session.raw for question in questions):
            return StepResult(self.name, "error", error=str(errors[session]))
        if session.truncated:
            return StepResult(self.name, "error", error="the backend did not read the whole input")
        probability = 1.0
        for question in questions:
            probability *= self.share(question, normalise(session.raw[question.id]))
        passed = passes(probability, self._above, self._below)
        return StepResult(
            self.name, "pass" if passed else "fail", probability, questions=len(questions)
        )


class _Question(_ModelGate):
    def __init__(self, config: GateConfig, backend: str, text: str) -> None:
        super().__init__(config)
        self._backend = backend
        self._question = YesOrNo(config.name, text)

    def session(self, context: DecisionContext) -> BackendSession:
        return context.gate_session(self._backend)

    def questions(self, context: DecisionContext) -> list[Question]:
        return [self._question]

    def share(self, question: Question, answer: Sequence[float]) -> float:
        return answer[0]


class _Label(_ModelGate):
    """The mass of one node: by the flat answer where that rule is served, else along its path."""

    def __init__(self, config: GateConfig, classifier: Classifier, label: str) -> None:
        super().__init__(config)
        self._classifier = classifier
        self._node = classifier.taxonomy.node(label)
        self._path = [
            question
            for branching, question in classifier.questionnaire.by_node.items()
            if branching.holds(self._node) and len(branching.path) < len(self._node.path)
        ]
        self.size = len(self._path)

    def session(self, context: DecisionContext) -> BackendSession:
        return context.session_for(self._classifier)

    def questions(self, context: DecisionContext) -> list[Question]:
        flat = self._classifier.rule_for(self._classifier.policy(context.segments)) == "flat"
        return [self._classifier.questionnaire.flat] if flat else self._path

    def share(self, question: Question, answer: Sequence[float]) -> float:
        return sum(
            mass
            for option, mass in zip(question.options, answer, strict=True)
            if option.node.holds(self._node) or self._node.holds(option.node)
        )


def _build(
    where: str, gate: GateConfig, config: Config, classifiers: Mapping[str, Classifier]
) -> _Pattern | _ModelGate:
    if gate.ask:
        return _Question(gate, config.backend_name(gate.backend), gate.ask)
    if not (gate.classifier and gate.label):
        return _Pattern(where, gate)
    try:
        return _Label(gate, classifiers[gate.classifier], gate.label)
    except UnknownLabel as error:
        raise SetupError(f'{where}: gate "{gate.name}": {error}') from None
