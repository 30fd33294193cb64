"""From a classifier's labels to the rule and the thresholds in force.

A refit works it all out afresh from the labels, in the order that they came. A corrected label
therefore takes effect everywhere, and any worker reaches the same result.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from policies.auto import choose
from policies.certification import absorb, certify
from policies.learned import EVERYONE, Certificate, LearnedPolicy, RuleChoice
from policies.models import name_models
from policies.rules import Rule
from policies.thresholds import RISK
from service.domain.review import AdoptedFile
from service.engine.classifier import Classifier
from service.engine.policy import ResolvedPolicy
from service.engine.predictor import Predictor
from service.review.evidence import Evidence, other_models
from service.review.samples import (
    Sample,
    could_be_accepted,
    file_samples,
    is_uniform,
    reviewed_samples,
    sample_of,
)

_OTHER_MODELS_CERTIFIED = 3
# One trained model after another tries the same held-out labels, and the luckiest is promoted.
_RISK_OF_A_TRAINED_MODEL = RISK / 5


def fit_policies(
    predictor: Predictor,
    evidence: Sequence[Evidence],
    adopted: AdoptedFile | None,
    models: tuple[str, ...],
    *,
    replaying: Collection[str] = (),
) -> list[LearnedPolicy]:
    """`models` are the versions that are answering. Those named in `replaying` are neither
    certified nor given a rule: a test on some labels, and then on all, would be two tries."""
    policies, by_policy = predictor.configured_policies, defaultdict(list)
    samples = file_samples(adopted)
    # The present model goes last, so that its evidence has the last word.
    for versions in [*other_models(evidence, models)[-_OTHER_MODELS_CERTIFIED:], models]:
        if name_models(versions) not in replaying:
            samples += reviewed_samples(predictor, evidence, versions)
    for sample in samples:
        by_policy[policies.for_segments(sample.segments).number].append(sample)
    fitted = [_fit(predictor, policy, by_policy[policy.number], models) for policy in policies]
    for policy, learned in zip(policies, fitted, strict=True):
        if (
            name_models(models) in replaying
            and policy.max_error
            and not learned.certificates_for(models)
        ):
            waiting = Certificate(None, 0, 0, 0.0, "the stored labels are being replayed")
            learned.certificates[name_models(models)] = {EVERYONE: waiting}
    return fitted


def update_policies(
    predictor: Predictor, learned: list[LearnedPolicy], one: Evidence, models: tuple[str, ...]
) -> bool:
    """Take one new label into `learned`. False where that takes `fit_policies`."""
    policy = predictor.configured_policies.for_segments(one.segments)
    if not (policy.max_error and one.served and is_uniform(one, predictor)):
        return True
    sample = sample_of(one, one.served, name_models(models))
    if not could_be_accepted(one.served) or one.is_seen or not _certifies(policy, sample):
        return True
    certificates = learned[policy.number].certificates_for(models)
    group = policy.group_of(one.segments)
    check = sample.check(predictor, replace(policy, learned=learned[policy.number]))
    if not (check and (certificate := certificates.get(group))):
        return False
    # A label given out of turn may yet count. It can raise a suspicion, but brings no test nearer.
    if certificate.threshold is None and not one.is_admitted:
        return True
    if updated := absorb(certificate, check, policy.max_error):
        certificates[group] = updated
    return updated is not None


def _fit(
    predictor: Predictor, policy: ResolvedPolicy, samples: list[Sample], models: tuple[str, ...]
) -> LearnedPolicy:
    examples, present = predictor.seen_keys, name_models(models)
    labelled = [one for one in samples if one.gold is not None and one.model == present]
    left_out = sum(one.text in examples for one in labelled)
    samples = [one for one in samples if one.text not in examples or one.assumed_wrong]
    learned = LearnedPolicy(examples_left_out=left_out, models=models)
    if policy.auto:
        # Uncertified traffic is all reviewed, so it would outweigh the groups that are certified.
        uniform = [one for one in samples if one.reason in (None, "spot_check")]
        choosing = [one for one in uniform if one.selects_rule or not policy.max_error]
        learned = replace(learned, choice=_choose(predictor.classifiers[0], policy, choosing))
    if not policy.max_error:
        return learned
    certifying = [one for one in samples if _certifies(policy, one)]
    certificates = _certify(predictor, replace(policy, learned=learned), certifying)
    passed_over = sum(one.skipped and one.model == present for one in certifying)
    return replace(learned, certificates=certificates, passed_over=passed_over)


def _certifies(policy: ResolvedPolicy, sample: Sample) -> bool:
    return not (policy.auto and sample.selects_rule and sample.reason in (None, "spot_check"))


def _choose(classifier: Classifier, policy: ResolvedPolicy, samples: list[Sample]) -> RuleChoice:
    """A new model version starts from the rule that the last one ended on."""
    costs = classifier.costs.tokens(policy)
    by_model: dict[str, dict[str, dict[Rule, bool]]] = defaultdict(dict)
    for sample in samples:
        if sample.gold is not None and sample.scores.picks.keys() >= costs.keys():
            outcome = {rule: sample.scores.picks[rule].label == sample.gold for rule in costs}
            by_model[sample.model].setdefault(sample.text, outcome)
    choice = choose(policy.rule, [], costs, 0)
    for model, outcomes in by_model.items():
        choice = choose(choice.rule, [*outcomes.values()], costs, classifier.config.policy.margin)
        choice = replace(choice, reason=f"{choice.reason}, with model {model}")
    return choice


def _certify(
    predictor: Predictor, policy: ResolvedPolicy, samples: list[Sample]
) -> dict[str, dict[str, Certificate]]:
    assert policy.max_error
    is_trained = any(classifier.trained for classifier in predictor.classifiers)
    groups = defaultdict(list)
    for sample in samples:
        if check := sample.check(predictor, policy):
            groups[sample.model, policy.group_of(sample.segments)].append((sample, check))
    certificates: dict[str, dict[str, Certificate]] = {model: {} for model, _ in groups}
    for (model, group), own in groups.items():
        certificate = certify(
            [check for one, check in own if one.reason and one.settled],
            policy.max_error,
            from_file=[check for one, check in own if not one.reason],
            unsettled=[check for one, check in own if not one.settled],
            risk=_RISK_OF_A_TRAINED_MODEL if is_trained else RISK,
        )
        notes = _notes([one for one, _ in own])
        if is_trained and all(one.reason for one, _ in own):
            notes += "; a trained model's tests are stricter, since several share the labels"
        certificates[model][group] = replace(certificate, reason=certificate.reason + notes)
    return certificates


def _notes(samples: Sequence[Sample]) -> str:
    notes = ""
    if orphans := sum(one.gold is None and not one.skipped for one in samples):
        notes += f"; {orphans:,} labels count as wrong until they have been reviewed again"
    if mistakes := sum(one.assumed_wrong and one.gold is not None for one in samples):
        notes += f"; {mistakes:,} earlier mistakes that are examples now still count as wrong"
    return notes
