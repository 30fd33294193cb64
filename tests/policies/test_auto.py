"""`rule: auto`. `make simulate` runs the simulations in full."""

import numpy as np
import pytest

from loadtest.simulations import auto as sim
from policies.auto import choose

RUNS = 100


@pytest.mark.parametrize(
    ("model", "wrong", "best"),
    [(sim.JEV_LIKE, "marginal", "flat"), (sim.LAYA_LIKE, "flat", "marginal")],
)
def test_auto_reaches_the_better_rule_within_300_labels(model, wrong, best):
    assert np.mean([rule == best for rule, _ in sim.chosen_rules(model, wrong, RUNS, 300)]) >= 0.95


def test_auto_stays_put_between_equal_rules():
    assert np.mean([moved for _, moved in sim.chosen_rules(sim.EQUAL, "hard", RUNS, 2000)]) <= 0.05


def test_auto_prefers_the_cheaper_of_two_equally_good_rules():
    outcomes = [{"runoff": True, "flat": True}] * 1500
    assert choose("runoff", outcomes, {"runoff": 2, "flat": 1}, 0.01).rule == "flat"
    assert choose("flat", outcomes, {"runoff": 2, "flat": 1}, 0.01).rule == "flat"
