"""From a classifier's labels to the rule and the thresholds in force.

A refit works it all out afresh from the labels, in the order that they came. A corrected label
therefore takes effect everywhere, and any worker reaches the same result.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from audits.observations import Observation, Pick
from policies.auto import choose
from policies.certification import absorb, certify
from policies.learned import Certificate, LearnedPolicy, RuleChoice
from policies.rules import Rule
from policies.thresholds import Check
from service.domain.decisions import QueueReason, ReviewSample
from service.domain.labels import Record
from service.domain.review import AdoptedFile
from service.engine.classifier import Classifier
from service.engine.policy import ResolvedPolicy
from service.review.evidence import observation_of

_MODELS_CERTIFIED = 4
_ANSWERS_TO_PASS_OVER = 50


@dataclass(frozen=True, slots=True)
class _LabelledSample:
    """A reviewed decision, or a row of an adopted file."""

    observation: Observation
    model: str
    # None for a row of a file.
    reason: QueueReason | None
    picks: dict[str, Pick]
    # Equal for repeats of one input.
    text: str
    time: float
    # True if no earlier item is still pending with a reviewer.
    settled: bool = True

    def check(self, rule: Rule) -> Check:
        pick = self.picks.get(rule, self.observation.served)
        gold = self.observation.gold
        return Check(pick.probability or 0, pick.label == gold, self.text, self.time, gold is None)

    @property
    def selects_rule(self) -> bool:
        """Where labels both choose a rule and certify its threshold, each does only one."""
        return zlib.crc32(self.text.encode()) % 2 == 0


def fit_policies(
    classifier: Classifier, records: Sequence[Record], adopted: AdoptedFile | None
) -> list[LearnedPolicy]:
    from_file = [
        _LabelledSample(
            observation,
            adopted.model,
            None,
            observation.rule_scores.picks,
            adopted.repeats.get(observation.ref, observation.ref),
            adopted.adopted,
        )
        for observation in (adopted.observations if adopted else [])
        if adopted and observation.rule_scores
    ]
    policies, by_policy = classifier.configured_policies, defaultdict(list)
    for sample in [*from_file, *_samples(classifier, records)]:
        by_policy[policies.for_segments(sample.observation.slices).number].append(sample)
    return [_fit(classifier, policy, by_policy[policy.number]) for policy in policies]


def update_policies(classifier: Classifier, learned: list[LearnedPolicy], record: Record) -> bool:
    """Take one new label into `learned`. False where that takes `fit_policies`."""
    if not (record.review and can_certify(record)):
        return True
    sample = _sample(classifier, record, record.review)
    policy = classifier.configured_policies.for_segments(sample.observation.slices)
    if not policy.max_error or not _certifies(classifier, policy, sample):
        return True
    own, group = learned[policy.number], classifier.group_of(sample.observation.slices)
    rule = own.choice.rule if own.choice else policy.rule
    if not (certificate := own.certificate(sample.model, group)) or rule not in sample.picks:
        return False
    # A label given out of turn may yet count. It can raise a suspicion, but brings no test nearer.
    if certificate.threshold is None and not record.review.admitted:
        return True
    if updated := absorb(certificate, sample.check(rule), policy.max_error):
        own.certificates[sample.model][group] = updated
    return updated is not None


def _samples(classifier: Classifier, records: Sequence[Record]) -> list[_LabelledSample]:
    """In the order that they were admitted, without those that a reviewer may still be on.

    The hard items are those that get skipped, so one that was passed over stays in, with no
    true label. It counts against a certificate until it is answered.
    """
    admitted = [
        (review.admitted, review, record)
        for record in records
        if (review := record.review) and review.admitted and can_certify(record)
    ]
    answered_later = sum(record.feedback is not None for *_, record in admitted)
    samples, settled = [], True
    for _, review, record in sorted(admitted, key=itemgetter(0)):
        if not record.feedback and answered_later < _ANSWERS_TO_PASS_OVER:
            settled = False
            continue
        answered_later -= record.feedback is not None
        samples.append(_sample(classifier, record, review, settled=settled))
    return samples


def _sample(
    classifier: Classifier, record: Record, review: ReviewSample, *, settled: bool = True
) -> _LabelledSample:
    decision, observation = record.decision, observation_of(record, classifier.taxonomy)
    picks = {**(record.scores.picks if record.scores else {}), decision.rule: observation.served}
    text, time = review.text_key or decision.id, decision.time.timestamp()
    return _LabelledSample(observation, decision.model, review.reason, picks, text, time, settled)


def can_certify(record: Record) -> bool:
    """It must be drawn without regard to its probability, and be one that could be accepted."""
    truncated = any(raw.truncated for raw in record.decision.raw_answers.values())
    return bool(record.review and record.review.reason != "unsure" and not truncated)


def _fit(
    classifier: Classifier, policy: ResolvedPolicy, samples: list[_LabelledSample]
) -> LearnedPolicy:
    examples = classifier.taxonomy.example_keys
    left_out = sum(one.text in examples and one.observation.gold is not None for one in samples)
    samples = [one for one in samples if one.text not in examples]
    split = policy.auto and policy.max_error is not None
    choice = None
    if policy.auto:
        # Uncertified traffic is all reviewed, so it would outweigh the groups that are certified.
        uniform = [one for one in samples if one.reason != "uncertified"]
        choice = _choose(
            classifier, policy, [one for one in uniform if one.selects_rule or not split]
        )
    if not policy.max_error:
        return LearnedPolicy(choice, examples_left_out=left_out)
    certifying = [one for one in samples if _certifies(classifier, policy, one)]
    rule = choice.rule if choice else policy.rule
    certificates = _certify(classifier, rule, policy.max_error, certifying)
    return LearnedPolicy(
        choice, certificates, sum(one.observation.gold is None for one in certifying), left_out
    )


def _certifies(classifier: Classifier, policy: ResolvedPolicy, sample: _LabelledSample) -> bool:
    chooses = policy.auto and sample.selects_rule and sample.reason != "uncertified"
    return not chooses and sample.text not in classifier.taxonomy.example_keys


def _choose(
    classifier: Classifier, policy: ResolvedPolicy, samples: list[_LabelledSample]
) -> RuleChoice:
    """A new model version starts with no evidence, from the rule that the last one ended on."""
    costs = classifier.token_costs(policy)
    by_model: dict[str, dict[str, dict[Rule, bool]]] = defaultdict(dict)
    for sample in samples:
        if sample.observation.gold is not None and sample.picks.keys() >= costs.keys():
            outcome = {rule: sample.picks[rule].label == sample.observation.gold for rule in costs}
            by_model[sample.model].setdefault(sample.text, outcome)
    choice = choose(policy.rule, [], costs, 0)
    for model, outcomes in by_model.items():
        choice = choose(choice.rule, [*outcomes.values()], costs, classifier.config.policy.margin)
        choice = replace(choice, reason=f"{choice.reason}, with model {model}")
    return choice


def _certify(
    classifier: Classifier, rule: Rule, max_error: float, samples: list[_LabelledSample]
) -> dict[str, dict[str, Certificate]]:
    recent = list(dict.fromkeys(one.model for one in reversed(samples)))[:_MODELS_CERTIFIED]
    groups = defaultdict(list)
    for sample in samples:
        if sample.model in recent and (sample.observation.gold is None or rule in sample.picks):
            groups[sample.model, classifier.group_of(sample.observation.slices)].append(sample)
    certificates: dict[str, dict[str, Certificate]] = {model: {} for model in recent}
    for (model, group), own in groups.items():
        certificates[model][group] = certify(
            [one.check(rule) for one in own if one.reason and one.settled],
            max_error,
            from_file=[one.check(rule) for one in own if not one.reason],
            unsettled=[one.check(rule) for one in own if not one.settled],
        )
    return certificates
