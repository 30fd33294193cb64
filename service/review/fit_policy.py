"""From a classifier's labels to the rule and the thresholds in force.

It is all worked out afresh from the labels, in the order that they came. A corrected label so
takes effect everywhere, and any worker reaches the same result.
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
from service.engine.classifier import Classifier, ResolvedPolicy
from service.engine.costs import prices
from service.review.evidence import item_of
from service.store.layout import AdoptedFile, Decision, Reason

_MODELS_CERTIFIED = 4
_ANSWERS_TO_PASS_OVER = 50


@dataclass(frozen=True, slots=True)
class _LabelledSample:
    item: Observation
    model: str
    # None for a row of a file.
    reason: Reason | None
    picks: dict[str, Pick]
    # Equal for repeats of one input.
    text: str
    time: float
    # No item before it may still be with a reviewer.
    settled: bool = True

    def check(self, rule: Rule) -> Check:
        pick = self.picks.get(rule, self.item.served)
        gold = self.item.gold
        return Check(pick.probability or 0, pick.label == gold, self.text, self.time, gold is None)

    @property
    def chooses(self) -> bool:
        """Where labels both choose a rule and certify its threshold, each does only one."""
        return zlib.crc32(self.text.encode()) % 2 == 0


def standings(
    classifier: Classifier, records: Sequence[Decision], seed: AdoptedFile | None
) -> list[LearnedPolicy]:
    from_file = [
        _LabelledSample(
            item,
            seed.model,
            None,
            item.reading.picks,
            seed.repeats.get(item.ref, item.ref),
            seed.adopted,
        )
        for item in (seed.items if seed else [])
        if seed and item.reading
    ]
    by_route = defaultdict(list)
    for witness in [*from_file, *_witnesses(classifier, records)]:
        by_route[classifier.route(witness.item.slices).number].append(witness)
    return [_standing(classifier, route, by_route[route.number]) for route in classifier.routes]


def _witnesses(classifier: Classifier, records: Sequence[Decision]) -> list[_LabelledSample]:
    """In the order that they were admitted, without those that a reviewer may still be on.

    The hard items are those that get skipped, so one that was passed over stays in, with no
    true label. It counts against a certificate until it is answered.
    """
    admitted = [
        (draw.admitted, draw, record)
        for record in records
        if (draw := record.review)
        and draw.admitted
        and draw.reason != "unsure"
        # What the backend cut is never accepted, whatever the threshold.
        and not any(transcript.cut for transcript in record.transcripts.values())
    ]
    answered_later = sum(record.feedback is not None for *_, record in admitted)
    found, settled = [], True
    for _, draw, record in sorted(admitted, key=lambda entry: entry[0]):
        if not record.feedback and answered_later < _ANSWERS_TO_PASS_OVER:
            settled = False
            continue
        answered_later -= record.feedback is not None
        item = item_of(record, classifier.taxonomy)
        picks = (record.reading.picks if record.reading else {}) | {record.rule: item.served}
        text, time = draw.text_key or record.id, record.time.timestamp()
        found.append(_LabelledSample(item, record.model, draw.reason, picks, text, time, settled))
    return found


def _standing(
    classifier: Classifier, route: ResolvedPolicy, witnesses: list[_LabelledSample]
) -> LearnedPolicy:
    examples = classifier.taxonomy.example_keys
    left_out = sum(w.text in examples and w.item.gold is not None for w in witnesses)
    witnesses = [w for w in witnesses if w.text not in examples]
    split = route.auto and route.max_error is not None
    choice = None
    if route.auto:
        # Uncertified traffic is all reviewed, so it would outweigh the groups that are certified.
        uniform = [w for w in witnesses if w.reason != "uncertified"]
        choice = _choose(classifier, route, [w for w in uniform if w.chooses or not split])
    if not route.max_error:
        return LearnedPolicy(choice, examples_left_out=left_out)
    certifying = [w for w in witnesses if not (split and w.chooses and w.reason != "uncertified")]
    rule = choice.rule if choice else route.rule
    certificates = _certify(classifier, rule, route.max_error, certifying)
    return LearnedPolicy(
        choice, certificates, sum(w.item.gold is None for w in certifying), left_out
    )


def _choose(
    classifier: Classifier, route: ResolvedPolicy, witnesses: list[_LabelledSample]
) -> RuleChoice:
    """A new model version starts with no evidence, from the rule that the last one ended on."""
    costs = prices(classifier, route)
    by_model: dict[str, dict[str, dict[Rule, bool]]] = defaultdict(dict)
    for witness in witnesses:
        if witness.item.gold is not None and witness.picks.keys() >= costs.keys():
            outcome = {rule: witness.picks[rule].label == witness.item.gold for rule in costs}
            by_model[witness.model].setdefault(witness.text, outcome)
    choice = choose(route.rule, [], costs, 0)
    for model, outcomes in by_model.items():
        choice = choose(choice.rule, [*outcomes.values()], costs, classifier.config.policy.margin)
        choice = replace(choice, reason=f"{choice.reason}, with model {model}")
    return choice


def _certify(
    classifier: Classifier, rule: Rule, max_error: float, witnesses: list[_LabelledSample]
) -> dict[str, dict[str, Certificate]]:
    recent = list(dict.fromkeys(w.model for w in reversed(witnesses)))[:_MODELS_CERTIFIED]
    groups = defaultdict(list)
    for witness in witnesses:
        if witness.model in recent and (witness.item.gold is None or rule in witness.picks):
            groups[witness.model, classifier.group_of(witness.item.slices)].append(witness)
    certificates: dict[str, dict[str, Certificate]] = {model: {} for model in recent}
    for (model, group), own in groups.items():
        certificates[model][group] = certify(
            [w.check(rule) for w in own if w.reason and w.settled],
            max_error,
            from_file=[w.check(rule) for w in own if not w.reason],
            unsettled=[w.check(rule) for w in own if not w.settled],
        )
    return certificates
