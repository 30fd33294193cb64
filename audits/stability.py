"""What many trials say of option order, beside the noise of asking twice."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy  # loads `stats` on first use, which only audits with segments reach
from msgspec.structs import replace

from audits.flips import Audit, FlipStats, MoreOrders, Segment, Stability
from audits.report.words import percent, plural
from audits.stats.intervals import unit_mean
from audits.trials import Trial
from policies.models import name_models, same_models

WHOLE = "all"

# The chance of flagging any segment wrongly. Well under 5%, as the pool is tested after every run.
_RISK = 0.01
_FLIPS_SHOWN = 5
_SEGMENTS_NAMED = 3


def summarise(trials: Sequence[Trial], failed: int = 0) -> Stability:
    """Pool the trials of the latest model version."""
    models = _latest_models(trials)
    pooled = [trial for trial in trials if same_models(trial.models, models)]
    worse = _test_segments(pooled)
    by_segment = defaultdict(list)
    for trial in pooled:
        for key in trial.segments.items():
            by_segment[key].append(trial)
    starts = {trial.started for trial in pooled if trial.started}
    stability = Stability(
        WHOLE,
        WHOLE,
        *_both(pooled),
        examples=len({trial.ref for trial in pooled}),
        model=name_models(models),
        models=models,
        segments=[Segment(*key, *_both(own), worse.get(key)) for key, own in by_segment.items()],
        discarded=sum(trial.discarded for trial in trials),
        failed=failed,
        flipped=list({trial.ref: None for trial in pooled if _flips(trial)})[-_FLIPS_SHOWN:],
        findings=[],
        first=min(starts, default=None),
        last=max(starts, default=None),
        runs=len(starts) or None,
        more_orders=_more_orders(pooled),
    )
    stability.segments.sort(key=_severity, reverse=True)
    stability.findings = _findings(stability)
    return stability


def _latest_models(trials: Sequence[Trial]) -> tuple[str, ...]:
    """With the versions of the backends that a chain's latest input didn't reach."""
    seen = [trial.models for trial in trials if trial.tallies] or [trials[-1].models]
    latest = seen[-1]
    for models in reversed(seen):
        if set(models) > set(latest):
            latest = models
    return latest


def _both(
    trials: Sequence[Trial],
) -> tuple[dict[str, FlipStats] | None, dict[str, FlipStats] | None]:
    return _figures(trials, "order"), _figures(trials, "repeat")


def _figures(trials: Sequence[Trial], audit: Audit) -> dict[str, FlipStats] | None:
    """Means over comparisons, weighted to the traffic.

    An input that several runs drew counts once towards the sample size, with all their weight.
    """
    rows = defaultdict(list)
    for trial in trials:
        for name, tally in trial.tallies.get(audit, {}).items():
            rows[name].append((trial.ref, trial.weight, tally.comparisons, tally.flips, tally.tv))
    figures = {}
    for name, own in rows.items():
        refs, weights, *counts = zip(*own, strict=True)
        inputs = np.unique(refs, return_inverse=True)[1]
        compared, flips, tv = (np.bincount(inputs, np.multiply(weights, one)) for one in counts)
        figures[name] = FlipStats(
            unit_mean(flips / compared, compared),
            unit_mean(tv / compared, compared),
            examples=len(compared),
            comparisons=sum(counts[0]),
        )
    return figures or None


def _more_orders(trials: Sequence[Trial]) -> MoreOrders | None:
    doubled = [
        replace(trial, tallies={"order": {"served": trial.doubled}})
        for trial in trials
        if trial.doubled
    ]
    figures, costs = _figures(doubled, "order"), doubled[-1].order_costs if doubled else None
    return MoreOrders(figures["served"].flip_ratio, costs) if figures and costs else None


def _test_segments(trials: Sequence[Trial]) -> dict[tuple[str, str], bool]:
    """Whether order flips each segment more than the other inputs, where there are others.

    Fisher's exact test, on the inputs that flip at all and on those that flip in most reruns, with
    one risk for all tests (Bonferroni). Each input gives one trial, to keep them independent.
    """
    latest = list({trial.ref: trial for trial in trials if "order" in trial.tallies}.values())
    served = [trial.tallies["order"]["served"] for trial in latest]
    flipped = np.array([(one.flips > 0, 2 * one.flips > one.comparisons) for one in served])
    members = defaultdict(list)
    for position, trial in enumerate(latest):
        for key in trial.segments.items():
            members[key].append(position)
    p_values = {
        key: scipy.stats.hypergeom.sf(
            flipped[own].sum(axis=0) - 1, len(latest), flipped.sum(axis=0), len(own)
        )
        for key, own in members.items()
        if len(own) < len(latest)
    }
    tests = sum(map(len, p_values.values()))
    return {key: bool(found.min() <= _RISK / tests) for key, found in p_values.items()}


def _flips(trial: Trial) -> bool:
    return any(tallies["served"].flips for tallies in trial.tallies.values())


def _severity(segment: Segment) -> list[float]:
    lows = (figures["served"].flip_ratio.low for figures in segment.audits().values())
    return [bool(segment.worse), *lows]


def _findings(stability: Stability) -> list[str]:
    causes = {"order": "Reordering the options", "repeat": "Sending the same request again"}
    by_audit = {audit: figures["served"] for audit, figures in stability.audits().items()}
    found = [
        f"{causes[audit]} changed the served label in {percent(served.flip_ratio)} of "
        f"{served.comparisons:,} reruns of {plural(served.examples, 'input')}."
        for audit, served in by_audit.items()
    ]
    if stability.order:
        found += [
            f'Order matters most where {segment.dimension} is "{segment.segment}": '
            f"{percent(segment.order['served'].flip_ratio)} of labels change."
            for segment in stability.segments[:_SEGMENTS_NAMED]
            if segment.worse and segment.order
        ]
        if (more := stability.more_orders) and by_audit["order"].flip_ratio.value:
            asked = more.questions
            found.append(
                f"With policy.orders at {2 * asked.orders}, an estimated "
                f"{percent(more.flip_ratio)} of labels would still change, and a decision would "
                f'take {asked.doubled:,} questions in place of {asked.now:,}. With "all", which '
                f"cancels any bias by position, it would take {asked.every:,}."
            )
        # Where `served` stands alone, it may be a label with no distribution behind it.
        if stability.order.keys() == {"served"}:
            found.append("Only the served label was audited, not the probabilities behind it.")
        elif all(figures.tv.value < 1e-9 for figures in stability.order.values()):
            found.append(
                "No probability moved with the order. The model ignores order, as the embedded "
                "one does, or the server sorts the options, which would hide any sensitivity."
            )
    if stability.discarded:
        found.append(
            f"{plural(stability.discarded, 'rerun')} met another model version: not counted."
        )
    if stability.failed:
        found.append(
            f"{plural(stability.failed, 'input')} could not be audited: the backend failed."
        )
    return found
