"""The figures that a traffic report opens with, for the whole period."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from audits.evidence.erased import with_erased
from audits.evidence.period import ServedPeriod
from audits.period_figures import ConfigChange, PeriodSummary, Volume
from audits.report.opening import next_step
from audits.results import Report
from audits.summary import Counts, Summary
from policies.policy import PolicySet
from service.engine.predictor import Predictor
from service.evaluation.configs import Group, difference
from service.evaluation.period import trend_step, utc
from service.learning.evidence import StoredItems


def served_period(
    stored: StoredItems,
    policies: PolicySet,
    groups: Sequence[Group],
    since: float,
    until: float,
) -> ServedPeriod:
    """Return the period's items, stored or erased, and how many decisions were accepted."""
    versions = {key: record.decision.versions for key, record in stored.records.items()}
    versions |= stored.erased_versions
    traffic = [item for item in stored.items if item.source == "traffic"]
    items = with_erased(traffic, stored.erasures.draws, until)
    accepted = Counter[str]()
    for group in groups:
        accepted[group.versions.edition] += group.traffic.span.summary.whole.accepted
    return ServedPeriod(
        [item for item in items if since <= item.time < until],
        policies,
        {key: stored.known.updated(found).edition for key, found in versions.items()},
        accepted,
    )


def summarize(
    report: Report,
    predictor: Predictor,
    groups: Sequence[Group],
    served: ServedPeriod,
    period: tuple[float, float],
) -> PeriodSummary:
    """Return the summary of a report whose other figures are complete."""
    traffic = Summary()
    for group in groups:
        traffic.merge(group.traffic.span.summary)
    target, whole = served.worst_target(), traffic.whole
    mistakes = [item for item in served.draws if item.reference and not item.was_right]
    is_local = not any(step.backend.capabilities.remote for step in predictor.classifiers)
    summary = PeriodSummary(
        since=utc(period[0]),
        until=utc(period[1]),
        decisions=whole.decisions,
        accepted=whole.accepted,
        reviewed=whole.reviewed,
        rejected=whole.rejected,
        accepted_error=served.error(served.draws),
        labelled=sum(item.reference is not None for item in served.draws),
        mistakes=len(mistakes),
        erased_mistakes=sum(item.is_erased for item in mistakes),
        unchecked_share=served.unchecked_share,
        target=target,
        target_met=target.met if target else None,
        cost=report.spend.total if report.spend else None,
        is_free=is_local and not predictor.pipeline and len({g.models for g in groups}) == 1,
        is_partly_priced=bool(report.spend and report.spend.unpriced_decisions),
        worst_segment=served.worst_segment(traffic, report.segments),
        trend=_trend(groups, trend_step(*period)),
        changes=_changes(groups, predictor),
    )
    has_recovered = _meets_target(served, predictor.versions.edition)
    is_waiting = any(
        item.is_spot_check and not (item.reference or item.is_expired or item.is_erased)
        for item in served.items
    )
    summary.next_step = next_step(
        report, summary, has_recovered=has_recovered, has_checks_waiting=is_waiting
    )
    return summary


def _meets_target(served: ServedPeriod, edition: str) -> bool:
    items = [item for item in served.items if served.editions[item.id] == edition]
    alone = replace(served, items=items, accepted={edition: served.accepted.get(edition, 0)})
    target = alone.worst_target()
    return bool(target and target.met)


def _trend(groups: Sequence[Group], step: int) -> list[Volume]:
    by_start = defaultdict[int, Counts](Counts)
    for group in groups:
        for start, counts in group.traffic.trend.items():
            by_start[start].merge(counts)
    return [
        Volume(utc(start), utc(start + step), counts.decisions, counts.accepted)
        for start, counts in sorted(by_start.items())
    ]


def _changes(groups: Sequence[Group], predictor: Predictor) -> list[ConfigChange]:
    """Return when each config or model began to serve, and when an earlier one came back."""
    by_start = sorted(groups, key=lambda group: group.traffic.span.first)
    moments = [(new.traffic.span.first, old, new) for old, new in pairwise(by_start)]
    # A config that outlasts a newer one was brought back, as by a rollback. During a rolling
    # deployment it outlasts nothing.
    moments += [
        (new.traffic.span.last, new, old)
        for old, new in pairwise(by_start)
        if old.traffic.span.last > new.traffic.span.last
    ]
    return [
        ConfigChange(
            utc(moment), difference(old.versions, new.versions, predictor) or "model version"
        )
        for moment, old, new in sorted(moments, key=lambda entry: entry[0])
    ]
