"""The stored decisions of a report's period, and what is missing from them."""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from audits.observations import Observation
from audits.results import CutShort
from service.config.operations import Retention
from service.domain.decisions import Versions
from service.domain.ids import key_at, time_of
from service.engine.predictor import Predictor
from service.review.evidence import latest_models, observation_of
from service.store.base import Store
from service.store.layout import DECISIONS
from service.store.recent import MOST_DECISIONS


@dataclass(slots=True)
class PeriodTraffic:
    """The decisions of the present edition and the latest model versions, newest first."""

    observations: list[Observation] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    # The other decisions, by what was different.
    left_out: Counter[str] = field(default_factory=Counter)
    cut_short: CutShort | None = None


async def read_period(
    store: Store, predictor: Predictor, since: float, until: float, retention: Retention
) -> PeriodTraffic:
    """Coherence is kept only where it has the latest scope."""
    period, scope = PeriodTraffic(), None
    async for _, decision in DECISIONS.stream(store, key_at(since), key_at(until), reverse=True):
        if decision.classifier != predictor.name:
            continue
        if len(period.observations) == MOST_DECISIONS:
            period.cut_short = CutShort("cap", utc(time_of(period.observations[-1].ref)))
            return period
        if decision.versions.edition != predictor.versions.edition:
            period.left_out[_difference(decision.versions, predictor)] += 1
            continue
        period.models = latest_models([period.models, decision.models])
        if not decision.was_made_by(period.models):
            period.left_out["model version"] += 1
            continue
        if decision.coherence:
            scope = scope or decision.coherence.scope
            decision.coherence = decision.coherence if decision.coherence.scope == scope else None
        period.observations.append(observation_of(decision, predictor.taxonomy))
    period.cut_short = await _cut_by_retention(store, since, retention)
    return period


def utc(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def _difference(then: Versions, predictor: Predictor) -> str:
    """The first that applies, since each of these versions takes in those before it."""
    now = predictor.versions
    if then.taxonomy != now.taxonomy:
        return "taxonomy"
    if then.wording != now.wording:
        return "wording"
    if then.setup != now.setup:
        return "step or backend" if predictor.pipeline else "backend"
    return "policy"


async def _cut_by_retention(store: Store, since: float, retention: Retention) -> CutShort | None:
    first = await DECISIONS.first(store)
    oldest = time_of(first[0]) if first else time.time()
    if oldest <= since:
        return None
    if await store.count(DECISIONS.name) >= retention.decisions:
        return CutShort("retention.decisions", utc(oldest))
    expiry = time.time() - retention.days * 86400
    return CutShort("retention.days", utc(min(expiry, oldest))) if since < expiry else None
