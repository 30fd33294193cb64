"""What a decision costs, worked out with no backend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from policies.answers import Answer
from policies.questions import Question
from policies.rules import Ask, Plan, Rule, advance
from policies.taxonomy import Node
from service.backends.base import REQUEST_TOKENS
from service.backends.packing import pack
from service.config.backends import Limits
from service.engine.classifier import Classifier, ResolvedPolicy

_LEAVES_TRIED = 40


@dataclass(frozen=True, slots=True)
class Expense:
    questions: float
    calls: float
    tokens: float


def expected_expense(plan: Plan, limits: Limits) -> Expense:
    """The mean over a spread of leaves, for a model that is sure of each, without the input."""
    leaves = plan.questionnaire.taxonomy.leaves
    spread = leaves[:: -(-len(leaves) // _LEAVES_TRIED)]
    return mean_expense([expense(plan, limits, partial(_sure_answer, leaf)) for leaf in spread])


def token_costs(classifier: Classifier, policy: ResolvedPolicy) -> dict[Rule, float]:
    """Each rule's tokens as it would be served, coherence included, for weighing the rules."""

    def tokens(rule: Rule, coherence: bool) -> float:
        plan = classifier.plan(rule, policy.expand, coherence)
        return expected_expense(plan, classifier.backend.limits).tokens

    return {
        rule: policy.coherence * tokens(rule, True) + (1 - policy.coherence) * tokens(rule, False)
        for rule in classifier.rules
    }


def mean_expense(expenses: list[Expense]) -> Expense:
    return Expense(
        fmean(one.questions for one in expenses),
        fmean(one.calls for one in expenses),
        fmean(one.tokens for one in expenses),
    )


def expense(plan: Plan, limits: Limits, answer: Callable[[Question], Answer]) -> Expense:
    """What the plan would ask, on its own, of a model that answers so."""
    answers: dict[str, Answer] = {}
    calls = tokens = rounds = 0
    while isinstance(ask := advance(plan, answers, rounds), Ask):
        questions = [*ask.needed, *ask.optional]
        calls += len(pack(questions, limits))
        tokens += sum(question.tokens for question in questions)
        answers |= {question.id: answer(question) for question in questions}
        rounds += 1
    return Expense(len(answers), calls, tokens + calls * REQUEST_TOKENS)


def _sure_answer(leaf: Node, question: Question) -> Answer:
    answer = [float(option.node.holds(leaf)) for option in question.options]
    return answer if any(answer) else [1.0, *answer[1:]]
