"""Filling a report with everything that its items can show."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import isclose

from audits import coherence, pipelines, slices
from audits.items import COARSE, NONE_OF_THESE, Item, Reading, readings_of
from audits.results import Change, Cost, HardErrors, Report
from audits.rules import Column, Scoreboard
from audits.stats.estimate import Estimate
from policies.pipelines import Kind
from policies.taxonomy import Taxonomy

# With fewer spot checks, a verdict on the rules would be noise.
LEAST_TO_COMPARE = 30


def add_traffic(report: Report, traffic: Sequence[Item], labelled: Sequence[Item]) -> None:
    report.review_share = slices.share([not item.accepted for item in traffic])
    report.quality = slices.quality(labelled) if labelled else None
    report.slices = slices.slice_up(traffic, labelled)
    report.branches = coherence.least_coherent_branches(traffic)


def add_completions(report: Report, traffic: Sequence[Item], completed: Sequence[Item]) -> None:
    """What needs no labels: coherence, and how often another rule would route elsewhere."""
    report.coherence = coherence.of_traffic(traffic, completed)
    differs: dict[str, list[bool]] = {}
    for item, reading in zip(completed, readings_of(completed), strict=True):
        for rule, pick in reading.picks.items():
            differs.setdefault(rule, []).append(pick.label != item.served.label)
    report.would_differ = {
        rule: found for rule in differs if rule != COARSE and (found := slices.share(differs[rule]))
    }


def add_rules(
    report: Report,
    taxonomy: Taxonomy,
    items: Sequence[Item],
    costs: Mapping[str, Cost],
    other_wording: Sequence[Item] = (),
) -> Scoreboard:
    """Score every rule on a uniform, labelled and fully read sample."""
    gold = [item.gold or NONE_OF_THESE for item in items]
    readings = readings_of(items)
    columns = _columns(taxonomy, readings, gold)
    if other_wording:
        others = _columns(taxonomy, readings_of(other_wording), gold)
        columns |= {f"other {name}": column for name, column in others.items()}
    board = Scoreboard(columns, gold)
    report.scored, report.stratified = len(items), board.strata is not None
    report.rules = {rule: board.score(rule) for rule in costs}
    for rule, score in report.rules.items():
        score.cost = costs[rule]
    report.comparisons = [board.compare(*pair) for pair in combinations(costs, 2)]
    if COARSE in columns:
        report.coarse = board.score(COARSE)
        wrong_parent = int((~columns[COARSE].right).sum())
        wrong = int((~columns["hard"].right).sum())
        report.hard_errors = HardErrors(wrong_parent, wrong - wrong_parent)
    if report.kind == "evaluation":
        report.coherence = coherence.of_labelled(items, board.strata)
    return board


def add_wordings(
    report: Report, board: Scoreboard, served: str, other: str, costs: Mapping[str, Cost]
) -> None:
    scores = {rule: board.score(f"other {rule}") for rule in report.rules}
    report.wordings = {served: report.rules, other: scores}
    for rule, score in scores.items():
        score.cost = costs[rule]
        comparison = board.compare(rule, f"other {rule}")
        comparison.first, comparison.second = f"{rule}, {served}", f"{rule}, {other}"
        report.wording_comparisons.append(comparison)


def add_pipeline(
    report: Report, kind: Kind, sample: Sequence[Item], labelled: Sequence[Item]
) -> None:
    if sample or labelled:
        report.pipeline = pipelines.study(kind, sample, labelled)


def add_changes(report: Report, previous: Report | None) -> None:
    report.headline = _headline(report)
    if previous:
        report.previous = previous.created
        same = {
            "model": previous.model == report.model,
            "config": previous.version == report.version,
        }
        same["file"] = previous.source == report.source or report.kind == "traffic"
        report.differences = [name for name in same if not same[name]]
        report.changes = [
            Change(figure, before, after, after.differs_from(before))
            for figure, after in report.headline.items()
            if (before := previous.headline.get(figure))
        ]


def _columns(taxonomy: Taxonomy, readings: list[Reading], gold: list[str]) -> dict[str, Column]:
    columns = {}
    for name in readings[0].picks:
        picks = [reading.picks[name] for reading in readings]
        if name == COARSE:
            parents = [label and taxonomy.branch_of(taxonomy.leaf(label)).name for label in gold]
            columns[name] = Column(picks, parents, len(taxonomy.branches), calibrated=True)
        else:
            columns[name] = Column(picks, gold, len(taxonomy.leaves), calibrated=name != "hard")
    return columns


def _headline(report: Report) -> dict[str, Estimate]:
    figures = {
        "accuracy": report.quality.accuracy if report.quality else None,
        "share sent to review": report.review_share,
    }
    served = report.rules.get(report.served_rule or "")
    if served and figures["accuracy"] and isclose(served.accuracy.value, figures["accuracy"].value):
        figures["accuracy"] = served.accuracy  # the interval that the verdict gives
    if measured := report.coherence:
        among = "" if measured.scope == "all" else " among finalists"
        figures |= {f"parent TV{among}": measured.parent_tv, f"JSD{among}": measured.jsd}
    for audit, found in (report.stability.audits() if report.stability else {}).items():
        figures[f"{audit} flips"] = found["served"].flip_ratio
    return {name: figure for name, figure in figures.items() if figure}
