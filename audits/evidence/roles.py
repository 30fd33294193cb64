"""Which labels may certify, watch, estimate, train, fit and judge. This is decided here alone."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, Flag, auto
from operator import attrgetter

from audits.comparison import excess_mistakes
from audits.evidence.items import LabelledItem
from policies.policy import PolicySet


class Origin(Enum):
    """How an item came to be labelled."""

    # Drawn at random from all decisions.
    RANDOM = auto()
    # Drawn at random from the decisions that its certificate covers, which are not all.
    RANDOM_FOR_CERTIFICATE = auto()
    # Drawn at random from one segment.
    RANDOM_IN_SEGMENT = auto()
    # Queued for being unsure, as every decision like it was.
    UNSURE = auto()
    # Queued while others like it may not have been.
    UNEVEN = auto()
    # Handed out because its label would teach most.
    CHOSEN = auto()
    # Labelled by somebody who picked it, perhaps for its outcome.
    VOLUNTEERED = auto()
    FILE = auto()


class Role(Flag):
    """What a label may be used for."""

    CERTIFIES = auto()
    WATCHES = auto()
    ESTIMATES = auto()
    # The label may estimate accuracy only among decisions that were all queued, as those below a
    # threshold are.
    ESTIMATES_STRATUM = auto()
    TRAINS = auto()
    # The label may fit the weights of the rule `pooled`.
    FITS = auto()
    JUDGES = auto()
    # The label may judge a model only if too few labels have the role `JUDGES`.
    JUDGES_IF_NEEDED = auto()


_TESTS = Role.CERTIFIES | Role.WATCHES
_TEACHES = Role.TRAINS | Role.FITS
_ROLES = {
    Origin.RANDOM: _TESTS | Role.ESTIMATES | _TEACHES | Role.JUDGES,
    Origin.RANDOM_FOR_CERTIFICATE: _TESTS | _TEACHES | Role.JUDGES_IF_NEEDED,
    Origin.RANDOM_IN_SEGMENT: _TEACHES | Role.JUDGES_IF_NEEDED,
    Origin.UNSURE: Role.ESTIMATES_STRATUM | _TEACHES | Role.JUDGES_IF_NEEDED,
    Origin.UNEVEN: _TEACHES | Role.JUDGES_IF_NEEDED,
    Origin.CHOSEN: Role.TRAINS,
    Origin.VOLUNTEERED: Role.TRAINS,
    Origin.FILE: Role.CERTIFIES | Role.FITS,
}
# A model can't be tested on what it has seen. What it serves is still watched and estimated.
_IF_SEEN = ~(Role.CERTIFIES | Role.FITS | Role.JUDGES | Role.JUDGES_IF_NEEDED)
# Another classifier's traffic says nothing about this classifier's accuracy on its traffic.
_IF_BORROWED = Role.TRAINS | Role.JUDGES | Role.JUDGES_IF_NEEDED


def roles_of(item: LabelledItem, policies: PolicySet) -> Role:
    roles = _ROLES[origin_of(item, policies)]
    if item.is_seen:
        roles &= _IF_SEEN
    return roles & _IF_BORROWED if item.source == "borrowed" else roles


def origin_of(item: LabelledItem, policies: PolicySet) -> Origin:
    """Return how the item came to be labelled.

    An item that was answered out of turn counts as volunteered until its turn comes.
    """
    if item.source == "file":
        return Origin.FILE
    if not (draw := item.draw) or draw.turn is None:
        is_chosen = draw and (draw.is_chosen or (draw.repeat_of and not draw.is_random))
        return Origin.CHOSEN if is_chosen else Origin.VOLUNTEERED
    if draw.is_uniform:
        return Origin.RANDOM
    if draw.reason == "segment_check":
        is_certified_apart = policies.default.max_error_by in draw.within
        return Origin.RANDOM_FOR_CERTIFICATE if is_certified_apart else Origin.RANDOM_IN_SEGMENT
    if draw.is_rationed:
        return Origin.UNEVEN
    if draw.reason == "unsure":
        return Origin.UNSURE
    return Origin.RANDOM_FOR_CERTIFICATE if draw.partition == policies.partition else Origin.UNEVEN


def mistakes_made_examples(items: Sequence[LabelledItem], models: Sequence[str]) -> set[str]:
    """Return the ids of earlier mistakes that are examples now, but still count as wrong.

    People add the inputs that a model got wrong as examples, and without those inputs the other
    labels would look too good. Mistakes are therefore left out only at the rate at which right
    decisions are.
    """
    if not any(item.is_example for item in items):
        return set()
    strata: dict[bool, list[LabelledItem]] = {False: [], True: []}
    for item in items:
        is_counted = item.has_had_turn and item.gold is not None
        if item.draw and is_counted and not item.was_served_by(models):
            strata[item.draw.reason == "unsure"].append(item)
    return excess_removed(strata.values(), attrgetter("is_example"))


def excess_removed(
    strata: Iterable[Sequence[LabelledItem]], is_removed: Callable[[LabelledItem], bool]
) -> set[str]:
    """Return the ids of the newest removed mistakes, as many as chance does not explain."""
    mistake_ids: list[str] = []
    for stratum in strata:
        removed = [item for item in stratum if is_removed(item)]
        others = [item.was_right for item in stratum if not is_removed(item)]
        excess = excess_mistakes([item.was_right for item in removed], others)
        mistake_ids += [item.id for item in reversed(removed) if not item.was_right][:excess]
    return set(mistake_ids)
