"""A certificate from another variant's labels keeps its promise."""

import pytest

from loadtest.simulations import replay as sim
from loadtest.simulations.scores import tied_scores


@pytest.mark.parametrize("case", ["split", "uneven", "examples"])
def test_what_misleads_a_pooled_sample_leaves_the_certificate_valid(case):
    (invalid, _, _), (if_pooled, _, _) = sim.replayed(tied_scores, {case}, 20)
    assert invalid <= 0.05 < if_pooled
