"""Intervals hold the truth. `make simulate` runs the simulations in full."""

from loadtest.simulations import intervals as sim

RUNS = 100


def test_the_interval_covers_the_true_accuracy_when_reviewers_see_mostly_unsure_items():
    assert 0.9 <= sim.interval_coverage(RUNS, decisions=4000) < 1
