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
from service.review.evidence import kept_records, latest_models, weigh
from service.review.status import Status, status_of
from service.store import layout
from service.store.base import Store
from service.store.ids import key_at, new_id, time_of
from service.store.layout import StoredReport


async def traffic_report(
    runtime: Runtime, store: Store, target: Predictor, since: float, until: float | None = None
) -> StoredReport:
    """Report on the decisions of the period, and on every label of the same versions."""
    until = until or time.time()
    await runtime.adopt_stored(store)
    period = await read_period(store, target, since, until, runtime.config.retention)
    traffic = period.items
    kept = await kept_records(store, target)
    models = latest_models([period.models, *(record.models for record in reversed(kept))])
    kept = [record for record in kept if record.models.items() <= models.items()]
    report = Report(
        kind="traffic",
        classifier=target.name,
        created=datetime.now(UTC),
        source=f"Decisions {span(utc(since), utc(until))}",
        model=" + ".join(dict.fromkeys(models.values())),
        version=target.versions.edition,
        examples=len(traffic),
        left_out=period.left_out.total(),
        left_out_by=dict(period.left_out.most_common()),
        cut_short=period.cut_short,
    )
    if audited := await layout.AUDIT_FINDINGS.get(store, edition_key(target)):
        _add_audit(report, audited.stability)
    _add_status(report, status_of(target, None, report.model))
    completed = await _completed(store, target, since, until, models)
    previous = await _previous(store, target, since)

    def compute() -> StoredReport:
        same_policy = [one for one in kept if one.versions.edition == target.versions.edition]
        labelled, report.labels = weigh(same_policy, target.taxonomy)
        report_builder.add_traffic(report, traffic, labelled)
        report_builder.add_completions(report, traffic, completed)
        own = weigh([r for r in same_policy if since <= time_of(r.id) < until], target.taxonomy)[0]
        report.period_accuracy = slices.quality(own).accuracy
        _cover(report, "decisions", "decision", traffic)
        _cover(report, "labels", "labelled decision", labelled)
        _cover(report, "period_labels", "labelled decision", own)
        _cover(report, "completions", "completed decision", completed)
        if report.coherence:
            measured = [item for item in traffic if item.coherence]
            _cover(report, "coherence", "decision", measured or completed)
        _add_spot_checks(report, target, weigh(kept, target.taxonomy)[0], completed)
        report_builder.add_changes(report, previous)
        report.findings = findings(report)
        return StoredReport(report, charts.draw(report))

    return await asyncio.to_thread(compute)


async def shelve(
    store: Store, filed: StoredReport, keep: int, report_id: str | None = None
) -> None:
    shelf = layout.REPORTS.under(filed.report.classifier)
    await store.commit([shelf.put(report_id or new_id(), filed)])
    await shelf.trim(store, "", keep)


async def _previous(store: Store, target: Predictor, since: float) -> Report | None:
    """The latest report whose decisions all came before the period, or else the latest of all."""
    latest = None
    async for _, filed in layout.REPORTS.under(target.name).stream(store, reverse=True):
        latest = latest or filed.report
        if (decisions := filed.report.covers.get("decisions")) and decisions.last < utc(since):
            return filed.report
    return latest


def _cover(report: Report, part: Part, unit: str, items: Sequence[Observation]) -> None:
    if refs := [item.ref for item in items]:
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
    store: Store, target: Predictor, since: float, until: float, models: Mapping[str, str]
) -> list[Observation]:
    """Each run samples the same number, however busy its hour; thinning makes that uniform."""
    shelf = layout.BACKFILLS.under(target.name)
    items = [
        one.item
        async for _, one in shelf.stream(store, key_at(since), key_at(until))
        if one.edition == target.versions.edition
        and all(models.get(source, model) == model for source, model in one.models.items())
    ]
    heaviest = max((item.weight for item in items), default=1)
    return [
        item for item in items if zlib.crc32(item.ref.encode()) < 2**32 * item.weight / heaviest
    ]


def _add_spot_checks(
    report: Report,
    target: Predictor,
    labelled: Sequence[Observation],
    completed: Sequence[Observation],
) -> None:
    read = [i for i in labelled if i.uniform and i.reading and (i.reading.picks or i.reading.steps)]
    _cover(report, "spot_checks", "spot check", read)
    if not isinstance(target, Classifier):
        report_builder.add_pipeline(report, target.kind, completed, read)
    elif len(read) >= report_builder.LEAST_TO_COMPARE:
        costs = {}
        for rule in target.rules:
            plan = target.plan(rule, target.default_route.expand, False)
            expected = expected_expense(plan, target.backend.limits)
            costs[str(rule)] = Cost(expected.questions, expected.calls, None, None)
        add_verdict(report, report_builder.add_rules(report, target.taxonomy, read, costs), target)


def _add_status(report: Report, status: Status) -> None:
    report.served_rule = status.rule
    for route in (status, *status.overrides):
        if route.choice:
            report.in_force.append(f"Auto serves {route.rule} {route.applies}: {route.reason}.")
        if route.max_error:
            name = f"{route.max_error * 100:g}% error under {route.rule} {route.applies}"
            if route.certificate:
                report.certificates[name] = route.certificate
            report.certificates |= {f'{name}, for "{g}"': c for g, c in route.certificates.items()}
