"""Filling a report with everything that its observations can show."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from audits import coherence, pipelines, slices
from audits.acceptance_figures import by_entry, by_level
from audits.diagnosis import diagnose
from audits.evidence.estimates import Estimates
from audits.observations import COARSE, LEAF, NONE_OF_THESE, Observation, RuleScores, rule_scores_of
from audits.results import Change, Cost, Extent, HardErrors, Part, Report, ReportSummary
from audits.rules import Column, Scoreboard
from audits.stats.estimate import Estimate
from audits.summary import Summary
from policies.pipelines import PipelineKind
from policies.policy import PolicySet
from policies.taxonomy import Taxonomy

# With fewer spot checks, a verdict on the rules would be noise.
LEAST_TO_COMPARE = 30


def add_traffic(
    report: Report,
    traffic: Summary,
    stored: Sequence[Observation],
    labelled: Sequence[Observation],
    dimensions: Collection[str] = (),
    estimates: Estimates | None = None,
) -> None:
    """Add the review share, accuracy, slices, branches and diagnosis of the traffic to a report.

    `stored` are some or all of the traffic's inputs. The report quotes them. They also give the
    slices of `dimensions` that `traffic` counts only as `other`.
    """
    sample = Summary.of(stored if dimensions else [])
    sample.slices = {
        name: {
            value: counts
            for value, counts in values.items()
            if value not in traffic.slices.get(name, {})
        }
        for name, values in sample.slices.items()
        if name in dimensions
    }
    report.review_share = slices.review_share(traffic.whole)
    if labelled:
        report.quality = estimates.quality if estimates else slices.quality(labelled)
    report.slices = slices.slice_up(traffic, labelled, sample, one_look=report.kind != "traffic")
    cells = [part for part in report.slices if part.cell]
    for cell_slice in cells:
        cell_slice.decisions = sum(cell_slice.cell.items() <= row.slices.items() for row in stored)
        cell_slice.from_sample = report.kind == "traffic"
    report.cells_tested = slices.cells_tested(labelled)
    listed = len(report.slices) - len(cells)
    report.slices_unlisted = slices.count(traffic, labelled, sample) - listed
    report.branches = coherence.least_coherent_branches(stored)
    weighted, others = (estimates.weighted, estimates.unweighted) if estimates else (labelled, [])
    report.diagnosis = diagnose(weighted, others, stored)


def add_acceptance(
    report: Report, policies: PolicySet, traffic: Summary, labelled: Sequence[Observation]
) -> None:
    report.levels = by_level(traffic, labelled)
    report.always = by_entry(policies.default.always, traffic, labelled)


def add_completions(report: Report, traffic: Summary, completed: Sequence[Observation]) -> None:
    """Add the figures that need no labels: coherence, and how often each rule would differ."""
    report.coherence = coherence.of_traffic(traffic, completed)
    differs: dict[str, list[bool]] = {}
    for observation, rule_scores in zip(completed, rule_scores_of(completed), strict=True):
        is_by_rule = observation.served.level == LEAF and not observation.always
        for rule, pick in rule_scores.picks.items() if is_by_rule else ():
            differs.setdefault(rule, []).append(pick.label != observation.served.label)
    report.would_differ = {
        rule: share for rule in differs if rule != COARSE and (share := slices.share(differs[rule]))
    }


def add_rules(
    report: Report,
    taxonomy: Taxonomy,
    observations: Sequence[Observation],
    costs: Mapping[str, Cost],
    other_wording: Sequence[Observation] = (),
) -> Scoreboard:
    """Score every rule on a uniform, labelled sample with all its answers."""
    gold = [observation.gold or NONE_OF_THESE for observation in observations]
    all_rule_scores = rule_scores_of(observations)
    columns = _columns(taxonomy, all_rule_scores, gold)
    if other_wording:
        others = _columns(taxonomy, rule_scores_of(other_wording), gold)
        columns |= {f"other {name}": column for name, column in others.items()}
    board = Scoreboard(columns, gold)
    report.scored, report.stratified = len(observations), board.strata is not None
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
        report.coherence = coherence.of_labelled(observations)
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
    report: Report,
    kind: PipelineKind,
    sample: Sequence[Observation],
    labelled: Sequence[Observation],
) -> None:
    if sample or labelled:
        report.pipeline = pipelines.score_pipeline(kind, sample, labelled)


def add_changes(report: Report, previous: ReportSummary | None) -> None:
    """Add the report's headline figures, and how each has changed since the previous report."""
    for figure, (estimate, part) in _headline(report).items():
        if estimate:
            report.headline[figure] = estimate
            if extent := report.covers.get(part):
                report.headline_covers[figure] = extent
    if not previous:
        return
    report.previous = previous.created
    same = {
        "model": previous.model == report.model or not (previous.model and report.model),
        "config": previous.version == report.version,
        "file": previous.source == report.source or report.kind == "traffic",
    }
    report.differences = [name for name in same if not same[name]]
    for figure, after in report.headline.items():
        before = previous.headline.get(figure)
        then, now = previous.headline_covers.get(figure), report.headline_covers.get(figure)
        if not before:
            report.not_compared[figure] = "not measured then"
        elif report.kind == "traffic" and not (then and now):
            report.not_compared[figure] = "its period was not recorded"
        elif then and now and _overlap(then, now, same["config"]):
            report.not_compared[figure] = "the two samples overlap"
        else:
            moved = after.differs_from(before)
            report.changes.append(Change(figure, before, after, moved, then, now))
    for figure in previous.headline:
        if figure not in report.headline:
            report.not_compared[figure] = "not measured now"


def _columns(
    taxonomy: Taxonomy, all_rule_scores: list[RuleScores], gold: list[str]
) -> dict[str, Column]:
    columns = {}
    for name in all_rule_scores[0].picks:
        picks = [rule_scores.picks[name] for rule_scores in all_rule_scores]
        if name == COARSE:
            parents = [label and taxonomy.branch_of(taxonomy.leaf(label)).name for label in gold]
            columns[name] = Column(picks, parents, len(taxonomy.branches), calibrated=True)
        else:
            columns[name] = Column(picks, gold, len(taxonomy.leaves), calibrated=name != "hard")
    return columns


def _overlap(then: Extent, now: Extent, same_config: bool) -> bool:
    """Return whether the samples behind two figures may share decisions.

    No sample spans two configs or two models, so samples that differ in either share nothing.
    """
    shared_models = set(then.models) & set(now.models) or then.models == now.models
    return same_config and bool(shared_models) and now.first <= then.last


def _headline(report: Report) -> dict[str, tuple[Estimate | None, Part]]:
    figures: dict[str, tuple[Estimate | None, Part]] = {
        "accuracy": (report.quality.accuracy if report.quality else None, "labels"),
        "accuracy in the period": (report.period_accuracy, "period_labels"),
        "share sent to review": (report.review_share, "decisions"),
    }
    if measured := report.coherence:
        among = "" if measured.scope == "all" else " among finalists"
        figures[f"parent TV{among}"] = measured.parent_tv, "coherence"
        figures[f"JSD{among}"] = measured.jsd, "completions"
    for audit, flips in (report.stability.audits() if report.stability else {}).items():
        figures[f"{audit} flips"] = flips["served"].flip_ratio, "audit"
    return figures
