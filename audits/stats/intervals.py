"""Intervals in closed form."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

from audits.stats.estimate import Estimate

Array = NDArray[Any]


def unit_mean(values: ArrayLike) -> Estimate:
    """The mean of values from 0 to 1, with Student's interval."""
    sample = np.asarray(values, dtype=float)
    mean = float(sample.mean())
    if len(sample) < 2:
        return Estimate(mean, 0.0, 1.0)
    half = float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample)))
    return Estimate(mean, max(mean - half, 0.0), min(mean + half, 1.0))


def weighted_share(hits: Array, weights: Array, heaviest: float) -> Estimate:
    """The share of hits among items that were each drawn with chance 1 / weight.

    The weighted totals of hits and of misses are each taken as gamma distributed. Both get half
    an item of the heaviest weight, since the miss that we haven't seen is likely a heavy one.
    With equal weights, this is the Jeffreys interval.
    """
    (shape, scale), (other_shape, other_scale) = (
        _gamma(weights[side], heaviest) for side in (hits, ~hits)
    )
    beta = betaincinv(shape, other_shape, [0.025, 0.975])
    low, high = scale * beta / (scale * beta + other_scale * (1 - beta))
    share = float(weights[hits].sum() / weights.sum())
    return Estimate(share, min(float(low), share), max(float(high), share))


def effective_count(weights: Array) -> float:
    """How many equally weighted items would tell as much."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def _gamma(weights: Array, heaviest: float) -> tuple[float, float]:
    mean = weights.sum() + heaviest / 2
    variance = (weights**2).sum() + heaviest**2 / 2
    return mean**2 / variance, variance / mean
