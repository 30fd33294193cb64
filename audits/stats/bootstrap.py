"""The bootstrap. Every statistic is a function of column totals, so a resample is one product."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from audits.stats.estimate import Estimate, wilson
from audits.stats.intervals import Array

RESAMPLES = 10_000

_SEED = 20260
# Examples times resamples held at once, which bounds the memory.
_BLOCK = 500_000
_LEAST_BLOCK_WIDTH = 16
# Drawing within a stratum of n keeps (n - 1) / n of its variance.
_LEAST_MEAN_STRATUM = 4

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Statistic:
    # A row for each term, and a column for each example.
    terms: sparse.csr_array
    # From the totals of the terms, with a column for each resample, to a value for each.
    of_totals: Callable[[Array], Array]


@dataclass(frozen=True, slots=True)
class Draws:
    value: float
    resampled: Array

    def __sub__(self, other: "Draws") -> "Draws":
        """The difference within each resample."""
        return Draws(self.value - other.value, self.resampled - other.resampled)

    def estimate(self) -> Estimate:
        low, high = np.nanpercentile(self.resampled, [2.5, 97.5])
        return Estimate(self.value, float(low), float(high))

    def share(self, count: float) -> Estimate:
        """For a share of `count` examples: where no resample differs, a Wilson bound."""
        estimate = self.estimate()
        return wilson(self.value, count) if estimate.high - estimate.low < 1e-12 else estimate


def ratio(numerators: ArrayLike, denominators: ArrayLike) -> Statistic:
    terms = sparse.csr_array(np.array([numerators, denominators], dtype=float))
    return Statistic(terms, lambda totals: totals[0] / totals[1])


def mean(values: ArrayLike) -> Statistic:
    terms = sparse.csr_array(np.array([values], dtype=float))
    return Statistic(terms, lambda totals: totals[0] / terms.shape[1])


def can_stratify(strata: Array) -> bool:
    return len(strata) >= _LEAST_MEAN_STRATUM * len(np.unique(strata))


def bootstrap(
    statistics: Mapping[_Key, Statistic], strata: Array | None = None, resamples: int = RESAMPLES
) -> dict[_Key, Draws]:
    """Every statistic on the same seeded resamples, drawn within each stratum if there are any."""
    stacked = sparse.vstack([statistic.terms for statistic in statistics.values()], format="csc")
    bounds = np.cumsum([statistic.terms.shape[0] for statistic in statistics.values()])[:-1]
    size = stacked.shape[1]

    def evaluate(counts: Array) -> list[Array]:
        parts = zip(statistics.values(), np.split(stacked @ counts, bounds), strict=True)
        with np.errstate(invalid="ignore"):  # a subgroup can be absent from a resample
            return [statistic.of_totals(totals) for statistic, totals in parts]

    values = evaluate(np.ones((size, 1)))
    blocks = _counts(np.zeros(size, int) if strata is None else strata, resamples)
    resampled = np.concatenate([evaluate(counts) for counts in blocks], axis=1)
    return {
        key: Draws(float(value[0]), draws)
        for key, value, draws in zip(statistics, values, resampled, strict=True)
    }


def _counts(strata: Array, resamples: int) -> Iterator[Array]:
    """How often each example is drawn: a column for each resample, a block at a time."""
    generator = np.random.default_rng(_SEED)
    order = np.argsort(strata, kind="stable")
    _, firsts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    first, size = np.repeat(firsts, sizes)[:, None], np.repeat(sizes, sizes)[:, None]
    block = max(_BLOCK // len(strata), _LEAST_BLOCK_WIDTH)
    for done in range(0, resamples, block):
        width = min(block, resamples - done)
        drawn = order[first + (generator.random((len(strata), width)) * size).astype(np.intp)]
        cells = (drawn * width + np.arange(width)).ravel()
        yield np.bincount(cells, minlength=cells.size).reshape(-1, width).astype(float)
