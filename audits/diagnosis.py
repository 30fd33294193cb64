"""Which labels to work on: those that are confused, missed, or put to the model unclearly."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import nlargest

import numpy as np

from audits.label_figures import ConfusedPair, Diagnosis, LabelScore, UnclearLabel
from audits.observations import ASSUMED_WRONG, NONE_OF_THESE, Observation
from audits.stats.estimate import Estimate
from audits.stats.intervals import weighted_share

_PAIRS_SHOWN, _UNCLEAR_SHOWN, _EXAMPLES_SHOWN = 20, 10, 3
# A label that the two ways of asking disagree on less often than this is no finding.
_LEAST_DISAGREEMENTS = 2


def diagnose(
    weighted: Sequence[Observation], others: Sequence[Observation], traffic: Sequence[Observation]
) -> Diagnosis:
    """`others` have labels but stand for no traffic. `traffic` is a uniform sample."""
    labelled = [one for one in (*weighted, *others) if one.served.label != ASSUMED_WRONG]
    return Diagnosis(
        len(labelled), _confusions(labelled), _scores(labelled, weighted), _unclear(traffic)
    )


def _confusions(labelled: Sequence[Observation]) -> list[ConfusedPair]:
    sizes, pairs = Counter(one.gold for one in labelled), defaultdict(list)
    for one in labelled:
        if not one.right:
            pairs[one.gold or NONE_OF_THESE, one.served.label].append(one)
    return [
        ConfusedPair(gold, predicted, len(own), sizes[gold], _surest(own))
        for (gold, predicted), own in nlargest(_PAIRS_SHOWN, pairs.items(), lambda p: len(p[1]))
    ]


def _surest(observations: Sequence[Observation]) -> list[str]:
    surest = nlargest(_EXAMPLES_SHOWN, observations, key=lambda one: one.served.probability or 0)
    return [one.ref for one in surest]


def _scores(labelled: Sequence[Observation], weighted: Sequence[Observation]) -> list[LabelScore]:
    truths = Counter(one.gold for one in labelled if one.gold)
    picks = Counter(one.served.label for one in labelled)
    hits = Counter(one.served.label for one in labelled if one.right)
    by_truth, by_pick = defaultdict(list), defaultdict(list)
    for one in weighted:
        by_truth[one.gold].append(one)
        by_pick[one.served.label].append(one)
    heaviest = max((one.weight for one in weighted), default=1)

    def share_right(own: list[Observation]) -> Estimate | None:
        right, weights = np.array([one.right for one in own]), np.array([one.weight for one in own])
        return weighted_share(right, weights, heaviest) if own else None

    scores = [
        LabelScore(
            label,
            truths[label],
            picks[label],
            hits[label],
            share_right(by_pick[label]),
            share_right(by_truth[label]),
        )
        for label in sorted({*truths, *picks})
    ]
    return sorted(scores, key=lambda one: 2 * one.right - one.labelled - one.predicted)


def _unclear(traffic: Sequence[Observation]) -> list[UnclearLabel]:
    by_direct = defaultdict(list)
    for one in traffic:
        if one.coherence:
            by_direct[one.coherence.flat_label].append((one.coherence, one))
    total = sum(coherence.parent_tv for own in by_direct.values() for coherence, _ in own)
    found = []
    for label, own in by_direct.items():
        differing = [(coherence.parent_tv, one) for coherence, one in own if not coherence.agrees]
        if len(differing) >= _LEAST_DISAGREEMENTS and total:
            served = Counter(one.served.label for _, one in differing)
            rivals = [name for name, _ in served.most_common() if name.split(" > ")[-1] != label]
            worst = nlargest(_EXAMPLES_SHOWN, differing, key=lambda pair: pair[0])
            found.append(
                UnclearLabel(
                    label,
                    len(own),
                    len(differing),
                    sum(coherence.parent_tv for coherence, _ in own) / total,
                    rivals[0] if rivals else None,
                    [one.ref for _, one in worst],
                )
            )
    return nlargest(_UNCLEAR_SHOWN, found, key=lambda one: (one.share, one.disagreements))
