"""Random draws that were erased. They still count, or erasing mistakes would pay."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, log
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from msgspec import structs

from audits.evidence.items import Draw, LabelledItem, Reading, Reference
from audits.evidence.roles import Role, excess_removed, roles_of
from audits.evidence.turns import new_turns, with_turns
from audits.observations import NONE_OF_THESE, RuleScores
from policies.policy import PolicySet

# Draws that had waited this long were a backlog, which reviewers were not going to answer.
_BACKLOG_SECONDS = 3 * 86400
# Only the first few draws of an erased backlog count. At the promised error, that misses at most
# this share of the mistakes.
_MISTAKES_MISSED = 0.02
# An erased segment with fewer draws than this counts in full, since it may have been erased for its
# mistakes.
_LARGE_SEGMENT = 20
# A segment that returns after its erasure needs this many new labels to show its error.
_LABELS_AFTER_RETURN = 20
# Draws were erased in one batch if no longer pause came between them.
_PAUSE_SECONDS = 60
# This stands in for `max_error` where no policy has one.
_USUAL_ERROR = 0.1

# A dimension, and one of its values.
Segment = tuple[str, str]


class Missing(NamedTuple):
    """The erased draws that still count for a model. Both lists are ordered oldest first."""

    # The draws that nobody had answered, and the known mistakes. As with examples, mistakes are
    # forgotten only at the rate at which right decisions are.
    wrong: Sequence[LabelledItem] = ()
    # The draws in `wrong`, and every other on which this model had been checked. A right draw
    # can't certify, since it is no longer known whether it repeats an input.
    for_accuracy: Sequence[LabelledItem] = ()


@dataclass(frozen=True, slots=True)
class Erasures:
    """What erasures have taken out of one classifier's random draws."""

    draws: Sequence[LabelledItem] = ()
    # When each segment was last erased as a whole, for those that have been.
    segments: Mapping[Segment, float] = field(default_factory=dict)

    @property
    def labels(self) -> int:
        return sum(item.reference is not None for item in self.draws)

    def missing_from(
        self, items: Sequence[LabelledItem], policies: PolicySet, models: Sequence[str]
    ) -> Missing:
        """Return the erased draws that still count for these model versions."""
        if not self.draws:
            return Missing()
        stored = [item for item in items if item.draw and item.draw.is_random]
        by_segment = defaultdict(list)
        for item in stored:
            for segment in item.segments.items():
                by_segment[segment].append(item)
        excused = {
            item.id
            for segment, batch in self._large_segments().items()
            for item in _excused(batch, by_segment[segment])
        }
        draws = _merged(stored, [item for item in self.draws if item.id not in excused])
        counted = [
            item
            for item in _with_gaps_counted(draws, policies)
            if Role.WATCHES in roles_of(item, policies)
        ]
        sample = list(_in_sample_of(counted, models))
        wrong = _excess_mistakes(counted, policies)
        wrong.update(item.id for item in sample if not item.reference)
        return Missing(
            [item for item in sample if item.id in wrong],
            [item for item in sample if item.id in wrong or not is_untested(item, models)],
        )

    def _large_segments(self) -> dict[Segment, list[LabelledItem]]:
        """Return the draws that went with each large segment, such as a customer who has left.

        A customer who is erased again and again has not left, so only the largest batch is taken.
        """
        batches = defaultdict[Segment, list[list[LabelledItem]]](list)
        for item in sorted(self.draws, key=attrgetter("erased_at")):
            for segment in item.segments.items():
                if item.time <= self.segments.get(segment, 0):
                    earlier = batches[segment]
                    if not earlier or item.erased_at - earlier[-1][-1].erased_at > _PAUSE_SECONDS:
                        earlier.append([])
                    earlier[-1].append(item)
        largest = {segment: max(found, key=len) for segment, found in batches.items()}
        return {key: batch for key, batch in largest.items() if len(batch) >= _LARGE_SEGMENT}


def erased_item(
    item_id: str,
    time: float,
    segments: Mapping[str, str],
    draw: Draw,
    probability: float,
    *,
    was_accepted: bool,
    was_certified: bool,
    was_right: bool | None,
    served_by: str,
    models: tuple[str, ...] | None,
    erased_at: float,
) -> LabelledItem:
    """Return the item for an erased draw.

    `was_right` is None if nobody had answered, and `models` is None if another variant served it.
    """
    return LabelledItem(
        item_id,
        item_id,
        time,
        segments,
        draw,
        # The label is gone. This one only says that there was an answer.
        None if was_right is None else Reference(NONE_OF_THESE),
        [] if models is None else [Reading(models, RuleScores(), is_served=True)],
        was_accepted=was_accepted,
        was_certified=was_certified,
        was_right=bool(was_right),
        served_probability=probability,
        served_by=served_by,
        has_input=False,
        erased_at=erased_at,
    )


def is_untested(item: LabelledItem, models: Sequence[str]) -> bool:
    """Return whether the item was erased before these model versions were checked on it."""
    return item.is_erased and not (item.reference and item.was_served_by(models))


def with_erased(
    items: Sequence[LabelledItem], erased: Sequence[LabelledItem], now: float
) -> list[LabelledItem]:
    """Return both kinds of item, oldest first, with the turns that they have had together."""
    merged = _merged(items, erased)
    return with_turns(merged, new_turns(merged, now))


def _merged(items: Sequence[LabelledItem], erased: Sequence[LabelledItem]) -> list[LabelledItem]:
    # A decision that is erased between the two reads is in both.
    return sorted({item.id: item for item in (*items, *erased)}.values(), key=attrgetter("time"))


def _excused(batch: Sequence[LabelledItem], stored: Sequence[LabelledItem]) -> list[LabelledItem]:
    """Return the waiting draws of an erased segment that do not count as wrong.

    A certificate need not cover a customer who has left. If the customer writes again, the draws
    count as wrong until new labels show that customer's error, and then at that rate. `stored` are
    the segment's stored draws.
    """
    waiting = sorted((item for item in batch if not item.reference), key=attrgetter("time"))
    newest = max(item.time for item in batch)
    since = [item for item in stored if item.time > newest]
    if not since:
        return waiting
    mistakes = [not item.was_right for item in since if item.reference and item.has_had_turn]
    error = fmean(mistakes) if len(mistakes) >= _LABELS_AFTER_RETURN else 1
    return [item for n, item in enumerate(waiting) if int(n * error) == int((n + 1) * error)]


def _with_gaps_counted(draws: Sequence[LabelledItem], policies: PolicySet) -> list[LabelledItem]:
    """Return the draws, where those that were erased too soon to count have been given a turn.

    Such a draw takes its turn with the next stored draw of its kind, or else with the last, so that
    no sample holds the draws around a gap without the gap. Those before the first stored draw are
    left out, since nothing was picked from among them.
    """
    promises = [policy.max_error for policy in policies if policy.max_error]
    backlog_counted = ceil(log(_MISTAKES_MISSED, max(promises, default=_USUAL_ERROR)))

    def with_turn(gap: Sequence[LabelledItem], turn: float | None) -> Iterator[LabelledItem]:
        backlog = 0
        for item in gap:
            is_backlog = item.erased_at - item.time > _BACKLOG_SECONDS
            backlog += is_backlog
            if item.draw and (not is_backlog or backlog <= backlog_counted):
                yield replace(item, draw=structs.replace(item.draw, turn=item.draw.turn or turn))

    counted = []
    # By the reason for a draw: the last stored draw's turn, and the draws erased since that one.
    gaps: dict[str, tuple[float | None, list[LabelledItem]]] = {}
    for item in draws:
        assert item.draw
        _, gap = gaps.get(item.draw.reason, (None, []))
        if not item.is_erased:
            counted += [item, *with_turn(gap, item.draw.turn)]
            gaps[item.draw.reason] = item.draw.turn, []
        elif item.reference and item.has_had_turn:
            counted.append(item)
        else:
            gap.append(item)
    counted += [item for turn, gap in gaps.values() for item in with_turn(gap, turn)]
    return sorted(counted, key=attrgetter("time"))


def _excess_mistakes(draws: Sequence[LabelledItem], policies: PolicySet) -> set[str]:
    """Return the ids of the erased mistakes beyond those that chance would have erased."""
    strata = defaultdict(list)
    for item in draws:
        if item.reference:
            policy = policies.for_segments(item.segments)
            strata[item.served_by, policy.number, policy.group_of(item.segments)].append(item)
    return excess_removed(strata.values(), attrgetter("is_erased"))


def _in_sample_of(draws: Sequence[LabelledItem], models: Sequence[str]) -> Iterator[LabelledItem]:
    """Yield the erased draws that would be testing these model versions, were they still stored.

    A replay leaves out some draws, such as those that a model was trained on. An erased draw shares
    the fate of the labelled draw before it.
    """
    is_beside_a_test = False
    for item in draws:
        if item.is_erased and (is_beside_a_test or item.was_served_by(models)):
            yield item
        elif not item.is_erased and item.reference:
            is_beside_a_test = not item.is_seen and item.reading(models) is not None
