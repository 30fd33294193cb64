"""The report on stored traffic."""

import asyncio
import time
import zlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from audits import study
from audits.items import Item
from audits.report import charts
from audits.report.findings import findings
from audits.results import Cost, Report
from service.engine.classifier import Classifier
from service.engine.costs import expected_expense
from service.engine.runtime import Runtime, Target, edition_key
from service.review.evidence import item_of, kept_records, latest_models, weigh
from service.review.status import Status, status_of
from service.store import shelves
from service.store.ids import key_at, new_id
from service.store.recent import MOST_DECISIONS
from service.store.seam import Store
from service.store.shelves import DECISIONS, Filed
from service.studies.file_report import add_verdict


async def traffic_report(runtime: Runtime, store: Store, target: Target, since: float) -> Filed:
    """Report on the decisions since then, and on every label of the same versions."""
    shelf = shelves.REPORTS.under(target.name)
    await runtime.adopt_stored(store)
    traffic, models, left_out = await _traffic(store, target, since)
    kept = await kept_records(store, target)
    models = latest_models([models, *(record.models for record in reversed(kept))])
    kept = [record for record in kept if record.models.items() <= models.items()]
    report = Report(
        kind="traffic",
        classifier=target.name,
        created=datetime.now(UTC),
        source=f"Decisions since {datetime.fromtimestamp(since, UTC):%Y-%m-%d %H:%M} UTC",
        model=" + ".join(dict.fromkeys(models.values())),
        version=target.versions.edition,
        examples=len(traffic),
        left_out=left_out,
    )
    if audited := await shelves.AUDIT_FINDINGS.get(store, edition_key(target)):
        report.stability = audited.stability
    _add_status(report, status_of(target, None, report.model))
    completed = await _completed(store, target, since, models)
    previous = await shelf.first(store, reverse=True)

    def compute() -> Filed:
        same_policy = [one for one in kept if one.versions.edition == target.versions.edition]
        labelled, report.labels = weigh(same_policy, target.taxonomy)
        study.add_traffic(report, traffic, labelled)
        study.add_completions(report, traffic, completed)
        _add_spot_checks(report, target, weigh(kept, target.taxonomy)[0], completed)
        study.add_changes(report, previous[1].report if previous else None)
        report.findings = findings(report)
        return Filed(report, charts.draw(report))

    return await asyncio.to_thread(compute)


async def shelve(store: Store, filed: Filed, keep: int, report_id: str | None = None) -> None:
    shelf = shelves.REPORTS.under(filed.report.classifier)
    await store.commit([shelf.put(report_id or new_id(), filed)])
    await shelf.trim(store, "", keep)


async def _traffic(
    store: Store, target: Target, since: float
) -> tuple[list[Item], dict[str, str], int]:
    """Of the present edition, the latest model versions and the latest scope of coherence."""
    items: list[Item] = []
    models: dict[str, str] = {}
    left_out, scope = 0, None
    async for _, record in DECISIONS.stream(
        store, key_at(since), key_at(time.time()), reverse=True
    ):
        if record.classifier != target.name:
            continue
        if current := record.versions.edition == target.versions.edition:
            models = latest_models([models, record.models])
        if not current or not record.models.items() <= models.items():
            left_out += 1
            continue
        if record.coherence:
            scope = scope or record.coherence.scope
            record.coherence = record.coherence if record.coherence.scope == scope else None
        items.append(item_of(record, target.taxonomy))
        if len(items) == MOST_DECISIONS:
            break
    return items, models, left_out


async def _completed(
    store: Store, target: Target, since: float, models: Mapping[str, str]
) -> list[Item]:
    """Each run samples the same number, however busy its hour; thinning makes that uniform."""
    items = [
        one.item
        async for _, one in shelves.COMPLETIONS.under(target.name).stream(store, key_at(since))
        if one.edition == target.versions.edition
        and all(models.get(source, model) == model for source, model in one.models.items())
    ]
    heaviest = max((item.weight for item in items), default=1)
    return [
        item for item in items if zlib.crc32(item.ref.encode()) < 2**32 * item.weight / heaviest
    ]


def _add_spot_checks(
    report: Report, target: Target, labelled: Sequence[Item], completed: Sequence[Item]
) -> None:
    read = [i for i in labelled if i.uniform and i.reading and (i.reading.picks or i.reading.steps)]
    if not isinstance(target, Classifier):
        study.add_pipeline(report, target.kind, completed, read)
    elif len(read) >= study.LEAST_TO_COMPARE:
        costs = {}
        for rule in target.rules:
            plan = target.plan(rule, target.default_route.expand, False)
            expected = expected_expense(plan, target.backend.limits)
            costs[str(rule)] = Cost(expected.questions, expected.calls, None, None)
        add_verdict(report, study.add_rules(report, target.taxonomy, read, costs), target)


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
