"""When a queued item's turn comes, and with it the moment from which it is evidence.

Whoever picks what to label may be picking by outcome, so a label that is given out of turn can't
simply count. Nor can it be dropped: if people pick out the mistakes, the rest look too good.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf
from operator import itemgetter
from typing import get_args

import numpy as np
from msgspec import structs

from audits.evidence.items import Draw, LabelledItem, QueueReason

_RUN, _OTHERS_ANSWERED = 20, 18
_ANSWERS_TO_PASS_OVER = 50

_Drawn = list[tuple[LabelledItem, Draw]]


def new_turns(items: Sequence[LabelledItem], now: float) -> dict[str, Draw]:
    """Return, by id, the draws whose turn has come though the queue never handed them out."""
    drawn = [(item, item.draw) for item in items if item.draw and item.source == "traffic"]
    if all(draw.turn is not None for _, draw in drawn):
        return {}
    turns = {
        item.id: structs.replace(draw, turn=now, in_run=True)
        for item, draw in _in_answered_runs(drawn)
    }
    for item, draw, moment in _reached_by_queue(drawn):
        if draw.turn is None and item.reference and moment < inf:
            turns[item.id] = structs.replace(draw, turn=moment)
    return turns


def with_turns(items: Sequence[LabelledItem], turns: dict[str, Draw]) -> list[LabelledItem]:
    return [replace(item, draw=turns[item.id]) if item.id in turns else item for item in items]


def in_turn(
    items: Sequence[LabelledItem], answers_to_pass_over: int = _ANSWERS_TO_PASS_OVER
) -> Iterator[tuple[LabelledItem, bool]]:
    """Yield the items in the order of their turns, each with whether all before it are settled.

    An item that a reviewer may still be working on is left out. An item that has been passed over
    stays in without a label, since it is the hard items that get skipped. So does an erased item.
    """
    turns = [(item.draw.turn, item) for item in items if item.draw and item.draw.turn is not None]
    answered_later, is_settled = sum(item.reference is not None for _, item in turns), True
    for _, item in sorted(turns, key=itemgetter(0)):
        if item.reference:
            answered_later -= 1
        elif answered_later < answers_to_pass_over and not item.is_erased:
            is_settled = False
            continue
        yield item, is_settled


def _reached_by_queue(drawn: _Drawn) -> Iterator[tuple[LabelledItem, Draw, float]]:
    """Yield each item with the time at which the queue would have handed it out, or infinity."""
    # Other items take their turns oldest first, so an item's came when a newer one's did. Draws
    # that a certificate waits for go ahead of unsure items, and so say nothing of those.
    earliest = {"unsure": inf, "uncertified": inf}
    for item, draw in reversed(drawn):
        if not draw.is_check:
            earliest[draw.reason] = min(earliest[draw.reason], _handed_out(draw))
            yield item, draw, earliest[draw.reason]
    # Spot checks go newest first, so a check's turn came when an older check's did, provided that
    # it was already waiting by then.
    moments = [inf]
    for item, draw in drawn:
        if draw.is_check:
            insort(moments, _handed_out(draw))
            yield item, draw, moments[bisect_left(moments, item.time)]


def _in_answered_runs(drawn: _Drawn) -> Iterator[tuple[LabelledItem, Draw]]:
    """Yield the draws whose neighbours are nearly all answered, so that picking can't matter.

    A draw's own answer has no say in that. If it had, an application that confirms only the right
    decisions would get just its luckiest stretches counted.
    """
    for reason in get_args(QueueReason):
        alike = [(item, draw) for item, draw in drawn if draw.reason == reason]
        is_answered = np.array([item.reference is not None for item, _ in alike], bool)
        if len(alike) < _RUN:
            in_run = np.full(len(alike), is_answered.all())
        else:
            is_picked = is_answered & [_handed_out(draw) == inf for _, draw in alike]
            # Where nothing was picked, an unanswered draw is only where the backlog begins.
            runs = _runs(is_answered).sum(axis=1) * _runs(is_picked).any(axis=1)
            fullest = _runs(np.pad(runs, _RUN - 1)).max(axis=1)
            in_run = fullest - is_answered >= _OTHERS_ANSWERED
        yield from (alike[at] for at in np.flatnonzero(in_run) if alike[at][1].turn is None)


def _runs(values: np.ndarray) -> np.ndarray:
    """Return a row for each run of consecutive values."""
    return np.lib.stride_tricks.sliding_window_view(values, _RUN)


def _handed_out(draw: Draw) -> float:
    """Return when the queue handed the item out, or infinity if it has not."""
    return inf if draw.turn is None or draw.in_run else draw.turn
