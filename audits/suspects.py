"""Segments whose latest labels look bad, but are too few to flag them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import log

from audits.observations import Observation

# A suspect may be a hole: this much of the way from the usual error rate to all wrong.
_HOLE = 0.5
# The log odds of that, above which a segment is a suspect, and above which a likely hole.
_SUSPECT, _LIKELY = 0.5, 4.0
# How many more labels each is worth at a time.
_FOR_SUSPECT, _FOR_LIKELY = 3, 8


def labels_wanted(
    labelled: Sequence[Observation], dimensions: Collection[str]
) -> dict[tuple[str, str], int]:
    """By dimension and value. `labelled` are oldest first.

    The odds are a CUSUM's, so a good past doesn't hide a segment that has just gone bad. They
    only steer the sampling: the slice tests stay valid whatever it does.
    """
    errors = [not one.right for one in labelled if one.uniform]
    usual = (sum(errors) + 1) / (len(errors) + 20)
    hole = usual + (1 - usual) * _HOLE
    steps = {False: log(hole / usual), True: log((1 - hole) / (1 - usual))}
    odds: dict[tuple[str, str], float] = defaultdict(float)
    for one in labelled:
        for key in one.slices.items():
            if key[0] in dimensions and (one.uniform or key[0] in one.within):
                odds[key] = max(odds[key] + steps[one.right], 0)
    return {
        key: _FOR_LIKELY if own > _LIKELY else _FOR_SUSPECT
        for key, own in odds.items()
        if own > _SUSPECT
    }
