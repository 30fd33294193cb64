"""Figures as a reader would say them."""

from audits.stats.estimate import Estimate


def percent(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low * 100:.1f} to {estimate.high * 100:.1f})"


def points(estimate: Estimate) -> str:
    value, low, high = (
        f"{x * 100 + 0.0:+.1f}" for x in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} points ({low} to {high})"


def decimal(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def is_decimal(figure: str) -> bool:
    """Whether a headline figure is a distance, and not a share."""
    return figure.startswith(("parent TV", "JSD"))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
