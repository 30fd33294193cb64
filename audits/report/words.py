"""Figures as a reader would say them."""

import unicodedata
from collections import Counter

from audits.stats.estimate import Estimate


def percent(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({_interval(estimate, '.1f', 100)})"


def points(estimate: Estimate) -> str:
    return f"{estimate.value * 100:+z.1f} points ({_interval(estimate, '+z.1f', 100)})"


def decimal(estimate: Estimate) -> str:
    return f"{estimate.value:.3f} ({_interval(estimate, '.3f')})"


def is_decimal(figure: str) -> bool:
    """Whether a headline figure is a distance, and not a share."""
    return figure.startswith(("parent TV", "JSD"))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def direction(text: str) -> str:
    """That of most of its letters. A browser goes by the first, which may be a brand's name."""
    kinds = Counter(map(unicodedata.bidirectional, text[:1000]))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _interval(estimate: Estimate, pattern: str, scale: int = 1) -> str:
    if not estimate.has_interval:
        return "no interval"
    return f"{estimate.low * scale:{pattern}} to {estimate.high * scale:{pattern}}"
