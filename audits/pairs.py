"""Cells: the inputs that share a value in each of two dimensions, such as a customer's language."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from scipy.special import bdtrc

from audits.observations import HOUR, LENGTH, Observation

# Two dimensions, each with its value.
Cell = tuple[tuple[str, str], tuple[str, str]]

_BY_CHANCE = 0.01


def cells_of(labelled: Sequence[Observation]) -> dict[Cell, list[int]]:
    """The positions of each cell's observations. Hours and lengths would only add tests."""
    members = defaultdict(list)
    for position, observation in enumerate(labelled):
        own = [pair for pair in observation.slices.items() if pair[0] not in (HOUR, LENGTH)]
        for cell in combinations(sorted(own), 2):
            members[cell].append(position)
    return dict(members)


def name(cell: Cell) -> tuple[str, str]:
    """As a slice's dimension and segment."""
    (first, its_value), (second, other_value) = cell
    return f"{first} × {second}", f"{its_value} × {other_value}"


def stands_out(cell: Cell, labelled: Sequence[Observation]) -> bool:
    """Whether it is worse than the rest of both its slices. If not, one of those is the finding."""
    for (dimension, value), (other, its_value) in (cell, cell[::-1]):
        within = [one for one in labelled if one.slices.get(dimension) == value]
        inside = [one.slices.get(other) == its_value for one in within]
        errors = [is_in for one, is_in in zip(within, inside, strict=True) if not one.right]
        if bdtrc(sum(errors) - 1, len(errors), sum(inside) / len(inside)) > _BY_CHANCE:
            return False
    return True
