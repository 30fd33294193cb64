"""The report on a labelled file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from audits import report_builder
from audits.observations import Observation
from audits.results import FailedRow, Report
from audits.rules import Scoreboard
from policies.certification import certify_file
from policies.learned import EVERYONE, Certificate
from policies.thresholds import Check
from service.engine.classifier import Classifier
from service.engine.costs import prices
from service.engine.runtime import Predictor
from service.errors import BranchwiseError
from service.offline.evaluation import LabelledRow, Result, costs_of


def report_on(
    source: str,
    targets: Sequence[Predictor],
    rows: Sequence[LabelledRow],
    outcomes: Sequence[list[Result] | BranchwiseError],
    max_error: float | None,
) -> tuple[Report, list[Observation]]:
    """The report, and the rows that it rests on. Two model versions are never pooled."""
    target = targets[0]
    models = [_model(outcome) if isinstance(outcome, list) else None for outcome in outcomes]
    ((model, _),) = Counter(found for found in models if found is not None).most_common(1)
    failures, answered = [], []
    for row, outcome, own in zip(rows, outcomes, models, strict=True):
        if isinstance(outcome, list) and own == model:
            answered.append(outcome)
        else:
            mixed = f"model {own} answered it, and {model} the rest; rerun with --fresh"
            failures.append(FailedRow(row.example.ref, str(outcome) if own is None else mixed))
    served, *others = zip(*answered, strict=True)
    items, repeats = [result.item for result in served], repeats_in(rows)
    report = Report(
        kind="evaluation",
        classifier=target.name,
        created=datetime.now(UTC),
        source=source,
        model=model,
        version=target.versions.edition,
        examples=len(items),
        failed=len(failures),
        failures=failures,
        repeats=len(repeats),
    )
    report_builder.add_traffic(report, items, items)
    if not isinstance(target, Classifier):
        report_builder.add_pipeline(report, target.kind, items, items)
        return report, items
    report.served_rule = target.rule_for(target.default_route)
    other_items = [result.item for result in others[0]] if others else []
    board = report_builder.add_rules(report, target.taxonomy, items, costs_of(served), other_items)
    add_verdict(report, board, target)
    if others and isinstance(other := targets[1], Classifier):
        report_builder.add_wordings(
            report, board, target.wording, other.wording, costs_of(others[0])
        )
    report.certificates = _certificates(target, items, repeats, max_error)
    return report, items


def repeats_in(rows: Sequence[LabelledRow]) -> dict[str, str]:
    """From each row that repeats an input to the first row that has it."""
    firsts = {row.text_key: row.example.ref for row in reversed(rows)}
    pairs = ((row.example.ref, firsts[row.text_key]) for row in rows)
    return {ref: first for ref, first in pairs if ref != first}


def add_verdict(report: Report, board: Scoreboard, classifier: Classifier) -> None:
    route = classifier.default_route
    report.coherence_share = route.coherence
    report.verdict = board.recommend(
        prices(classifier, route), classifier.rule_for(route), classifier.config.policy.margin
    )


def _model(results: list[Result]) -> str:
    return " + ".join(dict.fromkeys(result.model for result in results))


def _certificates(
    classifier: Classifier,
    items: Sequence[Observation],
    repeats: dict[str, str],
    max_error: float | None,
) -> dict[str, Certificate]:
    """For the rule that is served, which these labels had no part in choosing."""
    checks = defaultdict(list)
    for item in items:
        route, group = classifier.route(item.slices), classifier.group_of(item.slices)
        if target := max_error or route.max_error:
            name = f"{target * 100:g}% error under {classifier.rule_for(route)}"
            name += f" {classifier.describe(route)}" if route.number else ""
            name += "" if group == EVERYONE else f' for "{group}"'
            text = repeats.get(item.ref, item.ref)
            checks[name, target].append(Check(item.served.probability or 0, item.right, text))
    return {name: certify_file(own, target) for (name, target), own in checks.items()}
