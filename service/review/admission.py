"""When a queued decision becomes evidence, if the queue never handed it out.

Whoever picks what to label may be picking by outcome, so such a label can't simply count. Nor can
it simply be dropped: if people pick out the mistakes, what is left in the queue looks too good.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence
from math import inf

import numpy as np

from service.domain.decisions import Decision, ReviewSample

_RUN = 20
_ANSWERED_IN_RUN = 0.9


def reached_by_queue(decisions: Sequence[Decision]) -> dict[str, float]:
    """By id, for items that were taken out of turn: when the queue would have handed them out.

    `records` are oldest first.
    """
    drawn = [(decision, sample) for decision in decisions if (sample := decision.review)]
    reached = {}
    # These go oldest first, so an item's turn came when any newer one's did.
    earliest = inf
    for decision, sample in reversed([pair for pair in drawn if pair[1].lane == "unsure"]):
        earliest = min(earliest, _turn(sample))
        if not sample.admitted and decision.feedback and earliest < inf:
            reached[decision.id] = earliest
    # These go newest first, so it came when an older one's did, if it was waiting by then.
    turns = [inf]
    for decision, sample in [pair for pair in drawn if pair[1].lane == "spot_check"]:
        insort(turns, _turn(sample))
        earliest = turns[bisect_left(turns, decision.time.timestamp())]
        if not sample.admitted and decision.feedback and earliest < inf:
            reached[decision.id] = earliest
    return reached


def in_answered_runs(decisions: Sequence[Decision]) -> list[str]:
    """The ids of draws whose neighbours are nearly all answered, so picking can't matter much."""
    ready = []
    for reason in ("spot_check", "uncertified", "unsure"):
        if drawn := [r for r in decisions if r.review and r.review.reason == reason]:
            run = np.ones(min(_RUN, len(drawn)))
            answered = np.convolve([r.feedback is not None for r in drawn], run, "valid")
            settled = np.convolve(answered >= _ANSWERED_IN_RUN * len(run), run) > 0
            ready += [
                decision.id
                for decision, in_run in zip(drawn, settled, strict=True)
                if in_run and decision.review and not decision.review.admitted
            ]
    return ready


def _turn(sample: ReviewSample) -> float:
    return sample.admitted if sample.admitted and not sample.in_run else inf
