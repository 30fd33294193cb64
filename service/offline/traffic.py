"""The report on stored traffic."""

import asyncio
import time
import zlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from audits import report_builder, slices
from audits.flips import Stability
from audits.observations import Observation
from audits.report import charts
from audits.report.extents import span
from audits.report.findings import findings
from audits.report.page import render
from audits.results import Cost, Extent, Part, Report, ReportSummary
from policies.models import name_models, same_models
from service.domain.ids import key_at, time_of
from service.engine.predictor import Predictor
from service.engine.snapshot import Snapshot
from service.offline.file_report import add_verdict
from service.offline.period import read_period, utc
from service.review.evidence import latest_models, retained_decisions, weigh
from service.review.policy_states import read_policy_states
from service.review.status import Status, status_of
from service.store import layout
from service.store.base import Store
from service.store.layout import edition_key
from service.store.reports import reports_of


async def traffic_report(
    snapshot: Snapshot, store: Store, predictor: Predictor, since: float, until: float | None = None
) -> tuple[Report, str]:
    """The report and its page: on the period's decisions, and every label of the same versions."""
    until = until or time.time()
    snapshot = snapshot.with_states(await read_policy_states(store, snapshot))
    period = await read_period(store, predictor, since, until, snapshot.config.retention)
    traffic = period.observations
    kept = await retained_decisions(store, predictor)
    models = latest_models([period.models, *(decision.models for decision in reversed(kept))])
    kept = [decision for decision in kept if decision.was_made_by(models)]
    versions = tuple(dict.fromkeys(models.values()))
    report = Report(
        kind="traffic",
        classifier=predictor.name,
        created=datetime.now(UTC),
        source=f"Decisions {span(utc(since), utc(until))}",
        model=name_models(versions),
        version=predictor.versions.edition,
        examples=len(traffic),
        left_out=period.left_out.total(),
        left_out_by=dict(period.left_out.most_common()),
        cut_short=period.cut_short,
    )
    if audited := await layout.AUDIT_FINDINGS.get(store, edition_key(predictor)):
        _add_audit(report, audited.stability, versions)
    _add_status(report, status_of(snapshot, predictor, None, versions))
    completed = await _completed(store, predictor, since, until, models)
    previous = await _previous(store, predictor, since)

    def compute() -> tuple[Report, str]:
        cover = partial(_cover, report, versions)
        same_policy = [one for one in kept if one.versions.edition == predictor.versions.edition]
        labelled, report.labels = weigh(same_policy, predictor.taxonomy)
        report_builder.add_traffic(report, traffic, labelled)
        report_builder.add_completions(report, traffic, completed)
        own = weigh([r for r in same_policy if since <= time_of(r.id) < until], predictor.taxonomy)[
            0
        ]
        report.period_accuracy = slices.quality(own).accuracy
        cover("decisions", "decision", traffic)
        cover("labels", "labelled decision", labelled)
        cover("period_labels", "labelled decision", own)
        cover("completions", "completed decision", completed)
        if report.coherence:
            measured = [observation for observation in traffic if observation.coherence]
            cover("coherence", "decision", measured or completed)
        checked = [
            one for one in weigh(kept, predictor.taxonomy)[0] if one.uniform and _is_scored(one)
        ]
        cover("spot_checks", "spot check", checked)
        _compare_rules_or_steps(report, snapshot, predictor, checked, completed)
        report_builder.add_changes(report, previous)
        report.findings = findings(report)
        return report, render(report, charts.draw(report))

    return await asyncio.to_thread(compute)


async def _previous(store: Store, predictor: Predictor, since: float) -> ReportSummary | None:
    """The latest report whose decisions all came before the period, or else the latest of all."""
    latest = None
    async for report in reports_of(store, predictor.name):
        latest = latest or report
        if (decisions := report.covers.get("decisions")) and decisions.last < utc(since):
            return report
    return latest


def _cover(
    report: Report,
    models: tuple[str, ...],
    part: Part,
    unit: str,
    observations: Sequence[Observation],
) -> None:
    if refs := [observation.ref for observation in observations]:
        first, last = utc(time_of(min(refs))), utc(time_of(max(refs)))
        report.covers[part] = Extent(len(refs), unit, first, last, models)


def _add_audit(report: Report, stability: Stability, models: Sequence[str]) -> None:
    if not same_models(models, stability.models):
        report.other_audited_model = stability.model
        return
    report.stability = stability
    if stability.first and stability.last:
        report.covers["audit"] = Extent(
            stability.examples, "audited input", stability.first, stability.last, stability.models
        )


async def _completed(
    store: Store, predictor: Predictor, since: float, until: float, models: Mapping[str, str]
) -> list[Observation]:
    """Each run samples the same number, however busy its hour; thinning makes that uniform."""
    collection = layout.BACKFILLS.under(predictor.name)
    observations = [
        one.observation
        async for _, one in collection.stream(store, key_at(since), key_at(until))
        if one.edition == predictor.versions.edition
        and all(models.get(source, model) == model for source, model in one.models.items())
    ]
    heaviest = max((observation.weight for observation in observations), default=1)
    return [
        observation
        for observation in observations
        if zlib.crc32(observation.ref.encode()) < 2**32 * observation.weight / heaviest
    ]


def _is_scored(observation: Observation) -> bool:
    return bool((scores := observation.rule_scores) and (scores.picks or scores.steps))


def _compare_rules_or_steps(
    report: Report,
    snapshot: Snapshot,
    predictor: Predictor,
    spot_checks: Sequence[Observation],
    completed: Sequence[Observation],
) -> None:
    if predictor.pipeline:
        report_builder.add_pipeline(report, predictor.pipeline, completed, spot_checks)
    elif len(spot_checks) >= report_builder.LEAST_TO_COMPARE:
        classifier, policies = (
            snapshot.classifiers[predictor.name],
            snapshot.policies[predictor.name],
        )
        costs = {}
        for rule in classifier.rules:
            typical = classifier.typical_cost(rule, policies.default.expand, False)
            costs[str(rule)] = Cost(typical.questions, typical.calls, None, None)
        board = report_builder.add_rules(report, classifier.taxonomy, spot_checks, costs)
        add_verdict(report, board, classifier, policies)


def _add_status(report: Report, status: Status) -> None:
    report.served_rule = status.rule
    for policy in (status, *status.overrides):
        if policy.choice:
            report.in_force.append(f"Auto serves {policy.rule} {policy.applies}: {policy.reason}.")
        if policy.max_error:
            name = f"{policy.max_error * 100:g}% error under {policy.rule} {policy.applies}"
            if policy.certificate:
                report.certificates[name] = policy.certificate
            report.certificates |= {f'{name}, for "{g}"': c for g, c in policy.certificates.items()}
