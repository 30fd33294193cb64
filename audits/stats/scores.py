"""The scores of labelled predictions that are more than a mean."""

import numpy as np
from scipy import sparse

from audits.stats.bootstrap import Statistic
from audits.stats.intervals import Array


def macro_f1(gold: Array, predicted: Array, declared: int) -> Statistic:
    """The mean over all declared labels. One with no example and no prediction counts as 0."""
    seen, codes = np.unique(np.concatenate([gold, predicted]), return_inverse=True)
    truth, guess = np.split(codes, 2)
    ones = np.ones(len(gold))
    hits = _binned(truth, truth == guess, len(seen))
    mentions = _binned(truth, ones, len(seen)) + _binned(guess, ones, len(seen))

    def of_totals(totals: Array) -> Array:
        hit, mentioned = np.split(totals, 2)
        score: Array = (2 * hit / np.maximum(mentioned, 1)).sum(axis=0) / declared
        return score

    return Statistic(sparse.vstack([hits, mentions], format="csr"), of_totals)


def ece(probability: Array, correct: Array, bins: int) -> Statistic:
    """Expected calibration error of the top probability, from 0 to 1."""
    gaps = _binned(bin_of(probability, bins), probability - correct, bins)
    return Statistic(gaps, lambda totals: np.abs(totals).sum(axis=0) / len(correct))


def bin_of(probability: Array, bins: int) -> Array:
    """Equal bins, closed below; the last is closed above too."""
    # Rounded answers land on the edges, where float error must not decide the bin.
    return np.asarray(probability * bins + 1e-9, dtype=int).clip(max=bins - 1)


def _binned(bins: Array, values: Array, count: int) -> sparse.csr_array:
    cells = (bins, np.arange(len(bins)))
    return sparse.csr_array((values.astype(float), cells), shape=(count, len(bins)))
