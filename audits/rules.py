"""Every rule scored on the same labelled items, and compared within each resample."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from audits.items import Pick
from audits.results import Bin, Comparison, Confusion, Fraction, Recommendation, Score
from audits.stats import scores
from audits.stats.bootstrap import Draws, Statistic, bootstrap, can_stratify, mean
from audits.stats.estimate import Estimate, wilson
from audits.stats.intervals import Array
from policies.choice import SAME_COST
from policies.rules import Rule

CONFIDENT = 0.8
BINS = 15

_CONFUSIONS_SHOWN = 10


class Column:
    """One rule's picks beside the true labels."""

    def __init__(
        self, picks: Sequence[Pick], gold: Sequence[str], declared: int, *, calibrated: bool
    ) -> None:
        self.picks = picks
        self.gold = np.array(gold, dtype=object)
        self.predicted = np.array([pick.label for pick in picks], dtype=object)
        self.right: Array = self.gold == self.predicted
        self.declared = declared
        self.probability = np.array([pick.probability for pick in picks]) if calibrated else None

    def statistics(self) -> dict[str, Statistic]:
        found = {
            "accuracy": mean(self.right),
            "macro_f1": scores.macro_f1(self.gold, self.predicted, self.declared),
        }
        if self.probability is not None:
            for name, bins in {"ece": BINS, "ece_10": 10, "ece_20": 20}.items():
                found[name] = scores.ece(self.probability, self.right, bins)
        briers = [pick.brier for pick in self.picks if pick.brier is not None]
        if len(briers) == len(self.picks):
            found["brier"] = mean(briers)
        return found


class Scoreboard:
    def __init__(self, columns: Mapping[str, Column], gold: Sequence[str]) -> None:
        self._columns = columns
        self.strata = strata_of(gold)
        self._draws = bootstrap(
            {
                (name, metric): statistic
                for name, column in columns.items()
                for metric, statistic in column.statistics().items()
            },
            self.strata,
        )

    def score(self, name: str) -> Score:
        column = self._columns[name]
        wrong = ~column.right
        confused = Counter(zip(column.gold[wrong], column.predicted[wrong], strict=True))
        estimates: dict[str, Any] = {
            metric: draws.estimate() if (draws := self._draws.get((name, metric))) else None
            for metric in ("macro_f1", "brier", "ece", "ece_10", "ece_20")
        }
        return Score(
            accuracy=self._draws[name, "accuracy"].share(len(wrong)),
            reliability=_reliability(column),
            confident_errors=_confident_errors(column),
            ties=sum(pick.tied for pick in column.picks),
            confusions=[Confusion(*pair, n) for pair, n in confused.most_common(_CONFUSIONS_SHOWN)],
            **estimates,
        )

    def compare(self, first: str, second: str) -> Comparison:
        before, after = self._columns[first], self._columns[second]
        gains: dict[str, Any] = {
            metric: gain.estimate() if (gain := self._gain(first, second, metric)) else None
            for metric in ("accuracy", "macro_f1", "brier", "ece")
        }
        if (before.right == after.right).all():  # which so few rows can't make certain
            bound = wilson(0, len(before.right)).high
            gains["accuracy"] = Estimate(0, -bound, bound)
        return Comparison(
            first,
            second,
            agreement=float((before.predicted == after.predicted).mean()),
            kept=int((before.right & after.right).sum()),
            lost=int((before.right & ~after.right).sum()),
            gained=int((~before.right & after.right).sum()),
            both_wrong=int((~before.right & ~after.right).sum()),
            **gains,
        )

    def recommend(self, costs: Mapping[Rule, float], served: str, margin: float) -> Recommendation:
        """The cheapest rule that is within the margin of the best, beside its closest rival:
        the rule that is served now, or else the most accurate of the others."""
        accuracy = {rule: self._draws[rule, "accuracy"].value for rule in costs}
        good = [rule for rule in costs if accuracy[rule] >= max(accuracy.values()) - margin]
        cheapest = min(costs[rule] for rule in good)
        cheap = [rule for rule in good if costs[rule] <= cheapest * SAME_COST]
        rule = max(cheap, key=lambda rule: (accuracy[rule], rule == served))
        others = [other for other in costs if other != rule]
        versus = served if served in others else max(others, key=accuracy.__getitem__)
        return Recommendation(rule, versus, self.compare(versus, rule).accuracy)

    def _gain(self, first: str, second: str, metric: str) -> Draws | None:
        before, after = self._draws.get((first, metric)), self._draws.get((second, metric))
        return after - before if before and after else None


def strata_of(gold: Sequence[str]) -> Array | None:
    """The true labels, unless they have so few examples each that intervals would collapse."""
    strata = np.unique(np.array(gold, dtype=object), return_inverse=True)[1]
    return strata if can_stratify(strata) else None


def _reliability(column: Column) -> list[Bin]:
    if column.probability is None:
        return []
    bins = scores.bin_of(column.probability, BINS)
    members = [bins == number for number in np.unique(bins)]
    return [
        Bin(float(column.probability[m].mean()), float(column.right[m].mean()), int(m.sum()))
        for m in members
    ]


def _confident_errors(column: Column) -> Fraction | None:
    if column.probability is None:
        return None
    confident = column.probability >= CONFIDENT - 1e-9
    return Fraction(int((confident & ~column.right).sum()), int(confident.sum()))
