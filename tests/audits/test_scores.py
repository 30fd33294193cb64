"""The statistics, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn import metrics

from audits.items import Pick, read
from audits.pipelines import tetrachoric
from audits.rules import Column, Scoreboard
from audits.stats.bootstrap import bootstrap, mean
from audits.stats.estimate import wilson
from audits.stats.intervals import unit_mean, weighted_share
from audits.stats.sampling import covering_sample
from audits.stats.scores import bin_of
from policies.questions import Questionnaire
from policies.rules import RULES, Plan, step
from policies.taxonomy import Outline, Taxonomy
from policies.wording import Wording

LABELS = [f"{parent}{n}" for parent in "abc" for n in range(4)]
TAXONOMY = Taxonomy(
    Outline(children={p: Outline(children={f"{p}{n}": Outline() for n in range(4)}) for p in "abc"})
)


@pytest.mark.parametrize("seed", range(3))
def test_scores_from_raw_answers_agree_with_the_oracles(seed):
    rng, questionnaire = np.random.default_rng(seed), Questionnaire(TAXONOMY, Wording())
    gold = rng.choice(LABELS[:-2], 200).tolist()
    p, u, v = (
        rng.dirichlet([0.3] * 12, 200),
        rng.dirichlet([1] * 3, 200),
        rng.dirichlet([0.3] * 4, (200, 3)),
    )
    q = (u[:, :, None] * v).reshape(200, 12)
    readings = []
    for n, label in enumerate(gold):
        answers = {"flat": p[n].tolist(), "coarse": u[n].tolist()} | {
            f"under-{k}": v[n, k].tolist() for k in range(3)
        }
        decisions = {rule: step(Plan(questionnaire, rule, True), answers, 1) for rule in RULES[:3]}
        readings.append(read(questionnaire, decisions, answers, label))
    columns = {
        rule: Column([r.picks[rule] for r in readings], gold, 12, calibrated=True)
        for rule in ("flat", "marginal")
    }
    board = Scoreboard(columns, gold)

    for rule, distribution in (("flat", p), ("marginal", q)):
        score, predicted = board.score(rule), np.array(LABELS)[distribution.argmax(axis=1)]
        top, right = distribution.max(axis=1), predicted == gold
        gaps = stats.binned_statistic(top, top - right, "sum", bins=15, range=(0, 1)).statistic
        assert [
            s.value for s in (score.accuracy, score.macro_f1, score.brier, score.ece)
        ] == pytest.approx(
            [
                metrics.accuracy_score(gold, predicted),
                metrics.f1_score(gold, predicted, labels=LABELS, average="macro", zero_division=0),
                metrics.brier_score_loss(gold, distribution, labels=LABELS),
                np.abs(gaps).sum() / 200,
            ]
        )
    assert [r.coherence.jsd for r in readings] == pytest.approx(jensenshannon(p, q, 2, axis=1) ** 2)
    assert [r.gold_shift for r in readings] == pytest.approx(
        (q - p)[range(200), [*map(LABELS.index, gold)]]
    )


def test_intervals_agree_with_scipy():
    values = np.random.default_rng(0).beta(1, 4, 400)
    theirs = stats.bootstrap((values,), np.mean, method="percentile", rng=0).confidence_interval
    ours = bootstrap({"": mean(values)})[""].estimate()
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.001)
    student = unit_mean(values)
    assert (student.low, student.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    for hits in (0, 7, 30):
        found = wilson(hits / 30, 30)
        assert (found.low, found.high) == pytest.approx(
            stats.binomtest(hits, 30).proportion_ci(method="wilson")
        )
    jeffreys = weighted_share(np.arange(30) < 7, np.full(30, 5.0), 5.0)
    assert (jeffreys.low, jeffreys.high) == pytest.approx(stats.beta.ppf([0.025, 0.975], 7.5, 23.5))


def test_resamples_keep_the_size_of_each_stratum_and_are_shared():
    strata = np.random.default_rng(0).integers(0, 5, 100)
    values = np.random.default_rng(1).random(100)
    draws = bootstrap({"size": mean(strata == 2), "a": mean(values), "b": mean(values + 1)}, strata)
    assert draws["size"].resampled == pytest.approx((strata == 2).mean())
    assert (draws["b"] - draws["a"]).resampled == pytest.approx(1)


def test_one_example_a_label_is_resampled_without_strata():
    gold = [str(n) for n in range(60)]
    picks = [Pick(label if n % 2 else "0", 0.5) for n, label in enumerate(gold)]
    board = Scoreboard({"flat": Column(picks, gold, 60, calibrated=True)}, gold)
    f1 = board.score("flat").macro_f1
    assert (board.strata, f1.high > f1.low) == (None, True)


def test_bins_are_closed_below_and_the_last_above_too():
    assert bin_of(np.array([0, 0.2, 0.6, 0.55 + 0.05, 0.599, 1]), 15).tolist() == [
        0,
        3,
        9,
        9,
        8,
        14,
    ]


@pytest.mark.parametrize("rho", [-0.5, 0, 0.6, 0.9])
def test_the_tetrachoric_correlation_recovers_the_normal_one(rho):
    x, y = stats.multivariate_normal(cov=[[1, rho], [rho, 1]], seed=0).rvs(100_000).T
    found = tetrachoric(x < -0.6, y < 0.3)
    assert found.low < found.value < found.high
    assert found.value == pytest.approx(rho, abs=0.025)


def test_a_covering_sample_reaches_small_segments_and_stays_unbiased():
    cells = [["small"]] * 20 + [["large"]] * 1980
    samples = [covering_sample(cells, 30, np.random.default_rng(seed)) for seed in range(100)]
    assert min(sum(at < 20 for at, _ in sample) for sample in samples) >= 7
    assert all(len(dict(sample)) == 30 for sample in samples)
    shares = [sum(weight for at, weight in sample if at < 20) / 30 for sample in samples]
    assert np.mean(shares) == pytest.approx(0.01, rel=0.1)
