"""Time and memory of every score and interval, on one core."""

import os
import resource
import time

import numpy as np
import typer

from audits import report_builder
from audits.observations import Observation, Pick, RuleScores
from audits.results import Cost, Report
from policies.coherence import Coherence
from policies.rules import RULES
from policies.taxonomy import NodeSpec, Taxonomy


def synthetic_item(rng, leaves, gold):
    def pick(label):
        return Pick(
            label if rng.random() < 0.7 else rng.choice(leaves).name, rng.random(), rng.random()
        )

    picks = {rule: pick(gold.name) for rule in RULES} | {"coarse": Pick(gold.path[0], 0.9, 0.1)}
    coherence = Coherence("all", *rng.random(3), (0, 1), "", True)
    rule_scores = RuleScores(picks, coherence, rng.random())
    return Observation("", picks["marginal"], True, rule_scores=rule_scores, gold=gold.name)


def main(rows: int = 1000):
    """ROWS examples with 150 labels, four rules and the coarse question, with 10,000 resamples."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    tree = {
        f"p{p}": NodeSpec(children={f"{p}x{n}": NodeSpec() for n in range(15)}) for p in range(10)
    }
    taxonomy, rng = Taxonomy(NodeSpec(children=tree)), np.random.default_rng(0)
    items = [synthetic_item(rng, taxonomy.leaves, taxonomy.leaves[n % 150]) for n in range(rows)]
    report = Report(
        kind="evaluation",
        classifier="",
        created=None,
        source="",
        model="",
        version="",
        examples=rows,
    )
    started = time.perf_counter()
    report_builder.add_rules(report, taxonomy, items, dict.fromkeys(RULES, Cost(1, 1, None, None)))
    seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    print(f"{rows:,} rows: {seconds:.1f} s, {usage.ru_maxrss / 1000:.0f} MB at the peak")


if __name__ == "__main__":
    typer.run(main)
