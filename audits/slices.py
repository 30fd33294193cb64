"""Every figure by slice, and the underperforming slices that an average hides."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from heapq import nlargest

import numpy as np
import scipy  # loads `stats` on first use, which most reports never reach

from audits.observations import COARSE, Observation
from audits.results import Measure, Quality, Slice
from audits.rules import BINS
from audits.sequential import anytime_p_value
from audits.stats.estimate import Estimate, wilson
from audits.stats.intervals import Array, mean_of_sums, weighted_share
from audits.stats.scores import bin_of
from audits.summary import Counts, Moments, Summary
from policies.coherence import Scope

# One 5% risk in all. Most of it goes to accuracy, since labels are scarcer than decisions.
_RISKS: dict[Measure, float] = {"accuracy": 0.04, "coherence": 0.005, "review": 0.005}
_LEAST_OBSERVATIONS = 5
_MOST_PER_DIMENSION = 500
# With enough traffic, any two slices differ; a smaller excess than this is not worth a flag.
_MATERIAL: dict[Measure, float] = {"accuracy": 0.0, "coherence": 0.05, "review": 0.1}

_Key = tuple[str, str]


def quality(labelled: Sequence[Observation], heaviest: float | None = None) -> Quality:
    """Reviewed decisions alone misstate accuracy, so there is no estimate without uniform ones."""
    if sum(observation.uniform for observation in labelled) < min(
        _LEAST_OBSERVATIONS, len(labelled) or 1
    ):
        return Quality(len(labelled), None, None, None)
    right = np.array([observation.right for observation in labelled])
    weights = np.array([observation.weight for observation in labelled])
    accuracy = weighted_share(right, weights, heaviest or weights.max())
    probability = np.array(
        [observation.served.probability for observation in labelled], dtype=float
    )
    if np.isnan(probability).any():
        return Quality(len(labelled), accuracy, None, None)
    stated = float(np.average(probability, weights=weights))
    gap = Estimate(stated - accuracy.value, stated - accuracy.high, stated - accuracy.low)
    by_bin = np.bincount(bin_of(probability, BINS), weights * (probability - right))
    return Quality(len(labelled), accuracy, gap, float(np.abs(by_bin).sum() / weights.sum()))


def slice_up(
    traffic: Summary,
    labelled: Sequence[Observation],
    sample: Summary | None = None,
    *,
    one_look: bool = False,
) -> list[Slice]:
    """Every slice of some size, the worst first.

    Each is tested against the rest: for accuracy on the uniform labels, and for coherence and the
    share sent to review on the traffic. The tests stay valid when they are repeated as data
    arrives. `one_look` takes fixed-sample tests, which have more power but may run only once.

    `sample` has further slices, known from only some of the traffic. They are tested within it.
    """
    sample = sample or Summary()
    sampled, with_label, scope = dict(sample.by_slice()), _members(labelled), traffic.scope
    decided = dict(traffic.by_slice()) | sampled
    heaviest = max((observation.weight for observation in labelled), default=1.0)
    counts = {key: decided.get(key, Counts()) for key in _large_enough(decided, with_label)}
    slices = {
        key: _describe(key, own, scope, [labelled[at] for at in with_label.get(key, [])], heaviest)
        for key, own in counts.items()
    }
    errors = np.array([not one.right if one.uniform else None for one in labelled], float)

    def test(measure: Measure, sums: Callable[[Counts], Moments]) -> dict[_Key, float]:
        whole = {key: sums(own) for key, own in counts.items() if key not in sampled}
        partial = {key: sums(own) for key, own in counts.items() if key in sampled}
        return _compare_sums(measure, sums(traffic.whole), whole, one_look) | _compare_sums(
            measure, sums(sample.whole), partial, one_look
        )

    p_values: dict[Measure, dict[_Key, float]] = {
        "accuracy": compare(
            "accuracy", errors, {k: with_label.get(k, []) for k in slices}, one_look
        ),
        "coherence": test("coherence", lambda own: own.parent_tv.get(scope, Moments())),
        "review": test("review", lambda own: Moments(own.decisions, own.reviewed)),
    }
    flagged = {measure: significant(measure, found) for measure, found in p_values.items()}
    for key, one in slices.items():
        one.from_sample = key in sampled
        one.tested = [measure for measure in p_values if key in p_values[measure]]
        one.worse = [measure for measure in flagged if key in flagged[measure]]

    def concern(key: _Key) -> tuple[float, ...]:
        worse, tv, accuracy = slices[key].worse, slices[key].parent_tv, slices[key].quality.accuracy
        # Most p-values are 1, so the intervals order those slices.
        bounds = accuracy.high if accuracy else 1, -tv.low if tv else 0
        least = min((found[key] for found in p_values.values() if key in found), default=1)
        return "accuracy" not in worse, not worse, p_values["accuracy"].get(key, 1), least, *bounds

    return [slices[key] for key in sorted(slices, key=concern)]


def count(traffic: Summary, labelled: Sequence[Observation], sample: Summary) -> int:
    """How many slices there are, whatever their size."""
    return len({*dict(traffic.by_slice()), *dict(sample.by_slice()), *_members(labelled)})


def _members(observations: Sequence[Observation]) -> dict[_Key, list[int]]:
    members = defaultdict(list)
    for position, observation in enumerate(observations):
        for key in observation.slices.items():
            members[key].append(position)
    return dict(members)


def _large_enough(decided: dict[_Key, Counts], with_label: dict[_Key, list[int]]) -> list[_Key]:
    sizes = defaultdict(list)
    for key in [*decided, *(key for key in with_label if key not in decided)]:
        size = max(decided.get(key, Counts()).decisions, len(with_label.get(key, [])))
        if size >= _LEAST_OBSERVATIONS:
            sizes[key[0]].append((size, key))
    return [key for found in sizes.values() for _, key in nlargest(_MOST_PER_DIMENSION, found)]


def _describe(
    key: _Key, traffic: Counts, scope: Scope, labelled: list[Observation], heaviest: float
) -> Slice:
    by_rule = defaultdict(list)
    for observation in labelled:
        if observation.uniform and observation.rule_scores:
            for rule, pick in observation.rule_scores.picks.items():
                by_rule[rule].append(pick.label == observation.gold)
    return Slice(
        *key,
        decisions=traffic.decisions,
        review_share=review_share(traffic),
        parent_tv=parent_tv(traffic, scope),
        quality=quality(labelled, heaviest),
        rules={
            rule: found
            for rule, right in by_rule.items()
            if rule != COARSE and (found := share(right))
        },
        worse=[],
        coherence_measured=traffic.parent_tv.get(scope, Moments()).count,
    )


def review_share(counts: Counts) -> Estimate | None:
    return (
        wilson(counts.reviewed / counts.decisions, counts.decisions) if counts.decisions else None
    )


def parent_tv(counts: Counts, scope: Scope) -> Estimate | None:
    tv = counts.parent_tv.get(scope)
    return mean_of_sums(tv.count, tv.total, tv.squares) if tv else None


def share(flags: Sequence[bool]) -> Estimate | None:
    return wilson(sum(flags) / len(flags), len(flags)) if flags else None


def compare(
    measure: Measure, values: Array, members: Mapping[_Key, Sequence[int]], one_look: bool = False
) -> dict[_Key, float]:
    """A p-value for each slice that can be tested. Higher values are worse; NaN is unmeasured."""
    known, filled = ~np.isnan(values), np.nan_to_num(values)
    sums = {
        key: Moments(int(known[at].sum()), float(filled[at].sum())) for key, at in members.items()
    }
    return _compare_sums(measure, Moments(int(known.sum()), float(filled.sum())), sums, one_look)


def _compare_sums(
    measure: Measure, traffic: Moments, slices: Mapping[_Key, Moments], one_look: bool
) -> dict[_Key, float]:
    total, whole = traffic.count, traffic.total
    p_values = {}
    for key, one in slices.items():
        size, own = one.count, one.total
        if min(size, total - size) < _LEAST_OBSERVATIONS:
            continue
        if own / size - (whole - own) / (total - size) <= _MATERIAL[measure]:
            p_values[key] = 1.0
        elif not one_look:
            p_values[key] = anytime_p_value(own, size, whole - own, total - size)
        elif measure == "coherence":
            p_values[key] = _p_value_of_mean(own / size, size, traffic)
        else:  # Fisher's exact test
            p_values[key] = float(
                scipy.stats.hypergeom.sf(round(own) - 1, total, round(whole), size)
            )
    return p_values


def significant(measure: Measure, p_values: Mapping[_Key, float]) -> set[_Key]:
    """The measure's risk is divided among its tests (Bonferroni)."""
    return {key for key, p_value in p_values.items() if p_value * len(p_values) <= _RISKS[measure]}


def _p_value_of_mean(mean: float, size: int, values: Moments) -> float:
    """How likely a random slice of the same size is to have as high a mean, by the first three
    moments of that mean: parent TV is too skewed for two."""
    total, centre = values.count, values.total / values.count
    variance = values.squares / total - centre**2
    skew = (values.cubes / total - 3 * centre * variance - centre**3) / variance**1.5
    rest = (total - size) / (total - 1)
    own_skew = skew * (total - 2 * size) / (total - 2) / np.sqrt(size * rest)
    z = (mean - centre) / np.sqrt(variance / size * rest)
    return float(scipy.stats.pearson3.sf(z, own_skew))
