"""How often a 95% interval holds the truth."""

from collections import Counter, defaultdict

import numpy as np
from scipy.stats import binom

from audits import coherence, pipelines
from audits.evidence import estimates
from audits.evidence.erased import Missing
from audits.evidence.items import Draw, LabelledItem, Reading, Reference
from audits.evidence.subject import Scoring, Subject
from audits.observations import Observation, Pick, RuleScores
from audits.rules import Column, Scoreboard
from audits.stats.estimate import wilson
from audits.summary import band_of
from loadtest.simulations.scores import smooth_scores, tied_scores
from policies.coherence import Coherence
from policies.pipelines import PASS_OR_FAIL, StepResult
from policies.policy import PolicySet, ResolvedPolicy

# Each sample gives its rows, labels and accuracy, and whether all labels have equally many rows.
SAMPLES = [
    (30, 3, 0.7, False),
    (50, 3, 0.98, False),
    (100, 5, 0.9, False),
    (300, 10, 0.995, False),
    (300, 150, 0.6, False),
    (500, 20, 0.8, False),
    (250, 50, 0.6, True),
    (750, 150, 0.8, True),
]
# Each pipeline gives its rows, each gate's accuracy, and the correlation of the gates' errors.
PIPELINES = [(30, 0.9, 0.6), (100, 0.97, 0.3), (100, 0.7, 0.0), (300, 0.9, 0.9)]

_POPULATION = 150_000


class Coverage:
    """Counts, for each figure, how many intervals were given and how many held the truth."""

    def __init__(self):
        self.given, self.held, self.withheld = Counter(), Counter(), Counter()
        # This counts the estimates that lie outside the interval that was given with them.
        self.outside = 0

    def add(self, estimates, truths):
        for name, estimate in estimates.items():
            if estimate and estimate.has_interval:
                self.given[name] += 1
                self.held[name] += estimate.low <= truths[name] <= estimate.high
                self.outside += not estimate.low <= estimate.value <= estimate.high
            else:
                self.withheld[name] += 1

    def shares(self):
        return {name: self.held[name] / count for name, count in self.given.items()}


def least_share_coverage(sizes=(1, 5, 10, 30, 100, 300, 1000)):
    """Return the least exact coverage of a share's interval, over these sizes and all shares."""
    shares, least = np.linspace(0.0002, 0.9998, 1000)[:, None], 1.0
    for size in sizes:
        intervals = [wilson(hits / size, size) for hits in range(size + 1)]
        low, high = np.array([(interval.low, interval.high) for interval in intervals]).T
        chances = binom.pmf(np.arange(size + 1), size, shares)
        least = min(least, (chances * ((low <= shares) & (shares <= high))).sum(axis=1).min())
    return least


def score_coverage(runs, rows, labels, accuracy, balanced):
    """Return the coverage of the intervals for two rules' scores and for their difference.

    The samples come from a population whose labels differ in frequency and difficulty. The first
    rule is calibrated, which is ECE's hardest case, and the second is overconfident.
    """
    rng, coverage = np.random.default_rng(4), Coverage()
    frequency = np.ones(labels) if balanced else 1 / np.arange(3, labels + 3)
    gold = rng.choice(labels, _POPULATION, p=frequency / frequency.sum())
    error = (1 - accuracy) * rng.permutation(np.linspace(0.1, 1.9, labels))[gold]
    stated = 1 - rng.beta(2 * error, 2 * (1 - error))
    luck, other = rng.random(_POPULATION), (gold + rng.integers(1, 3, _POPULATION)) % labels
    second_luck = np.where(rng.random(_POPULATION) < 0.8, luck, rng.random(_POPULATION))
    rules = {
        "first": _rule(gold, other, luck < stated, stated),
        "second": _rule(gold, other, second_luck < stated**1.5, stated**0.5),
    }
    truths = {name: _true_scores(gold, *rule) for name, rule in rules.items()}
    truths["difference"] = {key: truths["second"][key] - v for key, v in truths["first"].items()}
    flat = {f"{key}, {name}": v for name, scores in truths.items() for key, v in scores.items()}
    by_label = [np.flatnonzero(gold == label) for label in range(labels)]
    for _ in range(runs):
        drawn = (
            np.concatenate([rng.choice(members, rows // labels) for members in by_label])
            if balanced
            else rng.choice(_POPULATION, rows)
        )
        truth = list(map(str, gold[drawn]))
        columns = {
            name: Column(
                list(map(Pick, map(str, label[drawn]), top[drawn], brier[drawn])),
                truth,
                labels,
                calibrated=True,
            )
            for name, (label, top, brier) in rules.items()
        }
        board = Scoreboard(columns, truth, resamples=200)
        scored = {name: board.score(name) for name in rules} | {"difference": board.compare(*rules)}
        coverage.add(
            {
                f"{key}, {name}": getattr(scored[name], key)
                for name in scored
                for key in truths[name]
            },
            flat,
        )
    return coverage


def _rule(gold, other, right, stated):
    """Return a rule's labels, probabilities and Brier scores.

    The Brier scores assume that a single other label has the rest of the probability.
    """
    return np.where(right, gold, other), stated, 2 * (stated - right) ** 2


def _true_scores(gold, label, stated, brier):
    right = gold == label
    gaps = np.bincount((stated * 15).astype(int).clip(max=14), stated - right)
    return {
        "accuracy": right.mean(),
        "macro_f1": np.mean(2 * np.bincount(gold, right) / np.bincount(np.append(gold, label))),
        "brier": brier.mean(),
        "ece": np.abs(gaps).sum() / len(gold),
    }


def coherence_coverage(runs, rows, incoherent=0.04):
    """Return the coverage of the intervals for the coherence figures.

    Most answers nearly agree and a few are far apart, so a small sample may miss those few.
    """
    rng, coverage = np.random.default_rng(5), Coverage()
    mean = (1 - incoherent) * 0.02 + incoherent * 0.8
    truths = {"parent_tv": mean, "cfce": mean / 5, "jsd": mean, "drift": mean}
    truths["signed_drift"] = -mean
    for _ in range(runs):
        tvs = np.where(rng.random(rows) < incoherent, rng.beta(8, 2, rows), rng.beta(1, 49, rows))
        all_rule_scores = [
            RuleScores({}, Coherence("all", tv, tv / 5, tv, (tv, tv), "", True), -tv) for tv in tvs
        ]
        items = [
            Observation("", Pick("", None), True, rule_scores=rule_scores)
            for rule_scores in all_rule_scores
        ]
        figures = coherence.of_labelled(items)
        coverage.add({name: getattr(figures, name) for name in truths}, truths)
    return coverage


def pipeline_coverage(runs, rows, accuracy, correlation):
    """Return the coverage of the intervals for a pipeline of two gates that should both pass.

    A gate is right where its normal variable is high enough, and the two variables are correlated.
    """
    rng, coverage = np.random.default_rng(6), Coverage()
    normal = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], _POPULATION)
    right = normal > np.quantile(normal, 1 - accuracy)
    truths = {
        "pipeline accuracy": right.all(axis=1).mean(),
        "any step right": right.any(axis=1).mean(),
        "step accuracy": right[:, 0].mean(),
        "tetrachoric": correlation,
    }
    for _ in range(runs):
        figures = pipelines.score_pipeline("all", [], list(map(_gated, rng.choice(right, rows))))
        accuracies = figures.accuracy, figures.any_right, figures.steps[0].accuracy
        estimates = zip(truths, [*accuracies, figures.correlations[0].tetrachoric], strict=True)
        coverage.add(dict(estimates), truths)
    return coverage


def _gated(passes):
    steps = [
        StepResult(name, "pass" if passed else "fail")
        for name, passed in zip("ab", passes, strict=True)
    ]
    gates = dict.fromkeys("ab", "pass")
    return Observation(
        "", Pick("", None), True, rule_scores=RuleScores(steps=steps), gold="pass", gold_gates=gates
    )


def interval_coverage(runs, decisions=10_000, spot_checks=0.02, answered=0.5, model=smooth_scores):
    """Return the coverage of the intervals for weighted accuracy and the calibration gap.

    Reviewers answer every spot check, and the share `answered` of the unsure items.
    """
    rng, coverage = np.random.default_rng(3), Coverage()
    for _ in range(runs):
        scores, chance = model(rng, decisions)
        right, unsure = rng.random(decisions) < chance, scores < 0.5
        spot = rng.random(decisions) < spot_checks
        drawn = np.flatnonzero(unsure | spot)
        labelled = drawn[spot[drawn] | (rng.random(len(drawn)) < answered)]
        items = [
            LabelledItem(
                str(at),
                str(at),
                at,
                draw=Draw("spot_check" if spot[at] else "unsure", 1, [], at),
                reference=Reference("pass"),
                readings=[_served("pass" if right[at] else "fail", scores[at])],
                was_accepted=not unsure[at],
                served_probability=scores[at],
            )
            for at in labelled.tolist()
        ]
        policies = PolicySet(ResolvedPolicy(min_probability=scores[~unsure].min()), ())
        subject = Subject(PASS_OR_FAIL, policies, Scoring(PASS_OR_FAIL, ("marginal",)))
        traffic = Counter(band_of(score, False) for score in scores.tolist())
        quality = estimates.estimate(items, subject, policies, (), traffic, Missing()).quality
        coverage.add(
            {"weighted accuracy": quality.accuracy, "calibration gap": quality.calibration_gap},
            {"weighted accuracy": right.mean(), "calibration gap": scores.mean() - right.mean()},
        )
    return coverage


def _served(label, probability):
    return Reading((), RuleScores({"marginal": Pick(label, float(probability))}), is_served=True)


def show(coverages):
    """Print each figure's coverage over all settings, and in its worst setting."""
    by_figure = defaultdict(list)
    for coverage in coverages:
        for name in coverage.given | coverage.withheld:
            by_figure[name].append(
                (coverage.held[name], coverage.given[name], coverage.withheld[name])
            )
    for name, counts in by_figure.items():
        held, given, withheld = np.array(counts).T
        if not given.any():
            print(f"{name}: no interval is given")
            continue
        # A setting that gave few intervals counts in the total, but says little alone.
        worst = min(held[many] / given[many] for many in np.flatnonzero(given >= given.max() / 4))
        print(
            f"{name}: {held.sum() / given.sum():.1%} of {given.sum():,} intervals hold the truth, "
            f"and {worst:.1%} in the worst setting; no interval in {withheld.sum():,} samples"
        )
    print(
        f"estimates outside their own interval: {sum(coverage.outside for coverage in coverages)}"
    )


def report(runs):
    print(f"any share, exactly: at least {least_share_coverage():.1%} of intervals hold the truth")
    show(
        [
            *(score_coverage(runs, *sample) for sample in SAMPLES),
            *(coherence_coverage(runs, rows) for rows in (10, 30, 300)),
            *(pipeline_coverage(runs, *pipeline) for pipeline in PIPELINES),
            interval_coverage(runs),
            interval_coverage(runs, 1000),
            interval_coverage(runs, 3000, model=tied_scores),
        ]
    )
