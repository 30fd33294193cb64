"""How often a certified threshold breaks its promise, and how much it automates."""

import warnings

import numpy as np
from mapie.risk_control import BinaryClassificationController

from loadtest.simulations.scores import smooth_scores, tied_scores
from policies.thresholds import certify, threshold_for

MAX_ERROR = 0.05


def mapie_threshold(scores, right):
    controller = BinaryClassificationController(
        lambda x: np.c_[1 - x, x], "precision", 1 - MAX_ERROR, 0.95, fwer_method="fixed_sequence"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return controller.calibrate(scores[:, None], right.astype(int)).best_predict_param


def thresholds(population, runs, labels=1000):
    """By method: the share of runs whose true error is too high, and the mean share automated."""
    rng = np.random.default_rng(1)
    scores, chance = population

    def outcome(threshold):
        accepted = scores >= (2 if threshold is None else threshold)
        return accepted.any() and 1 - chance[accepted].mean() > MAX_ERROR, accepted.mean()

    found = {"one look": [], "as served": [], "MAPIE": []}
    for _ in range(runs):
        drawn = rng.integers(len(scores), size=labels)
        right = rng.random(labels) < chance[drawn]
        checks = list(zip(scores[drawn].tolist(), right.tolist(), strict=True))
        found["one look"].append(outcome(threshold_for(checks, MAX_ERROR)))
        found["as served"].append(outcome(certify(checks, MAX_ERROR).threshold))
        found["MAPIE"].append(outcome(mapie_threshold(scores[drawn], right)))
    return {method: np.mean(outcomes, axis=0).tolist() for method, outcomes in found.items()}


def best_in_hindsight(population):
    scores, chance = population
    order = np.argsort(-scores)
    errors = np.cumsum(1 - chance[order]) / np.arange(1, len(scores) + 1)
    ends_a_tie = np.append(np.diff(scores[order]) != 0, True)
    return (np.flatnonzero(ends_a_tie & (errors <= MAX_ERROR)).max() + 1) / len(scores)


def simulated(kind):
    return kind(np.random.default_rng(0), 200_000)


def print_thresholds(name, population, runs):
    print(f"{name}: the best threshold in hindsight automates {best_in_hindsight(population):.1%}")
    for method, (overshoots, automated) in thresholds(population, runs).items():
        print(f"  {method:10} error over 5% in {overshoots:.1%} of runs; automates {automated:.1%}")


def report(runs):
    for name, kind in {"smooth scores": smooth_scores, "tied scores": tied_scores}.items():
        print_thresholds(name, simulated(kind), runs)
