"""What `parents` and `always` did: how often each level was accepted, and each entry fired."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from audits.observations import LEAF, UNASKED, Observation
from audits.stats.estimate import Estimate, wilson
from audits.summary import Summary
from policies.acceptance import Always


class LevelFigures(Struct):
    """The decisions that were accepted at one level of the tree."""

    # Either "leaf", or a parent's depth, as in "level 1".
    level: str
    accepted: int
    # The share is of all decisions.
    share: float
    labelled: int
    error: Estimate | None


class AlwaysFigures(Struct):
    """The decisions on which one entry of `policy.always` fired."""

    entry: str
    fired: int
    labelled: int
    # How often the decision's label was right. Where the entry sends decisions to review, that is
    # the model's label. It is null if no label can say, as where the model was not asked.
    right: Estimate | None


def by_level(traffic: Summary, labelled: Sequence[Observation]) -> list[LevelFigures]:
    """Return the figures of each level, the leaves first, or [] if no parent was accepted."""
    parents = traffic.parents_accepted
    counts = {LEAF: traffic.whole.actions.get("accept", 0) - sum(parents.values())}
    figures = []
    for level, count in (counts | dict(sorted(parents.items())[::-1])).items() if parents else ():
        wrong = [not row.right for row in labelled if row.accepted and row.served.level == level]
        share = count / traffic.whole.decisions
        figures.append(LevelFigures(level, count, share, len(wrong), _share(wrong)))
    return figures


def by_entry(
    entries: Sequence[Always], traffic: Summary, labelled: Sequence[Observation]
) -> list[AlwaysFigures]:
    """Return the figures of the present entries, and of any others that fired in the traffic."""
    counts = Counter(dict.fromkeys(map(str, entries), 0))
    for words, fired in traffic.always_fired.items():
        counts[next((str(entry) for entry in entries if entry.is_worded_as(words)), words)] += fired
    figures = []
    for entry, fired in counts.items():
        right = [
            row.right for row in labelled if row.always == entry if row.served.label != UNASKED
        ]
        figures.append(AlwaysFigures(entry, fired, len(right), _share(right)))
    return figures


def _share(outcomes: Sequence[bool]) -> Estimate | None:
    return wilson(sum(outcomes) / len(outcomes), len(outcomes)) if outcomes else None
