"""Seeded simulations of what Branchwise promises about labels. The tests run them small."""

import warnings
from datetime import UTC, datetime

import numpy as np
import typer
from mapie.risk_control import BinaryClassificationController

from audits.items import Item, Pick
from audits.slices import quality, slice_up
from policies.choice import choose
from policies.pipelines import PASS_OR_FAIL
from policies.thresholds import certify, threshold_for
from service.review.evidence import weigh
from service.store.shelves import Draw, Feedback, Record

MAX_ERROR = 0.05


def smooth_scores(rng, size):
    """Scores, and each item's chance of being right."""
    scores = rng.beta(2, 0.5, size)
    return scores, scores


def tied_scores(rng, size):
    """Two decimals, and half of them exactly 1.0, as Jev's are."""
    unsure = np.minimum(rng.beta(4, 1.2, size).round(2), 0.99)
    scores = np.where(rng.random(size) < 0.5, 1.0, unsure)
    return scores, np.minimum(scores, 0.985)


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


# By rule: accuracy, and tokens a decision.
JEV_LIKE = {"hard": (0.65, 1), "marginal": (0.68, 1), "flat": (0.88, 1), "runoff": (0.78, 2)}
LAYA_LIKE = {"hard": (0.34, 1), "marginal": (0.44, 1), "flat": (0.24, 1), "runoff": (0.36, 2)}
EQUAL = dict.fromkeys(JEV_LIKE, (0.7, 1))


def chosen_rules(model, default, runs, labels):
    """What `auto` serves at the end of each run, and whether it ever switched."""
    rng = np.random.default_rng(2)
    accuracy, costs = zip(*model.values(), strict=True)
    choices = []
    for _ in range(runs):
        # Half of the time, a rule's luck is the item's, which it shares with the others.
        own = rng.random((labels, len(model)))
        luck = np.where(rng.random(own.shape) < 0.5, rng.random((labels, 1)), own)
        outcomes = [dict(zip(model, row, strict=True)) for row in (luck < accuracy).tolist()]
        choices.append(choose(default, outcomes, dict(zip(model, costs, strict=True)), 0.01))
    return [(choice.rule, not choice.reason.startswith("no rule")) for choice in choices]


def interval_coverage(runs, decisions=10_000, spot_checks=0.02, answered=0.5):
    """How often the interval holds the true accuracy, where reviewers answer every spot check and
    some of the unsure items."""
    rng, covered = np.random.default_rng(3), 0
    for _ in range(runs):
        scores, chance = smooth_scores(rng, decisions)
        right, unsure = rng.random(decisions) < chance, scores < 0.5
        spot = rng.random(decisions) < spot_checks
        records = [
            _record(
                right[at], unsure[at], spot[at], spot_checks, spot[at] or rng.random() < answered
            )
            for at in np.flatnonzero(unsure | spot)
        ]
        accuracy = quality(weigh(records, PASS_OR_FAIL)[0]).accuracy
        covered += accuracy.low <= right.mean() <= accuracy.high
    return covered / runs


def _record(right, unsure, spot, rate, answered):
    now, gold = datetime.now(UTC), "pass" if right else "fail"
    blank = dict.fromkeys(Record.__struct_fields__)
    return Record(
        **blank
        | {"time": now, "characters": 1, "segments": {}, "path": ("pass",)}
        | {
            "action": "review" if unsure else "accept",
            "review": Draw("spot_check" if spot else "unsure", 1 if unsure else rate, [], 1),
            "feedback": Feedback(gold, (gold,), "simulation", now) if answered else None,
        }
    )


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


def print_thresholds(name, population, runs):
    print(f"{name}: the best threshold in hindsight automates {best_in_hindsight(population):.1%}")
    for method, (overshoots, automated) in thresholds(population, runs).items():
        print(f"  {method:10} error over 5% in {overshoots:.1%} of runs; automates {automated:.1%}")


def main(runs: int = 400):
    for name, kind in {"smooth scores": smooth_scores, "tied scores": tied_scores}.items():
        print_thresholds(name, simulated(kind), runs)
    for name, model, wrong, best in [
        ("Jev-like", JEV_LIKE, "marginal", "flat"),
        ("Laya-like", LAYA_LIKE, "flat", "marginal"),
    ]:
        reached = [rule == best for rule, _ in chosen_rules(model, wrong, runs, 300)]
        print(f"auto, {name}: serves {best} at 300 labels in {np.mean(reached):.1%} of runs")
    switched = [moved for _, moved in chosen_rules(EQUAL, "marginal", runs, 5000)]
    print(f"auto, equal rules: switches within 5,000 labels in {np.mean(switched):.1%} of runs")
    print(f"accuracy's interval covers the truth in {interval_coverage(runs):.1%} of runs")
    first = [names[:1] == ["0"] for names in flagged_segments(runs, 0.4)]
    print(f"a hole is named first in {np.mean(first):.1%} of runs")
    alarms = [bool(names) for names in flagged_segments(runs, 0.97)]
    print(f"with no hole, something is flagged in {np.mean(alarms):.1%} of runs")


if __name__ == "__main__":
    typer.run(main)
