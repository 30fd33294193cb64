"""From labelled items to the rule and the thresholds in force: the one path to a certificate.

It is all worked out afresh from the labels, in the order of their turns. A corrected label
therefore takes effect everywhere, and any worker reaches the same result.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from operator import attrgetter

from audits.evidence.erased import Erasures
from audits.evidence.fitting import fit_pooling
from audits.evidence.items import LabelledItem
from audits.evidence.roles import Role, roles_of
from audits.evidence.samples import Entry, check_of, file_sample, reviewed_sample, with_stand_ins
from audits.evidence.subject import Subject
from audits.report.words import plural
from policies.auto import choose
from policies.certification import certify
from policies.checks import RISK
from policies.drift import Watch
from policies.learned import EVERYONE, Certificate, LearnedPolicy, RuleChoice
from policies.models import name_models
from policies.policy import ResolvedPolicy
from policies.rules import Rule

# A backend may alternate between versions, so a few versions besides the present version stay
# certified.
_OTHER_MODELS_CERTIFIED = 3
_REPLAYING = "the stored labels are being replayed"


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
    erasures = erasures or Erasures()
    # The present versions go last, so that their evidence has the last word on the rule.
    all_versions = [*_other_models(items, models)[-_OTHER_MODELS_CERTIFIED:], models]
    fits = {name_models(found): fit_pooling(items, subject, found) for found in all_versions}
    weights = {name: fit.weights for name, fit in fits.items() if fit.weights.labels}
    fitted = LearnedPolicy(models=models, pool_weights=weights)
    if not any(policy.auto or policy.max_error for policy in subject.policies):
        return [fitted for _ in subject.policies]
    entries = list(file_sample(items))
    for versions in all_versions:
        if name_models(versions) not in replaying:
            erased = erasures.missing_from(items, subject.policies, versions)
            entries += reviewed_sample(items, erased.wrong, subject, versions)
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
        if erasures.labels:
            _note_erased_labels(learned, erasures.labels)
        learned_policies.append(learned)
    return learned_policies


def _note_erased_labels(learned: LearnedPolicy, labels: int) -> None:
    """Add to the reason of each certificate that is withheld, since an erasure may be the cause."""
    for by_group in learned.certificates.values():
        for group, certificate in by_group.items():
            if certificate.threshold is None:
                reason = (
                    f"{certificate.reason}; erasures have taken {plural(labels, 'label')} in all"
                )
                by_group[group] = replace(certificate, reason=reason)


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


def _other_models(items: Sequence[LabelledItem], models: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the other versions that have readings, the latest last."""
    latest: dict[tuple[str, ...], float] = {}
    for item in items:
        for reading in item.readings if item.source == "traffic" else ():
            if not reading.is_by(models):
                latest[reading.models] = max(reading.made, latest.get(reading.models, 0))
    return sorted(latest, key=latest.__getitem__)


def _learn(
    entries: list[Entry],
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


def _has_shaped_rule(entry: Entry, policy: ResolvedPolicy) -> bool:
    has_fitted = entry.has_fitted and policy.rule == "pooled"
    return has_fitted or (policy.auto and _chooses_rule(entry, policy))


def _chooses_rule(entry: Entry, policy: ResolvedPolicy) -> bool:
    """Return whether the entry is used to choose the rule.

    Where labels both choose a rule and certify its threshold, each label does only one of the two.
    """
    is_in_first_half = zlib.crc32(entry.item.key.encode()) % 2 == 0
    return entry.can_choose_rule and (is_in_first_half or not policy.max_error)


def _choose_rule(entries: list[Entry], subject: Subject, policy: ResolvedPolicy) -> RuleChoice:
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
    entries: list[Entry], subject: Subject, policy: ResolvedPolicy, risk: float
) -> dict[str, dict[str, Certificate]]:
    """Return the certificates by model version, and then by segment value."""
    assert policy.max_error
    samples = defaultdict(list)
    for entry in entries:
        if check := check_of(entry, subject, policy):
            samples[entry.model, policy.group_of(entry.item.segments)].append((entry, check))
    certificates: dict[str, dict[str, Certificate]] = defaultdict(dict)
    for (model, group), found in samples.items():
        # A segment of which only erased draws are left has no name to show.
        if all(entry.item.is_erased for entry, _ in found) and group != EVERYONE:
            continue
        sample = with_stand_ins(found)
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
            "an erasure took" if entry.item.is_erased else "became examples"
            for entry, check in reviewed
            if entry.is_assumed_wrong and not check.unknown
        )
        for fate, count in mistakes.items():
            reason += f"; it still counts {plural(count, 'earlier mistake')} that {fate}"
        if risk < RISK and not from_file:
            reason += (
                f"; a trained model's tests are stricter, and this one has a risk of {risk:.2%}"
            )
        certificates[model][group] = replace(certificate, reason=reason)
    return dict(certificates)
