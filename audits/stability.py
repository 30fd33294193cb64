"""What many trials say of option order, beside the noise of asking twice."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from audits.flips import Audit, Figures, Segment, Stability
from audits.report.words import percent, plural
from audits.stats.bootstrap import bootstrap, ratio
from audits.stats.intervals import effective_count
from audits.trials import Tally, Trial

WHOLE = "all"

_RESAMPLES = 2000
_FLIPS_SHOWN = 5
_SEGMENTS_NAMED = 3


def summarise(trials: Sequence[Trial], failed: int = 0) -> Stability:
    """Pool the trials of the latest model version. An input audited twice counts once."""
    model = next((trial for trial in reversed(trials) if trial.tallies), trials[-1]).model
    pooled = [trial for trial in trials if trial.model == model]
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
        model=model,
        segments=[Segment(*key, *_both(own)) for key, own in by_segment.items()],
        discarded=sum(trial.discarded for trial in trials),
        failed=failed,
        flipped=list({trial.ref: None for trial in pooled if _flips(trial)})[-_FLIPS_SHOWN:],
        findings=[],
        first=min(starts, default=None),
        last=max(starts, default=None),
        runs=len(starts) or None,
    )
    stability.segments.sort(key=_worry, reverse=True)
    stability.findings = _findings(stability)
    return stability


def _both(trials: Sequence[Trial]) -> tuple[dict[str, Figures] | None, dict[str, Figures] | None]:
    return _figures(trials, "order"), _figures(trials, "repeat")


def _figures(trials: Sequence[Trial], audit: Audit) -> dict[str, Figures] | None:
    """Means over comparisons, weighted to the traffic; intervals resample whole examples."""
    latest = list({trial.ref: trial for trial in trials if audit in trial.tallies}.values())
    if not latest:
        return None
    weights = np.array([trial.weight for trial in latest])
    figures = {}
    for name in dict.fromkeys(name for trial in latest for name in trial.tallies[audit]):
        tallies = [trial.tallies[audit].get(name, Tally()) for trial in latest]
        comparisons, flips, tv = np.array([(t.comparisons, t.flips, t.tv) for t in tallies]).T
        draws = bootstrap(
            {
                "flips": ratio(weights * flips, weights * comparisons),
                "tv": ratio(weights * tv, weights * comparisons),
            },
            resamples=_RESAMPLES,
        )
        figures[name] = Figures(
            draws["flips"].share(effective_count(weights[comparisons > 0])),
            draws["tv"].estimate(),
            examples=int((comparisons > 0).sum()),
            comparisons=int(comparisons.sum()),
        )
    return figures


def _flips(trial: Trial) -> bool:
    return any(tallies["served"].flips for tallies in trial.tallies.values())


def _worry(segment: Segment) -> list[float]:
    return [figures["served"].flip_ratio.low for figures in segment.audits().values()]


def _findings(stability: Stability) -> list[str]:
    causes = {"order": "Reordering the options", "repeat": "Sending the same request again"}
    found = [
        f"{causes[audit]} changed the served label in {percent(served.flip_ratio)} of "
        f"{served.comparisons:,} reruns of {plural(served.examples, 'input')}."
        for audit, figures in stability.audits().items()
        for served in [figures["served"]]
    ]
    if stability.order:
        whole = stability.order["served"].flip_ratio
        found += [
            f'Order matters most where {segment.dimension} is "{segment.segment}": '
            f"{percent(flips)} of labels change."
            for segment in stability.segments[:_SEGMENTS_NAMED]
            if segment.order and (flips := segment.order["served"].flip_ratio).low > whole.value
        ]
        if all(figures.tv.value < 1e-9 for figures in stability.order.values()):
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
