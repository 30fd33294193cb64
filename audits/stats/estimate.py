"""A figure with its 95% interval."""

from math import sqrt

from msgspec import Struct

Z = 1.959964


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float

    def __neg__(self) -> "Estimate":
        return Estimate(-self.value, -self.high, -self.low)

    def differs_from(self, other: "Estimate") -> bool:
        """Whether the difference of two independent estimates is clear of zero."""
        lower, higher = sorted([self, other], key=lambda estimate: estimate.value)
        slack = sqrt((lower.high - lower.value) ** 2 + (higher.value - higher.low) ** 2)
        return higher.value - lower.value > slack + 1e-9


def wilson(share: float, count: float) -> Estimate:
    """An interval for a share of `count` trials, which has a width at 0 and at 1 too."""
    pull = Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    half = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, centre - half if share > 0 else 0.0, centre + half if share < 1 else 1.0)
