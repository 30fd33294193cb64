"""What a report says, in sentences, the most useful first. Brackets hold 95% intervals."""

from collections.abc import Iterator

from audits.report.words import decimal, is_decimal, percent, plural, points
from audits.results import Cost, PipelineFigures, Report

_SLICES_NAMED = 3
_HIGH_CORRELATION = 0.5


def findings(report: Report) -> list[str]:
    return [
        *_verdict(report),
        *_pipeline(report.pipeline),
        *_gaps(report),
        *_traffic(report),
        *_holes(report),
        *_wordings(report),
        *_thresholds(report),
        *_coherence(report),
        *(report.stability.findings if report.stability else []),
        *_changes(report),
    ]


def _verdict(report: Report) -> Iterator[str]:
    if not (verdict := report.verdict):
        return
    chosen, rival = report.rules[verdict.rule], report.rules[verdict.versus]
    now = ", which is served now" if verdict.versus == report.served_rule else ""
    doubt = "" if verdict.gain.low > 0 else " Accuracy alone does not settle it."
    if verdict.gain.high < 0:
        doubt = " It is a little less accurate, but cheaper and within the margin."
    yield (
        f"Serve {verdict.rule}: it is right on {percent(chosen.accuracy)} of "
        f"{plural(report.scored, 'example')}, {points(verdict.gain)} against "
        f"{verdict.versus}{now}.{doubt}"
    )
    if chosen.cost and rival.cost:
        measuring = " Measuring coherence adds the questions that a rule doesn't ask itself."
        yield (
            f"A decision costs {_cost(chosen.cost)} under {verdict.rule}; and {_cost(rival.cost)} "
            f"under {verdict.versus}.{measuring if report.coherence_share else ''}"
        )


def _cost(cost: Cost) -> str:
    parts = [f"{cost.questions:.1f} questions in {cost.calls:.1f} calls"]
    if cost.input_tokens is not None:
        parts.append(f"{cost.input_tokens:,.0f} tokens")
    if cost.latency_ms is not None:
        parts.append(f"{cost.latency_ms:,.0f} ms")
    return ", ".join(parts)


def _pipeline(figures: PipelineFigures | None) -> Iterator[str]:
    if not figures or not figures.accuracy:
        return
    independent = figures.accuracy_if_independent
    yield (
        f"The pipeline's output is right on {percent(figures.accuracy)} of "
        f"{plural(figures.examples, 'example')}. "
    ) + (
        "Figures for single gates need a label for each gate."
        if independent is None
        else f"Were its steps independent, that would be {independent:.1%}."
    )
    pairs = [(pair.tetrachoric, pair) for pair in figures.correlations if pair.tetrachoric]
    if pairs:
        correlation, pair = max(pairs, key=lambda found: found[0].value)
        if correlation.low > 0:
            much = "largely " if correlation.value >= _HIGH_CORRELATION else "somewhat "
            yield (
                f'"{pair.first}" and "{pair.second}" fail on {much}the same inputs: '
                f"their errors' correlation is {decimal(correlation)}."
            )
    for step in figures.steps[1:]:
        yield (
            f'"{step.name}" rescues {plural(step.rescued or 0, "output")} and spoils '
            f"{step.spoiled:,}, for {step.questions:.2f} questions a decision."
        )


def _gaps(report: Report) -> Iterator[str]:
    if report.failed:
        yield (
            f"{plural(report.failed, 'row')} of {report.failed + report.examples:,} failed, "
            f"and no figure here covers them. The first, {report.failures[0].ref}: "
            f"{report.failures[0].error}."
        )
    if report.reused:
        yield f"The answers to {plural(report.reused, 'input')} were saved by an earlier run."
    if report.left_out:
        yield (
            f"Left out: {plural(report.left_out, 'decision')} of the period, "
            "made with another model version, taxonomy or wording."
        )
    if report.stratified is False:
        yield "Labels have few examples each, so intervals resample without regard to the label."


def _traffic(report: Report) -> Iterator[str]:
    if report.kind != "traffic":
        return
    if not report.review_share:
        yield "No decision was recorded in this period."
    else:
        yield (
            f"Of {plural(report.examples, 'decision')}, "
            f"{report.review_share.value:.1%} went to review."
        )
    if report.quality and report.quality.accuracy and report.labels:
        yield (
            f"An estimated {percent(report.quality.accuracy)} of decisions are right, from "
            f"{plural(report.quality.labelled, 'label')} weighted by their chance of review; "
            f"{report.labels.unanswered_share:.0%} of the items drawn are still unanswered."
        )
    else:
        yield "Accuracy is unknown until spot checks are labelled, at /review."


def _holes(report: Report) -> Iterator[str]:
    flagged = [one for one in report.slices if one.worse]
    for one in flagged[:_SLICES_NAMED]:
        where = f'Where {one.dimension} is "{one.segment}"'
        if "accuracy" in one.worse and one.quality.accuracy:
            yield (
                f"{where}, accuracy is {percent(one.quality.accuracy)} on "
                f"{plural(one.quality.labelled, 'label')}: significantly below the rest."
            )
        elif "accuracy" in one.worse:
            yield f"{where}, the few spot checks are wrong significantly more often than the rest."
        elif one.parent_tv:
            yield (
                f"{where}, answers are significantly less coherent than the rest: "
                f"parent TV is {decimal(one.parent_tv)}."
            )
    if len(flagged) > _SLICES_NAMED:
        yield f"{len(flagged):,} slices in all are significantly worse than the rest."
    if report.slices and not flagged:
        yield f"None of {plural(len(report.slices), 'slice')} is significantly worse than the rest."


def _wordings(report: Report) -> Iterator[str]:
    if report.wordings and report.verdict:
        served, other = report.wordings
        comparison = report.wording_comparisons[list(report.rules).index(report.verdict.rule)]
        yield (
            f"Under {report.verdict.rule}, the {other} wording is "
            f"{points(comparison.accuracy)} against the {served} one."
        )


def _thresholds(report: Report) -> Iterator[str]:
    for name, certificate in list(report.certificates.items())[:_SLICES_NAMED]:
        if certificate.threshold is None:
            yield f"No threshold is certified for {name}: {certificate.reason}."
        else:
            yield (
                f"For {name}, a threshold of {certificate.threshold:.3f} accepts "
                f"{certificate.coverage:.1%} of decisions, {certificate.reason}."
            )
    yield from report.in_force


def _coherence(report: Report) -> Iterator[str]:
    if figures := report.coherence:
        among = " among finalists" if figures.scope == "finalists" else ""
        jsd = f", and the JSD {decimal(figures.jsd)} bits" if figures.jsd else ""
        yield (
            f"The direct answer{among} and the path through the tree differ by a parent TV of "
            f"{decimal(figures.parent_tv)}{jsd}, where 0 is full agreement and 1 is none."
        )


def _changes(report: Report) -> Iterator[str]:
    moved = [change for change in report.changes if change.significant]
    then = f" (which had another {' and '.join(report.differences)})" if report.differences else ""
    for change in moved:
        say = decimal if is_decimal(change.figure) else percent
        yield (
            f"Since the previous report{then}, {change.figure} went from {say(change.before)} "
            f"to {say(change.after)}."
        )
    if report.changes and not moved:
        yield "No headline figure has moved significantly since the previous report."
