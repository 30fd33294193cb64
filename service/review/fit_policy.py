"""From a classifier's labels to the rule and the thresholds in force.

It is all worked out afresh from the labels, in the order that they came. A corrected label
therefore takes effect everywhere, and any worker reaches the same result.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from audits.observations import Observation, Pick
from policies.auto import choose
from policies.certification import certify
from policies.learned import Certificate, LearnedPolicy, RuleChoice
from policies.rules import Rule
from policies.thresholds import Check
from service.domain.decisions import Decision, QueueReason
from service.domain.review import AdoptedFile
from service.engine.classifier import Classifier
from service.engine.policy import ResolvedPolicy
from service.review.evidence import observation_of

_MODELS_CERTIFIED = 4
_ANSWERS_TO_PASS_OVER = 50


@dataclass(frozen=True, slots=True)
class _LabelledSample:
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
    classifier: Classifier, decisions: Sequence[Decision], adopted: AdoptedFile | None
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
    for sample in [*from_file, *_samples(classifier, decisions)]:
        by_policy[policies.for_segments(sample.observation.slices).number].append(sample)
    return [_fit(classifier, policy, by_policy[policy.number]) for policy in policies]


def _samples(classifier: Classifier, decisions: Sequence[Decision]) -> list[_LabelledSample]:
    """In the order that they were admitted, without those that a reviewer may still be on.

    The hard items are those that get skipped, so one that was passed over stays in, with no
    true label. It counts against a certificate until it is answered.
    """
    admitted = [
        (sample.admitted, sample, decision)
        for decision in decisions
        if (sample := decision.review)
        and sample.admitted
        and sample.reason != "unsure"
        # What the backend cut is never accepted, whatever the threshold.
        and not any(raw.truncated for raw in decision.raw_answers.values())
    ]
    answered_later = sum(decision.feedback is not None for *_, decision in admitted)
    found, settled = [], True
    for _, sample, decision in sorted(admitted, key=lambda entry: entry[0]):
        if not decision.feedback and answered_later < _ANSWERS_TO_PASS_OVER:
            settled = False
            continue
        answered_later -= decision.feedback is not None
        observation = observation_of(decision, classifier.taxonomy)
        picks = (decision.rule_scores.picks if decision.rule_scores else {}) | {
            decision.rule: observation.served
        }
        text, time = sample.text_key or decision.id, decision.time.timestamp()
        found.append(
            _LabelledSample(observation, decision.model, sample.reason, picks, text, time, settled)
        )
    return found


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
    certifying = [
        one for one in samples if not (split and one.selects_rule and one.reason != "uncertified")
    ]
    rule = choice.rule if choice else policy.rule
    certificates = _certify(classifier, rule, policy.max_error, certifying)
    return LearnedPolicy(
        choice, certificates, sum(one.observation.gold is None for one in certifying), left_out
    )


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
