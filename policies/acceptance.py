"""What is served once a rule has picked a leaf: that leaf, a parent, or what the business says."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from policies.answers import TIED
from policies.taxonomy import Node, Taxonomy


class Thresholds(NamedTuple):
    """The probabilities from which a leaf, and else a parent, is accepted."""

    leaf: float
    parent: float = inf
    # Whether a certificate for `max_error` gave them.
    is_certified: bool = False

    def holds_back(self, probability: float | None) -> bool:
        """Return whether a leaf falls short of a threshold that a surer one would reach."""
        return (probability or 0) < self.leaf * TIED < inf

    def parent_for(
        self, probability: float, parents: Iterable[tuple[Node, float]]
    ) -> tuple[Node, float] | None:
        """Return the deepest parent that is sure enough, if a leaf of this probability is not."""
        if probability >= self.leaf * TIED:
            return None
        return next((parent for parent in parents if parent[1] >= self.parent * TIED), None)


@dataclass(frozen=True, slots=True)
class Always:
    """One of a business's rules. It fires where all of its conditions hold."""

    # Its place in `policy.always`, from 1.
    number: int
    # The conditions on the request.
    matching: str | None
    when: Mapping[str, Sequence[str]]
    # The conditions on the model's answer.
    predicted: Node | None
    below: float | None
    # The label that it gives. Without one, it sends the decision to review.
    label: Node | None

    @property
    def needs_model(self) -> bool:
        return self.predicted is not None or self.below is not None

    def fires_on(self, leaf: Node, path_probabilities: Sequence[float]) -> bool:
        node = self.predicted or leaf
        if not node.holds(leaf):
            return False
        return self.below is None or path_probabilities[len(node.path) - 1] < self.below * TIED

    def words_for(self, segments: Mapping[str, str]) -> str:
        """Return the entry in words that name these segments alone, for a decision to store."""
        return str(replace(self, when=narrowed(self.when, segments)))

    def is_worded_as(self, words: str) -> bool:
        """Return whether `words_for` gives these words for some request."""
        segments = {
            name: value
            for name, values in self.when.items()
            for value in values
            if any(f"{name} is {value}{end}" in words for end in (" and ", ": "))
        }
        return segments.keys() == self.when.keys() and self.words_for(segments) == words

    def __str__(self) -> str:
        conditions = [f"{name} is {' or '.join(values)}" for name, values in self.when.items()]
        if self.matching:
            conditions.append(f"the text matches {self.matching}")
        if self.predicted:
            conditions.append(f"the model says {self.predicted}")
        if self.below is not None:
            conditions.append(f"the probability is below {self.below:g}")
        return f"if {' and '.join(conditions)}: {self.label or 'review'}"


def narrowed(
    when: Mapping[str, Sequence[str]], segments: Mapping[str, str]
) -> dict[str, Sequence[str]]:
    """Return a condition with only the values of a request that meets it.

    A decision must not name other customers, since erasing them would not reach it.
    """
    return {name: [segments[name]] for name in when}


def parents_of(
    taxonomy: Taxonomy, leaf: Node, path_probabilities: Sequence[float]
) -> list[tuple[Node, float]]:
    """Return the leaf's ancestors with their probabilities, the deepest first.

    A node that holds every leaf says nothing, so it is left out.
    """
    lineage = [*zip(taxonomy.lineage(leaf), path_probabilities, strict=True)]
    return lineage[len(taxonomy.top.path) : -1][::-1]
