"""The report on stored traffic."""

import asyncio
import time
import zlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from audits import report_builder, slices
from audits.flips import Stability
from audits.observations import Observation
from audits.report import charts
from audits.report.extents import span
from audits.report.findings import findings
from audits.results import Cost, Extent, Part, Report
from service.engine.classifier import Classifier
from service.engine.costs import expected_expense
from service.engine.runtime import Predictor, Runtime, edition_key
from service.offline.file_report import add_verdict
from service.offline.period import read_period, utc
from service.review.evidence import latest_models, retained_decisions, weigh
from service.review.status import Status, status_of
from service.store import layout
from service.store.base import Store
from service.store.ids import key_at, new_id, time_of
from service.store.layout import StoredReport


async def traffic_report(
    runtime: Runtime, store: Store, predictor: Predictor, since: float, until: float | None = None
) -> StoredReport:
    """Report on the decisions of the period, and on every label of the same versions."""
    until = until or time.time()
    await runtime.adopt_stored(store)
    period = await read_period(store, predictor, since, until, runtime.config.retention)
    traffic = period.observations
    kept = await retained_decisions(store, predictor)
    models = latest_models([period.models, *(decision.models for decision in reversed(kept))])
    kept = [decision for decision in kept if decision.models.items() <= models.items()]
    report = Report(
        kind="traffic",
        classifier=predictor.name,
        created=datetime.now(UTC),
        source=f"Decisions {span(utc(since), utc(until))}",
        model=" + ".join(dict.fromkeys(models.values())),
        version=predictor.versions.edition,
        examples=len(traffic),
        left_out=period.left_out.total(),
        left_out_by=dict(period.left_out.most_common()),
        cut_short=period.cut_short,
    )
    if audited := await layout.AUDIT_FINDINGS.get(store, edition_key(predictor)):
        _add_audit(report, audited.stability)
    _add_status(report, status_of(predictor, None, report.model))
    completed = await _completed(store, predictor, since, until, models)
    previous = await _previous(store, predictor, since)

    def compute() -> StoredReport:
        same_policy = [one for one in kept if one.versions.edition == predictor.versions.edition]
        labelled, report.labels = weigh(same_policy, predictor.taxonomy)
        report_builder.add_traffic(report, traffic, labelled)
        report_builder.add_completions(report, traffic, completed)
        own = weigh([r for r in same_policy if since <= time_of(r.id) < until], predictor.taxonomy)[
            0
        ]
        report.period_accuracy = slices.quality(own).accuracy
        _cover(report, "decisions", "decision", traffic)
        _cover(report, "labels", "labelled decision", labelled)
        _cover(report, "period_labels", "labelled decision", own)
        _cover(report, "completions", "completed decision", completed)
        if report.coherence:
            measured = [observation for observation in traffic if observation.coherence]
            _cover(report, "coherence", "decision", measured or completed)
        _add_spot_checks(report, predictor, weigh(kept, predictor.taxonomy)[0], completed)
        report_builder.add_changes(report, previous)
        report.findings = findings(report)
        return StoredReport(report, charts.draw(report))

    return await asyncio.to_thread(compute)


async def save_report(
    store: Store, stored: StoredReport, keep: int, report_id: str | None = None
) -> None:
    collection = layout.REPORTS.under(stored.report.classifier)
    await store.commit([collection.put(report_id or new_id(), stored)])
    await collection.trim(store, "", keep)


async def _previous(store: Store, predictor: Predictor, since: float) -> Report | None:
    """The latest report whose decisions all came before the period, or else the latest of all."""
    latest = None
    async for _, stored in layout.REPORTS.under(predictor.name).stream(store, reverse=True):
        latest = latest or stored.report
        if (decisions := stored.report.covers.get("decisions")) and decisions.last < utc(since):
            return stored.report
    return latest


def _cover(report: Report, part: Part, unit: str, observations: Sequence[Observation]) -> None:
    if refs := [observation.ref for observation in observations]:
        first, last = utc(time_of(min(refs))), utc(time_of(max(refs)))
        report.covers[part] = Extent(len(refs), unit, first, last, report.model)


def _add_audit(report: Report, stability: Stability) -> None:
    # A pipeline need not reach every step's model, in its traffic or in its audit.
    ours, theirs = (set(model.split(" + ")) - {""} for model in (report.model, stability.model))
    if not (ours <= theirs or theirs <= ours):
        report.other_audited_model = stability.model
        return
    report.stability = stability
    if stability.first and stability.last:
        report.covers["audit"] = Extent(
            stability.examples, "audited input", stability.first, stability.last, stability.model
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


def _add_spot_checks(
    report: Report,
    predictor: Predictor,
    labelled: Sequence[Observation],
    completed: Sequence[Observation],
) -> None:
    read = [
        i
        for i in labelled
        if i.uniform and i.rule_scores and (i.rule_scores.picks or i.rule_scores.steps)
    ]
    _cover(report, "spot_checks", "spot check", read)
    if not isinstance(predictor, Classifier):
        report_builder.add_pipeline(report, predictor.kind, completed, read)
    elif len(read) >= report_builder.LEAST_TO_COMPARE:
        costs = {}
        for rule in predictor.rules:
            plan = predictor.plan(rule, predictor.default_policy.expand, False)
            expected = expected_expense(plan, predictor.backend.limits)
            costs[str(rule)] = Cost(expected.questions, expected.calls, None, None)
        add_verdict(
            report, report_builder.add_rules(report, predictor.taxonomy, read, costs), predictor
        )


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
