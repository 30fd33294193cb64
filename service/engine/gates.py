"""The predictor whose every gate must pass."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from audits.evidence.subject import Scoring
from policies.pipelines import PASS_OR_FAIL, verdict
from policies.questions import Question
from policies.rules import Rule
from policies.taxonomy import Node
from policies.variant import PipelineVariant
from service.config.schema import Config
from service.domain.decisions import Input
from service.domain.inputs import whole_text
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.costs import CostEstimate, PipelineCosts, round_cost
from service.engine.gate_kinds import build_gate
from service.engine.predictor import Prediction, Predictor
from service.engine.session import BackendSession
from service.errors import BranchwiseError, TooLarge

# RE2 takes time in proportion to the length of the text, so this limit bounds that time.
_MAX_CHARACTERS = 100_000


class Gates(Predictor):
    """A pipeline of yes-or-no checks, which gives `pass` only if every check passes."""

    pipeline = "all"
    taxonomy = PASS_OR_FAIL

    def __init__(self, name: str, config: Config, classifiers: Mapping[str, Classifier]) -> None:
        settings = config.pipelines[name].all
        self.name = name
        self._config = config
        self.probes = config.pipelines[name].probes
        self.gates = {gate.name: str(gate) for gate in settings}
        self.steps = list(self.gates)
        self._gates = [build_gate(name, gate, config, classifiers) for gate in settings]
        used = [classifiers[gate.classifier] for gate in settings if gate.classifier]
        # A pattern or a question checks the whole input, with every field and every turn.
        self._reads_all = len(used) < len(settings)
        self.classifiers = list(dict.fromkeys(used))
        asked = [config.backend_name(gate.backend) for gate in settings if gate.ask]
        self.backends = [*asked, *(classifier.backend_name for classifier in self.classifiers)]
        self.variant = PipelineVariant(
            taxonomy=self.taxonomy.version,
            steps=[classifier.as_step for classifier in self.classifiers],
            gates=[gate.model_dump(exclude_none=True) for gate in settings],
            asked=[config.backends[name].gate_identity for name in asked],
        )
        self.scoring = Scoring(self.taxonomy, (), "all", tuple(self.steps))

    async def predict(self, context: DecisionContext, rule: Rule | None = None) -> Prediction:
        self._refuse(rule)
        if len(self.text_read(context.model_input.value)) > _MAX_CHARACTERS:
            raise TooLarge(f"input has more than {_MAX_CHARACTERS:,} characters; shorten it")
        errors = await self._ask_together(context)
        if errors and context.call_context.background:
            raise next(iter(errors.values()))
        steps = [await gate.check(context, errors) for gate in self._gates]
        label = verdict(steps)
        return Prediction(
            self,
            context,
            self.taxonomy.leaf(label),
            "all",
            reason=None if label == "pass" else "gate",
            models=context.models,
            warnings=[f'gate "{step.name}" failed: {step.error}' for step in steps if step.error],
            steps=steps,
        )

    def text_read(self, value: Input) -> str:
        return whole_text(value) if self._reads_all else super().text_read(value)

    def text_to_review(self, value: Input) -> str:
        return whole_text(value) if self._reads_all else super().text_to_review(value)

    @property
    def costs(self) -> PipelineCosts:
        return PipelineCosts(sum(gate.most_questions for gate in self._gates))

    def call_costs(self) -> Iterator[tuple[str, CostEstimate]]:
        """Yield the backend and the cost of each group of gates whose questions share calls."""
        groups: dict[tuple[str, str | None], dict[str, Question]] = {}
        for gate, settings in zip(self._gates, self._config.pipelines[self.name].all, strict=True):
            if gate.backend:
                questions = groups.setdefault((gate.backend, settings.classifier), {})
                questions |= {question.id: question for question in gate.usual_questions}
        for (backend, _), questions in groups.items():
            yield backend, round_cost([*questions.values()], self._config.backends[backend].limits)

    def candidates(self, prediction: Prediction, count: int) -> Sequence[Node]:
        return [self.taxonomy.leaf("pass"), self.taxonomy.leaf("fail")]

    def describe(self) -> Iterator[str]:
        yield from (f"passes only if {condition}" for condition in self.gates.values())

    async def _ask_together(
        self, context: DecisionContext
    ) -> dict[BackendSession, BranchwiseError]:
        """Ask all the gates' questions, and return the error of each session that failed.

        Gates that use the same session share a call.
        """
        wanted: dict[BackendSession, dict[Question, None]] = {}
        for gate in self._gates:
            for session, question in gate.questions(context):
                wanted.setdefault(session, {})[question] = None
        errors = {}

        async def ask(session: BackendSession) -> None:
            try:
                await session.ask(list(wanted[session]))
            except BranchwiseError as error:
                errors[session] = error

        await asyncio.gather(*map(ask, wanted))
        return errors
