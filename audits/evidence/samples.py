"""The sample that tests one model version: which items are in it, and as what checks."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from audits.evidence.items import LabelledItem
from audits.evidence.roles import Role, mistakes_made_examples, roles_of
from audits.evidence.subject import Subject
from audits.evidence.turns import in_turn
from audits.observations import RuleScores
from policies.checks import Check, Unknown
from policies.models import name_models
from policies.policy import ResolvedPolicy


class Entry(NamedTuple):
    """An item in the sample of one model version."""

    item: LabelledItem
    model: str
    scores: RuleScores
    certifies: bool
    # Whether no earlier item is still with a reviewer.
    is_settled: bool = True
    # Whether the item can't be asked about, and so counts as wrong.
    is_assumed_wrong: bool = False
    # For an erased item: whether this model version served it.
    was_served: bool = False
    # Whether the item's label is among those that fitted the weights of the rule `pooled`.
    has_fitted: bool = False

    @property
    def can_choose_rule(self) -> bool:
        """Whether the item may help to choose a rule, as only spot checks and a file's rows may.

        Uncertified traffic is all reviewed, so its items would outweigh the certified groups.
        """
        return self.certifies and (self.item.is_spot_check or self.item.source == "file")


def file_sample(items: Sequence[LabelledItem]) -> Iterator[Entry]:
    for item in items:
        if item.source == "file":
            (reading,) = item.readings
            yield Entry(item, name_models(reading.models), reading.scores, certifies=True)


def reviewed_sample(
    items: Sequence[LabelledItem],
    erased: Sequence[LabelledItem],
    subject: Subject,
    models: tuple[str, ...],
) -> Iterator[Entry]:
    roles = {item.id: roles_of(item, subject.policies) for item in items}
    draws = [item for item in items if Role.WATCHES in roles[item.id]]
    mistakes, name, is_replay = mistakes_made_examples(draws, models), name_models(models), False
    for item, is_settled in in_turn(sorted([*draws, *erased], key=attrgetter("time"))):
        reading = item.reading(models)
        was_served = item.was_served_by(models)
        is_replay |= reading is not None and not was_served
        assumed_wrong = Entry(item, name, RuleScores(), True, is_settled, is_assumed_wrong=True)
        if item.is_erased:
            yield assumed_wrong._replace(was_served=was_served)
        # An item with no reading is assumed wrong only from the first replayed item on. Before
        # that, it would count while the items around it did not.
        elif not reading and is_replay and (item.id in mistakes or item.is_expired):
            yield assumed_wrong
        elif not reading and item.is_seen:
            yield Entry(item, name, RuleScores(), False, is_settled)
        # An input that is cut short is never accepted, unless a chain's next step reads it whole.
        elif reading and (not reading.truncated or reading.scores.steps):
            yield Entry(item, name, reading.scores, Role.CERTIFIES in roles[item.id], is_settled)


def check_of(entry: Entry, subject: Subject, policy: ResolvedPolicy) -> Check | None:
    """Return the entry as a check, or None if the policy's rule has not been scored on the item."""
    item = entry.item
    if outcome := subject.scoring.outcome(entry.scores, policy, item.segments, [entry.model]):
        is_right = partial(subject.scoring.is_right, gold=item.gold)
        check = outcome.check(is_right, item.key, item.time)
    elif entry.is_assumed_wrong or (entry.certifies and not item.reference):
        check = Check(item.served_probability, False, item.key, item.time)
    else:
        return None
    return check._replace(unknown=_why_unknown(entry), is_seen=not entry.certifies)


def _why_unknown(entry: Entry) -> Unknown | None:
    """Return why nobody knows whether the model is right on the entry, or None if that is known."""
    item = entry.item
    if item.is_erased:
        return None if entry.was_served and item.reference else "erased"
    return "orphaned" if item.is_orphan else None if item.reference else "skipped"


def with_stand_ins(sample: list[tuple[Entry, Check]]) -> list[tuple[Entry, Check]]:
    """Give each item that is assumed wrong the probabilities of an item that was served like it.

    Without them it could not count against a threshold for parents, nor against a model whose
    probabilities are higher than those that were served. No item stands in twice, unless too few
    are left.
    """
    by_probability = sorted(sample, key=lambda pair: pair[0].item.served_probability)
    known = [pair for pair in by_probability if not pair[0].is_assumed_wrong]
    served = [entry.item.served_probability for entry, _ in known]
    assumed, position = {}, -1
    for entry, check in by_probability:
        if entry.is_assumed_wrong and known:
            position = max(position + 1, bisect_left(served, check.probability))
            other, stand_in = known[min(position, len(known) - 1)]
            # A config with a few more examples, on the same model, keeps the served probabilities.
            is_surer = stand_in.probability > other.item.served_probability
            is_unknown = not entry.was_served and (entry.item.is_erased or is_surer)
            probability = stand_in.probability if is_unknown else check.probability
            parents = tuple((max(sure, probability), False) for sure, _ in stand_in.parents)
            assumed[entry.item.id] = check._replace(probability=probability, parents=parents)
    return [(entry, assumed.get(entry.item.id, check)) for entry, check in sample]
