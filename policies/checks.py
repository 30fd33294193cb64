"""A check: one labelled input, as a test of a threshold sees it."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from policies.acceptance import Thresholds

# The chance that a certificate is false.
RISK = 0.05

# Why nobody knows whether an answer is right: reviewers have passed the item over, an edit to the
# taxonomy has left its label without a place, or it was erased before that could be told.
Unknown = Literal["skipped", "orphaned", "erased"]


class Check(NamedTuple):
    """One labelled decision, or one row of a file."""

    probability: float
    right: bool
    # Identifies the input: two checks of the same input have equal values here.
    text: Hashable
    # When the decision was made, in seconds since 1970.
    time: float = 0
    # Why it is not known to be right or wrong, in which case it counts as wrong.
    unknown: Unknown | None = None
    # In a chain: the probability of each earlier step, and whether the step is right. These steps
    # are less sure, so they answer only under a lower threshold.
    earlier: tuple[tuple[float, bool], ...] = ()
    # Whether the model has seen the input. Such a check can count against a threshold, but never in
    # its favour.
    is_seen: bool = False
    # Where parents may be accepted: the probability of each, the deepest first, and whether it
    # holds the true leaf.
    parents: tuple[tuple[float, bool], ...] = ()

    def is_right_at(self, threshold: float) -> bool:
        return next((right for sure, right in self.earlier if sure >= threshold), self.right)

    def served_under(self, thresholds: Thresholds) -> bool | None:
        """Return whether the accepted answer is right, or None if nothing is accepted."""
        if self.probability >= thresholds.leaf:
            return self.is_right_at(thresholds.leaf)
        return next((right for sure, right in self.parents if sure >= thresholds.parent), None)

    def with_answers(self, answers: Sequence[tuple[float, bool]]) -> "Check":
        """Return a check of the same input, in which the first of these to be sure answers."""
        return chain_check(answers, self.text, self.time)._replace(is_seen=self.is_seen)


def chain_check(steps: Sequence[tuple[float, bool]], text: Hashable, time: float = 0) -> Check:
    """Return the check for a chain, given each step's probability and whether the step is right.

    The first step to reach a threshold answers, so a step matters only if it is surer than all the
    steps before it.
    """
    rising: list[tuple[float, bool]] = []
    for step in steps:
        if not rising or step[0] > rising[-1][0]:
            rising.append(step)
    *earlier, last = rising or [(0.0, False)]
    return Check(*last, text, time, earlier=tuple(earlier))


def distinct(checks: Sequence[Check]) -> list[Check]:
    """Return the first check of each input that the model has not seen."""
    firsts: dict[Hashable, Check] = {}
    for check in checks:
        if not check.is_seen:
            firsts.setdefault(check.text, check)
    return list(firsts.values())
