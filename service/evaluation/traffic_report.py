"""The report on stored traffic."""

import asyncio
import time
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from audits import report_builder
from audits.evidence.erased import Missing
from audits.evidence.estimates import estimate
from audits.evidence.state import PolicyState
from audits.evidence.turns import new_turns, with_turns
from audits.flips import Stability
from audits.observations import Observation
from audits.period_spend import period_spend
from audits.report import charts
from audits.report.extents import span
from audits.report.findings import findings
from audits.report.opening import period_opening
from audits.report.page import render
from audits.results import Cost, CutShort, Extent, Part, Report, ReportSummary
from audits.student_figures import StudentFigures
from policies.models import name_models, same_models
from service.config.operations import Retention
from service.decisions.recent import recent_ids
from service.decisions.retention.allowances import RetentionLimits
from service.decisions.retention.settings import own_retention
from service.decisions.segment_values import CardinalityLimiter
from service.decisions.spend import read_spend
from service.domain.ids import key_at, time_of
from service.domain.summaries import Span, hour_of
from service.engine.predictor import Predictor
from service.engine.snapshot import Snapshot
from service.evaluation.configs import Group, describe, group_by_config
from service.evaluation.file_report import add_verdict
from service.evaluation.period import read_period, utc
from service.evaluation.period_summary import served_period, summarize
from service.evaluation.stored_reports import reports_of
from service.learning.evidence import read_items, subject_of
from service.learning.observing import observation_of
from service.learning.policy_states import read_policy_states
from service.learning.shadows import shadow_figures, shadow_keys
from service.learning.status import Status, status_of
from service.migrations.former_versions import KnownVersions
from service.store import layout
from service.store.base import Store
from service.store.decisions import read_decisions
from service.store.layout import edition_key
from service.topics.reporting import topics_for_report

# Quoted inputs come from this many of the latest stored decisions.
_MOST_READ = 20_000


async def traffic_report(
    snapshot: Snapshot, store: Store, predictor: Predictor, since: float, until: float | None = None
) -> tuple[Report, str]:
    """Return the report and its HTML page. They cover the period's decisions and every label."""
    until = until or time.time()
    states = await read_policy_states(store, snapshot)
    snapshot = snapshot.with_states(states)
    limiter = CardinalityLimiter(snapshot.config)
    await limiter.refresh(store)
    period = await read_period(store, predictor, limiter, since, until)
    stored_items = await read_items(store, predictor)
    groups, models = group_by_config(period, predictor, stored_items.known)
    evidence = await stored_items.evidence(store, list(models.values()))
    items, versions = with_turns(evidence.items, new_turns(evidence.items, until)), evidence.models
    subject, state = subject_of(predictor, snapshot.config), states.get(predictor.name)
    revision = await layout.LABEL_REVISIONS.get(store, predictor.name)
    policies = snapshot.policies[predictor.name]
    present = next((group.traffic.span for group in groups if not group.difference), Span())
    traffic = present.summary
    # An hour that could not be split makes the period longer than was asked for.
    first = min([since, *(group.traffic.span.first for group in groups)])
    last = max([until, *(group.traffic.span.last for group in groups)])
    report = Report(
        kind="traffic",
        classifier=predictor.name,
        created=datetime.now(UTC),
        source=f"Decisions {span(utc(first), utc(last))}",
        model=name_models(versions),
        version=predictor.versions.edition,
        examples=traffic.whole.decisions,
        cut_short=await _cut_short(store, snapshot.config.retention, since),
    )
    _add_configs(report, groups)
    whole_period = Span()
    for group in groups:
        whole_period.merge(group.traffic.span)
    report.student = StudentFigures.of(whole_period.summary.student)
    outside_decisions = await read_spend(store, predictor.name, since, until)
    report.spend = period_spend(whole_period.summary, report.segments, outside_decisions)
    stored, report.steps = await _stored_sample(
        store, predictor, stored_items.known, models, since, until
    )
    if audited := await layout.AUDIT_FINDINGS.get(store, edition_key(predictor)):
        _add_audit(report, audited.stability, versions)
    _add_status(report, status_of(snapshot, predictor, None, versions))
    key = shadow_keys(snapshot).get(predictor.name)
    shadow = await layout.SHADOWS.get(store, key) if key else None
    report.shadow = shadow_figures(snapshot, predictor.name, shadow)
    report.topics = await topics_for_report(store, snapshot, predictor)
    completed = await _completed(store, predictor, since, until, models)
    previous = await _previous(store, predictor, since)
    served = served_period(stored_items, policies, groups, since, until)

    def compute() -> tuple[Report, str]:
        cover = partial(_cover, report, versions)
        erased = evidence.erasures.missing_from(items, policies, versions)
        estimates = estimate(items, subject, policies, versions, evidence.traffic, erased)
        labelled, report.labels = estimates.counted, estimates.labels
        report_builder.add_traffic(report, traffic, stored, labelled, subject.dimensions, estimates)
        report_builder.add_acceptance(report, policies, whole_period.summary, labelled)
        report_builder.add_completions(report, traffic, completed)
        in_period = [item for item in items if since <= item.time < until]
        erased = Missing(
            *([item for item in part if since <= item.time < until] for part in erased)
        )
        of_period = estimate(in_period, subject, policies, versions, traffic.bands, erased)
        report.period_accuracy = of_period.quality.accuracy
        if state and (state.revision, state.models) == (revision, versions):
            _use_published_accuracy(
                report, state, has_all_labels=len(of_period.counted) == len(labelled)
            )
        if traffic.whole.decisions:
            moments = utc(present.first), utc(present.last)
            report.covers["decisions"] = Extent(report.examples, "decision", *moments, versions)
            if report.coherence and traffic.cfce:
                report.covers["coherence"] = Extent(
                    report.coherence.examples, "decision", *moments, versions
                )
        if report.coherence and not traffic.cfce:
            cover("coherence", "completed decision", completed)
        cover(
            "stored", "decision", [observation for observation in stored if observation.coherence]
        )
        cover("steps", "decision", stored if predictor.steps else [])
        cover("labels", "labelled decision", estimates.weighted or labelled)
        cover("period_labels", "labelled decision", of_period.weighted)
        cover("completions", "completed decision", completed)
        # A decision that ran every step when it was served is an unusually hard case. Only the
        # items that a job chose to score are a fair sample.
        scored = {
            item.id for item in items if (reading := item.reading(versions)) and reading.is_scored
        }
        checked = [
            check
            for check in labelled
            if check.uniform and check.ref in scored
            if check.rule_scores and predictor.scoring.is_complete(check.rule_scores)
        ]
        cover("spot_checks", "spot check", checked)
        _compare_rules_or_steps(report, snapshot, predictor, checked, completed)
        report_builder.add_changes(report, previous)
        report.findings = findings(report)
        report.summary = summarize(report, predictor, groups, served, (first, last))
        report.opening = period_opening(report.summary)
        return report, render(report, charts.draw(report))

    return await asyncio.to_thread(compute)


def _use_published_accuracy(report: Report, state: PolicyState, *, has_all_labels: bool) -> None:
    """Replace the report's accuracy with the worker's estimate, which every other page shows.

    A fresh estimate would differ, because the traffic's shares have moved since the worker's.
    """
    if report.quality and not state.awaits_predictions:
        report.quality = state.quality
        if has_all_labels:
            report.period_accuracy = state.quality.accuracy


def _add_configs(report: Report, groups: Sequence[Group]) -> None:
    report.traffic = [describe(group) for group in groups]
    report.decisions = sum(traffic.decisions for traffic in report.traffic)
    left_out = Counter[str]()
    for traffic in report.traffic:
        if traffic.difference:
            left_out[traffic.difference] += traffic.decisions
        for dimension, values in traffic.segments.items():
            totals = report.segments.setdefault(dimension, {})
            for value, counts in values.items():
                totals[value] = totals.get(value, 0) + counts.decisions
    report.left_out, report.left_out_by = left_out.total(), dict(left_out.most_common())


async def _cut_short(store: Store, settings: Retention, since: float) -> CutShort | None:
    """Return where the kept summaries begin, if retention has cut off the start of the period."""
    retention = await own_retention(store, settings)
    start = hour_of(retention.clock - RetentionLimits.of(settings, retention).summary_days * 86400)
    return CutShort("retention.summary_days", utc(start)) if since < start else None


async def _stored_sample(
    store: Store,
    predictor: Predictor,
    known: KnownVersions,
    models: Mapping[str, str],
    since: float,
    until: float,
) -> tuple[list[Observation], dict[str, dict[str, int]]]:
    """Return the period's latest stored decisions that the present config and model made.

    The second value counts the outcomes of each step, and is empty unless this is a pipeline.
    """
    ids = await recent_ids(store, predictor.name, since, key_at(until), _MOST_READ)
    sample, outcomes = [], {name: Counter[str]() for name in predictor.steps}
    current_decisions = (
        decision
        async for decisions in read_decisions(store, ids)
        for decision in decisions
        if decision.label
        and known.updated(decision.versions) == predictor.versions
        and decision.was_made_by(models)
    )
    async for decision in current_decisions:
        sample.append(observation_of(decision, predictor.taxonomy))
        for step in decision.steps or ():
            outcomes[step.name][step.outcome] += 1
    return sample, {name: dict(counts) for name, counts in outcomes.items()}


async def _previous(store: Store, predictor: Predictor, since: float) -> ReportSummary | None:
    """Return the report to compare with.

    That is the latest report whose decisions all came before the period, or else the latest of all.
    """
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
    """Record in the report how many observations one of its parts covers, and over what time."""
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
    """Return a uniform sample of the period's decisions that backfill jobs have completed.

    Each job samples the same number of decisions, however busy its hour was. Keeping each one with
    a chance in proportion to its weight makes the sample uniform.
    """
    collection = layout.BACKFILLS.under(predictor.name)
    observations = [
        backfill.observation
        async for _, backfill in collection.stream(store, key_at(since), key_at(until))
        if backfill.edition == predictor.versions.edition
        and all(models.get(source, model) == model for source, model in backfill.models.items())
    ]
    heaviest = max((observation.weight for observation in observations), default=1)
    return [
        observation
        for observation in observations
        if zlib.crc32(observation.ref.encode()) < 2**32 * observation.weight / heaviest
    ]


def _compare_rules_or_steps(
    report: Report,
    snapshot: Snapshot,
    predictor: Predictor,
    spot_checks: Sequence[Observation],
    completed: Sequence[Observation],
) -> None:
    if predictor.pipeline:
        report_builder.add_pipeline(report, predictor.pipeline, completed, spot_checks)
        if report.pipeline and report.quality and report.quality.accuracy:
            report.pipeline.accuracy = report.quality.accuracy
    elif len(spot_checks) >= report_builder.LEAST_TO_COMPARE:
        classifier, policies = (
            snapshot.classifiers[predictor.name],
            snapshot.policies[predictor.name],
        )
        costs = {}
        for rule in classifier.rules:
            typical = classifier.costs.typical(rule, policies.default.expand, False)
            costs[str(rule)] = Cost(typical.questions, typical.calls, None, None)
        board = report_builder.add_rules(report, classifier.taxonomy, spot_checks, costs)
        add_verdict(report, board, classifier, policies)


def _add_status(report: Report, status: Status) -> None:
    report.served_rule = status.rule
    report.override_rules = sorted({policy.rule for policy in status.overrides} - {status.rule})
    for policy in (status, *status.overrides):
        if policy.choice:
            report.in_force.append(f"Auto serves {policy.rule} {policy.applies}: {policy.reason}.")
        if policy.max_error:
            name = f"{policy.max_error * 100:g}% error under {policy.rule} {policy.applies}"
            if policy.certificate:
                report.certificates[name] = policy.certificate
            report.certificates |= {f'{name}, for "{g}"': c for g, c in policy.certificates.items()}
