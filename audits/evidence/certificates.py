"""From labelled items to the rule and the thresholds in force: the one path to a certificate.

It is all worked out afresh from the labels, in the order of their turns. A corrected label
therefore takes effect everywhere, and any worker reaches the same result.
"""

import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from audits.evidence.erased import Erasures
from audits.evidence.fitting import fit_pooling
from audits.evidence.items import LabelledItem
from audits.evidence.roles import Role, mistakes_made_examples, roles_of
from audits.evidence.subject import Subject
from audits.evidence.turns import in_turn
from audits.observations import RuleScores
from policies.auto import choose
from policies.certification import certify
from policies.checks import RISK, Check, Unknown
from policies.drift import Watch
from policies.learned import EVERYONE, Certificate, LearnedPolicy, RuleChoice
from policies.models import name_models
from policies.policy import ResolvedPolicy
from policies.rules import Rule

# A backend may alternate between versions, so a few versions besides the present version stay
# certified.
_OTHER_MODELS_CERTIFIED = 3
_REPLAYING = "the stored labels are being replayed"


class _Entry(NamedTuple):
    """An item in the sample of one model version."""

    item: LabelledItem
    model: str
    scores: RuleScores
    certifies: bool
    # Whether no earlier item is still with a reviewer.
    is_settled: bool = True
    # Whether the item can't be asked about, and so counts as wrong at the probability that was
    # served.
    is_assumed_wrong: bool = False
    # Whether the item was erased, and another variant or model version had served it.
    is_erased_elsewhere: bool = False
    # Whether the item's label is among those that fitted the weights of the rule `pooled`.
    has_fitted: bool = False

    @property
    def can_choose_rule(self) -> bool:
        """Whether the item may help to choose a rule, as only spot checks and a file's rows may.

        Uncertified traffic is all reviewed, so its items would outweigh the certified groups.
        """
        return self.certifies and (self.item.is_spot_check or self.item.source == "file")


def learn_policies(
    items: Sequence[LabelledItem],
    subject: Subject,
    models: tuple[str, ...],
    risk: float = RISK,
    replaying: Collection[str] = (),
    erasures: Erasures | None = None,
) -> list[LearnedPolicy]:
    """Return what the labels establish for the policy's default and for each override.

    `models` are the versions that are answering. Versions named in `replaying` get neither a rule
    nor a certificate, since a test on some labels and then on all of them would be two tries.
    """
    # The present versions go last, so that their evidence has the last word on the rule.
    all_versions = [*_other_models(items, models)[-_OTHER_MODELS_CERTIFIED:], models]
    fits = {name_models(found): fit_pooling(items, subject, found) for found in all_versions}
    weights = {name: fit.weights for name, fit in fits.items() if fit.weights.labels}
    fitted = LearnedPolicy(models=models, pool_weights=weights)
    if not any(policy.auto or policy.max_error for policy in subject.policies):
        return [fitted for _ in subject.policies]
    entries = list(_file_sample(items))
    for versions in all_versions:
        if name_models(versions) not in replaying:
            erased = erasures.missing_from(items, subject.policies, versions) if erasures else []
            entries += _reviewed_sample(items, erased, subject, versions)
    by_policy = defaultdict(list)
    for entry in entries:
        has_fitted = entry.model in fits and entry.item.key in fits[entry.model].keys
        policy = subject.policies.for_segments(entry.item.segments)
        by_policy[policy.number].append(entry._replace(has_fitted=has_fitted))
    learned_policies = []
    for policy in subject.policies:
        learned = _learn(by_policy[policy.number], subject, replace(policy, learned=fitted), risk)
        is_waiting = policy.max_error and name_models(models) in replaying
        if is_waiting and not learned.certificates_for(models):
            waiting = Certificate(None, 0, 0, 0.0, _REPLAYING)
            learned.certificates[name_models(models)] = {EVERYONE: waiting}
        learned_policies.append(learned)
    return learned_policies


def last_contradiction(items: Sequence[LabelledItem], subject: Subject) -> float:
    """Return the time of the latest decision at which what was served broke its promise, or 0.

    This covers every variant's decisions, even those of a config that no worker has any more.
    `items` include the erased draws that count as wrong.
    """
    watches: dict[tuple[int, str], Watch] = {}
    latest = 0.0
    for item in sorted(items, key=attrgetter("time")):
        if not item.was_certified or (item.gold is None and not item.is_erased):
            continue
        policy = subject.policies.for_segments(item.segments)
        if policy.max_error and Role.WATCHES in roles_of(item, subject.policies):
            scope = policy.number, policy.group_of(item.segments)
            if scope not in watches:
                watches[scope] = Watch(policy.max_error)
            if watches[scope].add(item.was_right):
                latest = item.time
                del watches[scope]
    return latest


def _file_sample(items: Sequence[LabelledItem]) -> Iterator[_Entry]:
    for item in items:
        if item.source == "file":
            (reading,) = item.readings
            yield _Entry(item, name_models(reading.models), reading.scores, certifies=True)


def _reviewed_sample(
    items: Sequence[LabelledItem],
    erased: Sequence[LabelledItem],
    subject: Subject,
    models: tuple[str, ...],
) -> Iterator[_Entry]:
    roles = {item.id: roles_of(item, subject.policies) for item in items}
    draws = [item for item in items if Role.WATCHES in roles[item.id]]
    mistakes, name, is_replay = mistakes_made_examples(draws, models), name_models(models), False
    for item, is_settled in in_turn(sorted([*draws, *erased], key=attrgetter("time"))):
        reading = item.reading(models)
        was_served = item.was_served_by(models)
        is_replay |= reading is not None and not was_served
        if item.is_erased:
            yield _Entry(item, name, RuleScores(), True, is_settled, True, not was_served)
        # An item with no reading is assumed wrong only from the first replayed item on. Before
        # that, it would count while the items around it did not.
        elif not reading and is_replay and (item.id in mistakes or item.is_expired):
            yield _Entry(item, name, RuleScores(), True, is_settled, is_assumed_wrong=True)
        elif not reading and item.is_seen:
            yield _Entry(item, name, RuleScores(), False, is_settled)
        # An input that is cut short is never accepted, unless a chain's next step reads it whole.
        elif reading and (not reading.truncated or reading.scores.steps):
            yield _Entry(item, name, reading.scores, Role.CERTIFIES in roles[item.id], is_settled)


def _other_models(items: Sequence[LabelledItem], models: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the other versions that have readings, the latest last."""
    latest: dict[tuple[str, ...], float] = {}
    for item in items:
        for reading in item.readings if item.source == "traffic" else ():
            if not reading.is_by(models):
                latest[reading.models] = max(reading.made, latest.get(reading.models, 0))
    return sorted(latest, key=latest.__getitem__)


def _learn(
    entries: list[_Entry],
    subject: Subject,
    policy: ResolvedPolicy,
    risk: float,
) -> LearnedPolicy:
    models = policy.learned.models
    present = [entry for entry in entries if entry.model == name_models(models)]
    seen = sum(entry.item.is_seen and entry.item.gold is not None for entry in present)
    learned = replace(policy.learned, examples_left_out=seen)
    if policy.auto:
        choosing = [entry for entry in entries if _chooses_rule(entry, policy)]
        learned = replace(learned, choice=_choose_rule(choosing, subject, policy))
    if not policy.max_error:
        return learned
    policy = replace(policy, learned=learned)
    # A label that shaped the rule can't certify it, but it must still watch what is served.
    entries = [
        entry._replace(certifies=False) if _has_shaped_rule(entry, policy) else entry
        for entry in entries
        if entry.item.source != "file" or not _has_shaped_rule(entry, policy)
    ]
    passed_over = sum(not (entry.item.reference or entry.item.is_erased) for entry in present)
    certificates = _certify(entries, subject, policy, risk)
    return replace(learned, certificates=certificates, passed_over=passed_over)


def _has_shaped_rule(entry: _Entry, policy: ResolvedPolicy) -> bool:
    has_fitted = entry.has_fitted and policy.rule == "pooled"
    return has_fitted or (policy.auto and _chooses_rule(entry, policy))


def _chooses_rule(entry: _Entry, policy: ResolvedPolicy) -> bool:
    """Return whether the entry is used to choose the rule.

    Where labels both choose a rule and certify its threshold, each label does only one of the two.
    """
    is_in_first_half = zlib.crc32(entry.item.key.encode()) % 2 == 0
    return entry.can_choose_rule and (is_in_first_half or not policy.max_error)


def _choose_rule(entries: list[_Entry], subject: Subject, policy: ResolvedPolicy) -> RuleChoice:
    """Choose the rule for `auto`. Each model version starts from the previous version's choice."""
    costs = subject.rule_costs[policy.number]
    by_model: dict[str, dict[str, dict[Rule, bool]]] = defaultdict(dict)
    for item, model, scores, *_ in entries:
        # A file that was adopted without the rule `pooled` still chooses among the others.
        if item.gold is not None and scores.picks.keys() >= costs.keys() - {"pooled"}:
            picks = {
                rule: subject.scoring.pick_of(rule, scores, policy.learned, [model])
                for rule in costs
            }
            is_right = {
                rule: bool(pick and pick.label == item.gold) for rule, pick in picks.items()
            }
            by_model[model].setdefault(item.key, is_right)
    choice = choose(policy.rule, [], costs, 0)
    for model, outcomes in by_model.items():
        choice = choose(choice.rule, [*outcomes.values()], costs, subject.margin)
        choice = replace(choice, reason=f"{choice.reason}, with model {model}")
    return choice


def _certify(
    entries: list[_Entry], subject: Subject, policy: ResolvedPolicy, risk: float
) -> dict[str, dict[str, Certificate]]:
    """Return the certificates by model version, and then by segment value."""
    assert policy.max_error
    samples = defaultdict(list)
    for entry in entries:
        if check := _check(entry, subject, policy):
            samples[entry.model, policy.group_of(entry.item.segments)].append((entry, check))
    certificates: dict[str, dict[str, Certificate]] = defaultdict(dict)
    for (model, group), found in samples.items():
        # A segment of which only erased draws are left has no name to show.
        if all(entry.item.is_erased for entry, _ in found) and group != EVERYONE:
            continue
        sample = _with_stand_ins(found)
        from_file = [check for entry, check in sample if entry.item.source == "file"]
        reviewed = [(entry, check) for entry, check in sample if entry.item.source != "file"]
        certificate = certify(
            [check for entry, check in reviewed if entry.is_settled],
            policy.max_error,
            from_file,
            [check for entry, check in reviewed if not entry.is_settled],
            risk,
        )
        reason = certificate.reason
        mistakes = Counter(
            "were erased" if entry.item.is_erased else "are examples now"
            for entry, check in reviewed
            if entry.is_assumed_wrong and not check.unknown
        )
        for fate, count in mistakes.items():
            reason += f"; {count:,} earlier mistakes that {fate} still count as wrong"
        if risk < RISK and not from_file:
            reason += (
                f"; a trained model's tests are stricter, and this one has a risk of {risk:.2%}"
            )
        certificates[model][group] = replace(certificate, reason=reason)
    return dict(certificates)


def _check(entry: _Entry, subject: Subject, policy: ResolvedPolicy) -> Check | None:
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


def _why_unknown(entry: _Entry) -> Unknown | None:
    """Return why nobody knows whether the model is right on the entry, or None if that is known."""
    item = entry.item
    if item.is_erased:
        return "erased" if entry.is_erased_elsewhere or not item.reference else None
    return "orphaned" if item.is_orphan else None if item.reference else "skipped"


def _with_stand_ins(sample: list[tuple[_Entry, Check]]) -> list[tuple[_Entry, Check]]:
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
            _, stand_in = known[min(position, len(known) - 1)]
            probability = (stand_in if entry.is_erased_elsewhere else check).probability
            parents = tuple((max(sure, probability), False) for sure, _ in stand_in.parents)
            assumed[entry.item.id] = check._replace(probability=probability, parents=parents)
    return [(entry, assumed.get(entry.item.id, check)) for entry, check in sample]
