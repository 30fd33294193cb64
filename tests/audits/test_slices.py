import numpy as np

from audits.items import Item, Pick
from audits.slices import slice_up
from loadtest.simulations import slices as sim
from policies.coherence import Coherence


def flagged(segments, parent_tvs):
    items = [
        Item(
            "",
            Pick("a", 1),
            True,
            {"c": str(segment)},
            Coherence("all", tv, 0, None, (0, 1), "", True),
        )
        for segment, tv in zip(segments, parent_tvs, strict=True)
    ]
    return [one.segment for one in slice_up(items, []) if one.worse]


def test_a_slice_is_flagged_where_only_half_of_it_is_incoherent():
    assert flagged(["odd"] * 30 + ["usual"] * 210, [0.87, 0.02] * 15 + [0.03] * 210) == ["odd"]


def test_skewed_figures_alone_flag_nothing():
    rng = np.random.default_rng(0)
    alarms = [bool(flagged(rng.integers(30, size=400), rng.beta(0.2, 2, 400))) for _ in range(150)]
    assert np.mean(alarms) <= 0.05


def test_a_hole_is_named_first_and_nothing_else_is():
    assert np.mean([names[:1] == ["0"] for names in sim.flagged_segments(40, 0.4)]) >= 0.95
    assert np.mean([bool(names) for names in sim.flagged_segments(100, 0.97)]) <= 0.05
