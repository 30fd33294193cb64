"""Whether a slice with low accuracy is flagged, and no other."""

import numpy as np

from audits.items import Item, Pick
from audits.slices import slice_up


def flagged_segments(runs, hole_accuracy):
    """The slices named in each run, in order. Segment 0 has 3% of the items."""
    rng, named = np.random.default_rng(4), []
    for _ in range(runs):
        segments = np.append(np.zeros(60, int), rng.integers(1, 51, 1940))
        right = rng.random(2000) < np.where(segments == 0, hole_accuracy, 0.97)
        items = [
            Item("", Pick("a", 0.9), True, {"customer": str(segment)}, gold="a" if hit else "b")
            for segment, hit in zip(segments, right, strict=True)
        ]
        named.append([one.segment for one in slice_up(items, items) if one.worse])
    return named


def report(runs):
    first = [names[:1] == ["0"] for names in flagged_segments(runs, 0.4)]
    print(f"a hole is named first in {np.mean(first):.1%} of runs")
    alarms = [bool(names) for names in flagged_segments(runs, 0.97)]
    print(f"with no hole, something is flagged in {np.mean(alarms):.1%} of runs")
