"""Asking a question that is too wide for its backend in groups, and then among their winners."""

from collections.abc import Callable, Sequence
from itertools import count, pairwise
from math import ceil

from policies.answers import Answer, normalise
from policies.questions import Question


def split(question: Question, width: int, fits: Callable[[Question], bool]) -> list[Question]:
    """The fewest even groups that fit. Neighbours stay together, since they are most alike."""
    options, size = question.options, len(question.options)
    for number in count(max(ceil(size / width), 2)):
        edges = pairwise(at * size // number for at in range(number + 1))
        groups = [question.part(f"group-{start}", options[start:stop]) for start, stop in edges]
        if all(map(fits, groups)) or number >= size / 2:
            break
    return groups


def final(question: Question, groups: Sequence[Question], answers: Sequence[Answer]) -> Question:
    pairs = zip(groups, answers, strict=True)
    return question.part("final", [group.options[own.index(max(own))] for group, own in pairs])


def join(answers: Sequence[Answer], final_answer: Answer) -> Answer:
    """Each option keeps its odds against its group's winner, whose weight is from the final.

    That is exact if the odds between two options don't depend on what else is offered.
    """
    scales = [weight / max(own) for weight, own in zip(final_answer, answers, strict=True)]
    pairs = zip(scales, answers, strict=True)
    return normalise([scale * one for scale, own in pairs for one in own])
