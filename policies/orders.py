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
    """The normalised geometric mean. Over all rotations, it cancels any bias by position.

    A 0 may be a rounded probability, so it counts as half a step. An option that got nothing else
    stays at 0, or a long list of them would add up to most of the mass.
    """
    floor = 0.5 * 10**-decimals
    means = [
        geometric_mean([one or floor for one in own]) if any(own) else 0.0
        for own in zip(*answers, strict=True)
    ]
    return normalise(means)
