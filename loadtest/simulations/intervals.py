"""How often a 95% interval holds the truth."""

from datetime import UTC, datetime

import numpy as np

from audits.slices import quality
from loadtest.simulations.scores import smooth_scores
from policies.pipelines import PASS_OR_FAIL
from service.review.evidence import weigh
from service.store.shelves import Draw, Feedback, Record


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


def report(runs):
    print(f"accuracy's interval covers the truth in {interval_coverage(runs):.1%} of runs")
