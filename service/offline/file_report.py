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
from service.engine.costs import token_costs
from service.engine.runtime import Predictor
from service.errors import BranchwiseError
from service.offline.evaluation import LabelledRow, Result, costs_of


def report_on(
    source: str,
    predictors: Sequence[Predictor],
    rows: Sequence[LabelledRow],
    outcomes: Sequence[list[Result] | BranchwiseError],
    max_error: float | None,
) -> tuple[Report, list[Observation]]:
    """The report, and the rows that it rests on. Two model versions are never pooled."""
    predictor = predictors[0]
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
    observations, repeats = [result.observation for result in served], repeats_in(rows)
    report = Report(
        kind="evaluation",
        classifier=predictor.name,
        created=datetime.now(UTC),
        source=source,
        model=model,
        version=predictor.versions.edition,
        examples=len(observations),
        failed=len(failures),
        failures=failures,
        repeats=len(repeats),
    )
    report_builder.add_traffic(report, observations, observations)
    if not isinstance(predictor, Classifier):
        report_builder.add_pipeline(report, predictor.kind, observations, observations)
        return report, observations
    report.served_rule = predictor.rule_for(predictor.default_policy)
    other_observations = [result.observation for result in others[0]] if others else []
    board = report_builder.add_rules(
        report, predictor.taxonomy, observations, costs_of(served), other_observations
    )
    add_verdict(report, board, predictor)
    if others and isinstance(other := predictors[1], Classifier):
        report_builder.add_wordings(
            report, board, predictor.wording, other.wording, costs_of(others[0])
        )
    report.certificates = _certificates(predictor, observations, repeats, max_error)
    return report, observations


def repeats_in(rows: Sequence[LabelledRow]) -> dict[str, str]:
    """From each row that repeats an input to the first row that has it."""
    firsts = {row.text_key: row.example.ref for row in reversed(rows)}
    pairs = ((row.example.ref, firsts[row.text_key]) for row in rows)
    return {ref: first for ref, first in pairs if ref != first}


def add_verdict(report: Report, board: Scoreboard, classifier: Classifier) -> None:
    policy = classifier.default_policy
    report.coherence_share = policy.coherence
    report.verdict = board.recommend(
        token_costs(classifier, policy),
        classifier.rule_for(policy),
        classifier.config.policy.margin,
    )


def _model(results: list[Result]) -> str:
    return " + ".join(dict.fromkeys(result.model for result in results))


def _certificates(
    classifier: Classifier,
    observations: Sequence[Observation],
    repeats: dict[str, str],
    max_error: float | None,
) -> dict[str, Certificate]:
    """For the rule that is served, which these labels had no part in choosing."""
    checks = defaultdict(list)
    for observation in observations:
        policy, group = (
            classifier.policy(observation.slices),
            classifier.group_of(observation.slices),
        )
        if predictor := max_error or policy.max_error:
            name = f"{predictor * 100:g}% error under {classifier.rule_for(policy)}"
            name += f" {classifier.describe(policy)}" if policy.number else ""
            name += "" if group == EVERYONE else f' for "{group}"'
            text = repeats.get(observation.ref, observation.ref)
            checks[name, predictor].append(
                Check(observation.served.probability or 0, observation.right, text)
            )
    return {name: certify_file(own, predictor) for (name, predictor), own in checks.items()}
