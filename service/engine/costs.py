"""What a decision will cost, worked out with no backend."""

from dataclasses import dataclass
from statistics import fmean

from policies.answers import Answer
from policies.questions import Question
from policies.rules import Ask, Plan, step
from policies.taxonomy import Node
from service.backends.packing import REQUEST_TOKENS, pack
from service.config.backends import Limits

_LEAVES_TRIED = 40


@dataclass(frozen=True, slots=True)
class Cost:
    questions: float
    calls: float
    tokens: float


def expected_cost(plan: Plan, limits: Limits) -> Cost:
    """The mean over a spread of leaves, for a model that is sure of each, without the input."""
    leaves = plan.questionnaire.taxonomy.leaves
    runs = [_calls(plan, limits, leaf) for leaf in leaves[:: -(-len(leaves) // _LEAVES_TRIED)]]
    return Cost(
        questions=fmean(sum(map(len, calls)) for calls in runs),
        calls=fmean(map(len, runs)),
        tokens=fmean(
            sum(REQUEST_TOKENS + sum(question.tokens for question in call) for call in calls)
            for calls in runs
        ),
    )


def _calls(plan: Plan, limits: Limits, leaf: Node) -> list[list[Question]]:
    answers: dict[str, Answer] = {}
    calls: list[list[Question]] = []
    rounds = 0
    while isinstance(ask := step(plan, answers, rounds), Ask):
        questions = [*ask.needed, *ask.optional]
        calls += pack(questions, limits)
        answers |= {question.id: _sure_answer(question, leaf) for question in questions}
        rounds += 1
    return calls


def _sure_answer(question: Question, leaf: Node) -> Answer:
    answer = [float(option.node.holds(leaf)) for option in question.options]
    return answer if any(answer) else [1.0, *answer[1:]]
