"""Whether a group of inputs is significantly worse than the rest."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import scipy  # loads `stats` on first use, which most reports never reach

from audits.observations import Observation
from audits.results import Measure
from audits.sequential import anytime_p_value
from audits.summary import Moments

# One 5% risk in all. Most of it goes to accuracy, since labels are scarcer than decisions.
_RISKS: dict[Measure, float] = {"accuracy": 0.04, "coherence": 0.005, "review": 0.005}
LEAST_OBSERVATIONS = 5
# With enough traffic, any two slices differ; a smaller excess than this is not worth a flag.
_MATERIAL: dict[Measure, float] = {"accuracy": 0.0, "coherence": 0.05, "review": 0.1}

_Group = TypeVar("_Group")
# A group that is named by its dimensions, each with its value.
_Values = TypeVar("_Values", bound=tuple[tuple[str, str], ...])


def compare_accuracy(
    labelled: Sequence[Observation], members: Mapping[_Values, Sequence[int]], one_look: bool
) -> dict[_Values, float]:
    """The rest is known from the uniform labels, and a group from its own checks too."""
    uniform = [one for one in labelled if one.uniform]
    errors = Moments(len(uniform), sum(not one.right for one in uniform))
    p_values: dict[_Values, float] = {}
    for key, places in members.items():
        dimensions = {dimension for dimension, _ in key}
        own = [labelled[at] for at in places]
        fair = [one for one in own if one.uniform or not dimensions.isdisjoint(one.within)]
        extra = [not one.right for one in fair if not one.uniform]
        whole = Moments(errors.count + len(extra), errors.total + sum(extra))
        sums = Moments(len(fair), sum(not one.right for one in fair))
        p_values |= compare_sums("accuracy", whole, {key: sums}, one_look)
    return p_values


def compare_sums(
    measure: Measure, traffic: Moments, slices: Mapping[_Group, Moments], one_look: bool
) -> dict[_Group, float]:
    total, whole = traffic.count, traffic.total
    p_values = {}
    for key, one in slices.items():
        size, own = one.count, one.total
        if min(size, total - size) < LEAST_OBSERVATIONS:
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


def significant(measure: Measure, p_values: Mapping[_Group, float], part: float = 1) -> set[_Group]:
    """This part of the measure's risk is divided among the tests (Bonferroni)."""
    risk = _RISKS[measure] * part
    return {key for key, p_value in p_values.items() if p_value * len(p_values) <= risk}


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
