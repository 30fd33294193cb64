"""Asking a question in several option orders, and averaging the answers."""

from collections.abc import Sequence
from statistics import geometric_mean

from policies.answers import Answer, normalise
from policies.questions import Question


def rotations(question: Question, orders: int) -> list[Question]:
    """Evenly spaced rotations of the question's shuffle, the first of which is its own order."""
    size = len(question.options)
    count = min(orders, size)
    return [question.rotated(number * size // count) for number in range(count)]


def average(answers: Sequence[Answer], decimals: int) -> Answer:
    """The normalised geometric mean. Over all rotations, it cancels any bias by position."""
    filled = [_without_zeros(answer, 0.5 * 10**-decimals) for answer in answers]
    pairs = zip(zip(*answers, strict=True), zip(*filled, strict=True), strict=True)
    return normalise([geometric_mean(own) if any(given) else 0.0 for given, own in pairs])


def _without_zeros(answer: Answer, half_step: float) -> Answer:
    """A 0 may be a rounded probability, and must not veto its option. It counts as half a step,
    or as less where there are so many that they would outweigh what rounding can have hidden."""
    zeros = sum(not one for one in answer)
    hidden = max(1 - sum(answer) + (len(answer) - zeros) * half_step, half_step)
    return [one or min(half_step, hidden / zeros) for one in answer]
