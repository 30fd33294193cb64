"""What the order and repeat audits find, as JSON."""

from typing import Literal

from msgspec import Struct

from audits.stats.estimate import Estimate

Audit = Literal["order", "repeat"]


class Figures(Struct):
    flip_ratio: Estimate
    tv: Estimate
    examples: int
    comparisons: int


class Steadiness(Struct):
    """Both audits by distribution, for the whole traffic or for one segment."""

    dimension: str
    segment: str
    order: dict[str, Figures] | None
    repeat: dict[str, Figures] | None

    def audits(self) -> dict[Audit, dict[str, Figures]]:
        both: dict[Audit, dict[str, Figures] | None] = {"order": self.order, "repeat": self.repeat}
        return {audit: figures for audit, figures in both.items() if figures}


class Stability(Steadiness):
    examples: int
    model: str
    segments: list[Steadiness]
    # Comparisons across two model versions.
    discarded: int
    failed: int
    flipped: list[str]
    findings: list[str]
