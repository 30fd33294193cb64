"""What the order audit says of a model whose flips are known."""

import numpy as np

from audits.stability import summarise
from audits.stats.sampling import covering_sample
from audits.trials import Tally, Trial
from loadtest.simulations.intervals import Coverage, show

RERUNS = 4


def audit(rng, customers, flips, size):
    """One run's trials, given each input's customer and how many of its reruns flip."""
    return [
        Trial(
            str(at),
            {"customer": str(customers[at])},
            weight,
            "model",
            {"order": {"served": Tally(RERUNS, int(flips[at]), flips[at] / 2)}},
            0,
        )
        for at, weight in covering_sample([[one] for one in customers], size, rng)
    ]


def draw_flips(rng, ratios):
    """Flips come together: an input is either steady, or flips in 3 of 4 reruns on average."""
    return rng.binomial(RERUNS, 0.75 * (rng.random(len(ratios)) < ratios / 0.75))


def pooled_flips(runs, audits=16, size=200, inputs=1000):
    """The mean pooled flip ratio, the truth, and the intervals' coverage. A small customer flips
    often and is drawn in almost every run, and the large one seldom."""
    rng, coverage, found = np.random.default_rng(7), Coverage(), []
    customers = np.arange(inputs) < inputs // 20
    ratios = np.where(customers, 0.6, 0.012)
    for _ in range(runs):
        flips = draw_flips(rng, ratios)
        trials = [one for _ in range(audits) for one in audit(rng, customers.tolist(), flips, size)]
        served = summarise(trials).order["served"]
        coverage.add(
            {"flip ratio": served.flip_ratio, "TV": served.tv},
            {"flip ratio": ratios.mean(), "TV": ratios.mean() / 2},
        )
        found.append(served.flip_ratio.value)
    return np.mean(found), ratios.mean(), coverage


def naming(runs, first_ratio=0.15, size=500):
    """Of 50 customers with 15% flips, but for the first: how often one that is really worse is
    named, and how often one that is not."""
    rng, first, others = np.random.default_rng(8), 0, 0
    customers = np.arange(2000) % 50
    for _ in range(runs):
        flips = draw_flips(rng, np.where(customers == 0, first_ratio, 0.15))
        findings = summarise(audit(rng, customers.tolist(), flips, size)).findings
        named = {line.split('"')[1] for line in findings if line.startswith("Order matters most")}
        real = {"0"} if first_ratio > 0.15 else set()
        first, others = first + bool(named & real), others + bool(named - real)
    return first / runs, others / runs


def report(runs):
    pooled, truth, coverage = pooled_flips(runs)
    print(f"pooled flip ratio after 16 audits of 200 inputs: {pooled:.2%}, against {truth:.2%}")
    show([coverage, *(pooled_flips(runs, 1, size)[2] for size in (10, 30, 200))])
    print(f"one of 50 identical customers is named in {naming(runs)[1]:.1%} of runs")
    print(f"one with 70% flips, among 15%, is named in {naming(runs, 0.7)[0]:.1%} of runs")
