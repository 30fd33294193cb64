"""When a queued decision becomes evidence, if the queue never handed it out.

Whoever picks what to label may be picking by outcome, so such a label can't simply count. Nor can
it simply be dropped: if people pick out the mistakes, what is left in the queue looks too good.
"""

from bisect import bisect_left, insort
from collections.abc import Sequence
from math import inf
from typing import get_args

import numpy as np

from service.domain.decisions import QueueReason, ReviewSample
from service.domain.labels import Record

_RUN = 20
_ANSWERED_IN_RUN = 0.9


def reached_by_queue(records: Sequence[Record]) -> dict[str, float]:
    """By id, for items that were taken out of turn: when the queue would have handed them out.

    `records` are oldest first.
    """
    drawn = [(record, sample) for record in records if (sample := record.review)]
    reached = {}
    # These go oldest first, so an item's turn came when any newer one's did.
    earliest = inf
    for record, sample in reversed([pair for pair in drawn if pair[1].lane == "unsure"]):
        earliest = min(earliest, _turn(sample))
        if not sample.admitted and record.feedback and earliest < inf:
            reached[record.id] = earliest
    # These go newest first, so it came when an older one's did, if it was waiting by then.
    turns = [inf]
    for record, sample in [pair for pair in drawn if pair[1].lane == "spot_check"]:
        insort(turns, _turn(sample))
        earliest = turns[bisect_left(turns, record.decision.time.timestamp())]
        if not sample.admitted and record.feedback and earliest < inf:
            reached[record.id] = earliest
    return reached


def in_answered_runs(records: Sequence[Record]) -> list[str]:
    """The ids of draws whose neighbours are nearly all answered, so picking can't matter much."""
    ready = []
    for reason in get_args(QueueReason):
        if drawn := [one for one in records if one.review and one.review.reason == reason]:
            run = np.ones(min(_RUN, len(drawn)))
            answered = np.convolve([one.feedback is not None for one in drawn], run, "valid")
            settled = np.convolve(answered >= _ANSWERED_IN_RUN * len(run), run) > 0
            ready += [
                record.id
                for record, in_run in zip(drawn, settled, strict=True)
                if in_run and record.review and not record.review.admitted
            ]
    return ready


def _turn(sample: ReviewSample) -> float:
    return sample.admitted if sample.admitted and not sample.in_run else inf
