"""What a report says about each label of the taxonomy, in its JSON."""

from msgspec import Struct

from audits.stats.estimate import Estimate


class ConfusedPair(Struct):
    """How often one true label was given one other label."""

    gold: str
    predicted: str
    count: int
    # How many inputs have that true label.
    of: int
    # References to some of them, the surest first.
    examples: list[str]


class LabelScore(Struct):
    """How well one label is given. The counts are of all labelled inputs."""

    label: str
    labelled: int
    predicted: int
    right: int
    # Weighted to the traffic, from the labels that have a known chance.
    precision: Estimate | None
    recall: Estimate | None


class UnclearLabel(Struct):
    """A label that the model picks when asked directly, but does not reach through the tree."""

    label: str
    # The inputs on which the direct answer is this label, and those where the tree's is another.
    inputs: int
    disagreements: int
    # Its inputs' part of all the parent TV.
    share: float
    # The label that is served in its place most often. Null where the direct answer is served.
    rival: str | None
    examples: list[str]


class Diagnosis(Struct):
    """What the labels, and the answers' coherence, say about each label of the taxonomy."""

    labelled: int
    confusions: list[ConfusedPair]
    # Those with the most errors first.
    labels: list[LabelScore]
    unclear: list[UnclearLabel]
