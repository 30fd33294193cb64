"""Two variants' accuracy on the stored labels that both can be tested on."""

from collections.abc import Sequence

from audits.comparison import paired_accuracy, takes_uniform_only
from audits.observations import NONE_OF_THESE, Observation
from audits.paired_figures import PairedAccuracy
from service.review.evidence import Evidence
from service.review.weighing import Weighed


def compare_on_labels(
    served: Sequence[Evidence], old: Weighed, new: Weighed, untestable: int = 0
) -> PairedAccuracy | None:
    """`served` is the old variant's evidence."""
    right = {one.ref: _is_right(one) for one in (*new.counted, *new.volunteered)}
    texts = {one.id: one.text for one in served if not one.is_seen}
    uniform = {one.ref for one in old.counted if one.uniform}
    # One row for each input, and a uniform one if there is any.
    rows = {
        texts[one.ref]: (one.ref in uniform, (_is_right(one), right[one.ref]))
        for one in sorted([*old.counted, *old.volunteered], key=lambda one: one.ref in uniform)
        if one.ref in right and one.ref in texts
    }.values()
    if not rows:
        return None
    only = takes_uniform_only([is_uniform for is_uniform, _ in rows])
    return paired_accuracy(
        [pair for is_uniform, pair in rows if is_uniform or not only],
        uniform=only,
        untestable=untestable,
    )


def _is_right(one: Observation) -> bool:
    """Where no label fits, it is right to doubt the input."""
    doubted = bool(one.rule_scores and one.rule_scores.doubt)
    return doubted if one.gold == NONE_OF_THESE else one.right
