"""`branchwise evaluate`: asking all that the study needs about each row of a labelled file."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from audits.observations import LENGTH, Observation, Pick, branch_slice, length_band
from audits.results import Cost
from policies.inputs import text_key
from policies.pipelines import CONTRADICTION, Verdict, contradicts
from policies.taxonomy import Node
from service.backends.base import ModelInput, text_of
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.costs import Expense, expense, mean_expense
from service.engine.gates import Gates
from service.engine.runtime import Predictor, Runtime, predict_any
from service.engine.segments import read_segments
from service.errors import SetupError
from service.files.datasets import Example
from service.files.tables import column_name
from service.offline.backfill import read_case
from service.offline.background import BackgroundContext, retry_on_overload
from service.offline.checkpoint import CachedAnswers, EvalCheckpoint, Timing


@dataclass(slots=True)
class LabelledRow:
    example: Example
    gold: Node
    gold_gates: dict[str, Verdict]
    number: int
    text_key: str


@dataclass(slots=True)
class Result:
    """Of one row, in one wording."""

    observation: Observation
    model: str
    expenses: dict[str, Expense]
    timing: Timing | None


def rows_of(
    where: str, labelled: Sequence[tuple[Example, Node]], predictor: Predictor
) -> list[LabelledRow]:
    """For gates, a column with a gate's name says whether that gate should pass."""
    gates = [gate.name for gate in predictor.gates] if isinstance(predictor, Gates) else []
    rows = []
    for number, (example, gold) in enumerate(labelled):
        verdicts: dict[str, Verdict] = {}
        for gate in gates:
            cell = example.segments.pop(column_name(gate), "").casefold()
            if cell not in ("", "pass", "fail"):
                raise SetupError(
                    f'{where}, {example.ref}: column "{gate}" says whether that gate should '
                    'pass; write "pass" or "fail", or leave it empty'
                )
            if cell:
                verdicts[gate] = "pass" if cell == "pass" else "fail"
        if contradicts(gold.name, verdicts, gates):
            raise SetupError(f"{where}, {example.ref}: {CONTRADICTION}")
        rows.append(LabelledRow(example, gold, verdicts, number, text_key(text_of(example.input))))
    return rows


def unseen(where: str, rows: Sequence[LabelledRow], predictor: Predictor) -> list[LabelledRow]:
    """The rows that are not among the examples, which a model gets right for having seen them."""
    seen = [classifier.taxonomy.example_keys for classifier in predictor.classifiers]
    if kept := [row for row in rows if not any(row.text_key in keys for keys in seen)]:
        return kept
    raise SetupError(
        f'{where}: every row is among the examples of "{predictor.name}", so none can test it; '
        "evaluate on rows that it has not been given"
    )


class Evaluator:
    def __init__(
        self,
        runtime: Runtime,
        checkpoint: EvalCheckpoint,
        call_context: BackgroundContext,
        slices: set[str],
    ) -> None:
        self._runtime = runtime
        self._checkpoint = checkpoint
        self._call_context = call_context
        self._slices = slices
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def evaluate(self, predictors: Sequence[Predictor], row: LabelledRow) -> list[Result]:
        """`targets` is one classifier in each wording, or a pipeline."""
        key = hashlib.sha256(ModelInput(row.example.input).json).hexdigest()
        async with self._asking[key]:  # rows that repeat an input share its answers
            cached = await self._checkpoint.read(key)
            return [await self._evaluate(predictor, row, key, cached) for predictor in predictors]

    async def _evaluate(
        self, predictor: Predictor, row: LabelledRow, key: str, cached: CachedAnswers
    ) -> Result:
        segments = read_segments(self._runtime.config, row.example.segments, [])
        context = self._runtime.context(
            row.example.input, segments, self._call_context, known=cached.raw_answers
        )

        async def save() -> None:
            cached.raw_answers = context.raw_answers()
            await self._checkpoint.write(key, cached)

        context.on_answers = save
        return await retry_on_overload(lambda: self._result(predictor, context, row, cached))

    async def _result(
        self,
        predictor: Predictor,
        context: DecisionContext,
        row: LabelledRow,
        cached: CachedAnswers,
    ) -> Result:
        taxonomy = predictor.taxonomy
        gold = taxonomy.label(taxonomy.leaf(row.gold.path))
        expenses, timing = {}, None
        if isinstance(predictor, Classifier):
            timing = await _time_one_rule(predictor, context, row.number, cached)
        rule_scores = await read_case(predictor, context, gold)
        if isinstance(predictor, Classifier):
            expenses = await _expenses(predictor, context)
        prediction = await predict_any(predictor, context)
        leaf = taxonomy.leaf(prediction.leaf.path)
        observation = Observation(
            row.example.ref,
            Pick(taxonomy.label(leaf), prediction.probability),
            prediction.accepted,
            self._slices_of(row, context) | branch_slice(taxonomy, leaf),
            rule_scores.coherence,
            rule_scores,
            gold,
            row.gold_gates,
        )
        return Result(observation, context.model, expenses, timing)

    def _slices_of(self, row: LabelledRow, context: DecisionContext) -> dict[str, str]:
        extra = {name: cell for name, cell in row.example.segments.items() if name in self._slices}
        return {**context.segments, **extra, LENGTH: length_band(len(context.model_input.text))}


async def _time_one_rule(
    classifier: Classifier, context: DecisionContext, number: int, cached: CachedAnswers
) -> Timing | None:
    """The rules take turns to go first. That one is timed and billed as if it ran alone, and no
    question is asked twice for it."""
    session = context.session_for(classifier)
    if not session.raw:
        rule = classifier.rules[number % len(classifier.rules)]
        await session.decide(
            classifier.plan(rule, classifier.policy(context.segments).expand, False)
        )
        cached.timings[classifier.source] = Timing(
            rule, context.usage.input_tokens or None, session.waited
        )
    return cached.timings.get(classifier.source)


async def _expenses(classifier: Classifier, context: DecisionContext) -> dict[str, Expense]:
    session, expand = context.session_for(classifier), classifier.policy(context.segments).expand
    plans = {rule: classifier.plan(rule, expand, False) for rule in classifier.rules}
    for plan in plans.values():
        await session.decide(plan)
    answers = session.answers()
    return {
        rule: expense(plan, classifier.backend.limits, lambda question: answers[question.id])
        for rule, plan in plans.items()
    }


def costs_of(results: Sequence[Result]) -> dict[str, Cost]:
    costs = {}
    for rule in results[0].expenses:
        spent = mean_expense([result.expenses[rule] for result in results])
        timings = [r.timing for r in results if r.timing and r.timing.rule == rule]
        tokens = [timing.input_tokens for timing in timings if timing.input_tokens]
        costs[rule] = Cost(
            spent.questions,
            spent.calls,
            fmean(tokens) if tokens else None,
            median(timing.seconds for timing in timings) * 1000 if timings else None,
        )
    return costs
