"""Every figure by slice, and the holes that an average hides."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest

import numpy as np
from scipy.stats import hypergeom, pearson3

from audits.items import COARSE, Item
from audits.results import Quality, Slice
from audits.rules import BINS
from audits.stats.estimate import Estimate, wilson
from audits.stats.intervals import Array, unit_mean, weighted_share
from audits.stats.scores import bin_of

_RISK = 0.05
_LEAST_ITEMS = 5
_MOST_PER_DIMENSION = 500
# With enough traffic, any two slices differ; a smaller excess of parent TV is not worth a flag.
_MATERIAL_TV = 0.05

_Key = tuple[str, str]


def quality(labelled: Sequence[Item], heaviest: float | None = None) -> Quality:
    """Reviewed items alone misstate accuracy, so there is no estimate without uniform ones."""
    if sum(item.uniform for item in labelled) < min(_LEAST_ITEMS, len(labelled) or 1):
        return Quality(len(labelled), None, None, None)
    right = np.array([item.right for item in labelled])
    weights = np.array([item.weight for item in labelled])
    accuracy = weighted_share(right, weights, heaviest or weights.max())
    probability = np.array([item.served.probability for item in labelled], dtype=float)
    if np.isnan(probability).any():
        return Quality(len(labelled), accuracy, None, None)
    stated = float(np.average(probability, weights=weights))
    gap = Estimate(stated - accuracy.value, stated - accuracy.high, stated - accuracy.low)
    by_bin = np.bincount(bin_of(probability, BINS), weights * (probability - right))
    return Quality(len(labelled), accuracy, gap, float(np.abs(by_bin).sum() / weights.sum()))


def slice_up(traffic: Sequence[Item], labelled: Sequence[Item]) -> list[Slice]:
    """Every slice of some size, the worst first.

    Accuracy is tested on the uniform items by Fisher's exact test, and coherence by its mean. Each
    test is of a slice against the rest, and all share one 5% risk (Bonferroni).
    """
    decided, judged = _members(traffic), _members(labelled)
    heaviest = max((item.weight for item in labelled), default=1.0)
    slices = {
        key: _describe(
            key,
            [traffic[at] for at in decided.get(key, [])],
            [labelled[at] for at in judged.get(key, [])],
            heaviest,
        )
        for key in _large_enough(decided, judged)
    }
    holes = _test_accuracy(labelled, {key: judged[key] for key in slices if key in judged})
    rifts = _test_coherence(traffic, {key: decided[key] for key in slices if key in decided})
    bar = _RISK / max(len(holes) + len(rifts), 1)
    for key, one in slices.items():
        if holes.get(key, 1) <= bar:
            one.worse.append("accuracy")
        if rifts.get(key, 1) <= bar:
            one.worse.append("coherence")

    def concern(key: _Key) -> tuple[bool, bool, float, float]:
        worse, tv = slices[key].worse, slices[key].parent_tv
        return "accuracy" not in worse, not worse, holes.get(key, 1), -tv.low if tv else 0

    return [slices[key] for key in sorted(slices, key=concern)]


def _members(items: Sequence[Item]) -> dict[_Key, list[int]]:
    members = defaultdict(list)
    for position, item in enumerate(items):
        for key in item.slices.items():
            members[key].append(position)
    return dict(members)


def _large_enough(decided: dict[_Key, list[int]], judged: dict[_Key, list[int]]) -> list[_Key]:
    sizes = defaultdict(list)
    for key in decided | judged:
        size = max(len(decided.get(key, [])), len(judged.get(key, [])))
        if size >= _LEAST_ITEMS:
            sizes[key[0]].append((size, key))
    return [key for found in sizes.values() for _, key in nlargest(_MOST_PER_DIMENSION, found)]


def _describe(key: _Key, traffic: list[Item], labelled: list[Item], heaviest: float) -> Slice:
    tvs = [item.coherence.parent_tv for item in traffic if item.coherence]
    by_rule = defaultdict(list)
    for item in labelled:
        if item.uniform and item.reading:
            for rule, pick in item.reading.picks.items():
                by_rule[rule].append(pick.label == item.gold)
    return Slice(
        *key,
        decisions=len(traffic),
        review_share=share([not item.accepted for item in traffic]),
        parent_tv=unit_mean(tvs) if tvs else None,
        quality=quality(labelled, heaviest),
        rules={
            rule: found
            for rule, right in by_rule.items()
            if rule != COARSE and (found := share(right))
        },
        worse=[],
    )


def share(flags: Sequence[bool]) -> Estimate | None:
    return wilson(sum(flags) / len(flags), len(flags)) if flags else None


def _test_accuracy(labelled: Sequence[Item], members: dict[_Key, list[int]]) -> dict[_Key, float]:
    uniform = np.array([item.uniform for item in labelled], bool)
    wrong = uniform & np.array([not item.right for item in labelled], bool)
    counts = {key: (wrong[own].sum(), uniform[own].sum()) for key, own in members.items()}
    return {
        key: float(hypergeom.sf(errors - 1, uniform.sum(), wrong.sum(), size))
        for key, (errors, size) in counts.items()
        if 0 < size < uniform.sum()
    }


def _test_coherence(traffic: Sequence[Item], members: dict[_Key, list[int]]) -> dict[_Key, float]:
    """How likely a random slice of the same size is to have as high a mean, by the first three
    moments of that mean: parent TV is too skewed for two."""
    tv: Array = np.array([item.coherence and item.coherence.parent_tv for item in traffic], float)
    measured = ~np.isnan(tv)
    total = measured.sum()
    if total < 2 * _LEAST_ITEMS or not (variance := tv[measured].var()):
        return {}
    centred = tv - tv[measured].mean()
    skew = (centred[measured] ** 3).mean() / variance**1.5
    p_values = {}
    for key, positions in members.items():
        own = centred[positions][measured[positions]]
        if _LEAST_ITEMS <= (size := len(own)) < total:
            rest = (total - size) / (total - 1)
            own_skew = skew * (total - 2 * size) / (total - 2) / np.sqrt(size * rest)
            p_value = pearson3.sf(own.mean() / np.sqrt(variance / size * rest), own_skew)
            material = own.mean() * total / (total - size) >= _MATERIAL_TV
            p_values[key] = float(p_value) if material else 1.0
    return p_values
