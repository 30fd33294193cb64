"""Which stored inputs a model is trained on, and which are held out to test it."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

from audits.observations import NONE_OF_THESE
from policies.inputs import text_key
from policies.learned import labels_at_test
from service.backends.base import TrainingSet
from service.domain.decisions import Input
from service.domain.inputs import text_of
from service.domain.models import TrainingInputs
from service.engine.classifier import Classifier
from service.engine.policy import PolicySet
from service.review.evidence import Evidence
from service.review.samples import is_uniform
from service.store.base import Store
from service.store.recent import recent_ids, with_inputs

_HELD_OUT_PERCENT = 30
# The newest of each. Their texts are held at once, so each is read by its beginning.
_MOST_LABELLED, _MOST_UNLABELLED, _MOST_CHARACTERS = 30_000, 5000, 10_000


async def gather(
    store: Store,
    classifier: Classifier,
    policies: PolicySet,
    evidence: Sequence[Evidence],
    *,
    was_certified: bool = False,
) -> tuple[TrainingSet, TrainingInputs]:
    """`was_certified` holds out as much as if every certificate were in force."""
    held = _held_out(classifier, policies, evidence, was_certified)
    # Of two labels for one input, the newer decision's counts.
    labels = {one.text: one for one in evidence if one.gold is not None and one.has_input}
    chosen = [one for text, one in labels.items() if text not in held][-_MOST_LABELLED:]
    golds, taxonomy = {one.id: one for one in chosen}, classifier.taxonomy
    labelled, unlabelled, used = [], [], {}
    async for decision in with_inputs(store, list(golds)):
        one = golds[decision.id]
        leaf = taxonomy.leaf(one.gold) if one.gold and one.gold != NONE_OF_THESE else None
        labelled.append((_beginning(decision.input), leaf))
        used[one.text] = one.id
    # A spot check that is still waiting is worth more as a test.
    spared = held | labels.keys() | {one.text for one in evidence if one.is_spot_check}
    recent = await recent_ids(store, classifier.name, 0, most=_MOST_UNLABELLED)
    async for decision in with_inputs(store, recent):
        assert decision.input is not None
        text = text_key(text_of(decision.input))
        if text not in spared and text not in used and not _is_always_held(text):
            unlabelled.append(_beginning(decision.input))
            used[text] = decision.id
    return (
        TrainingSet([*classifier.source.unlabelled, *unlabelled], labelled),
        TrainingInputs(sorted(used), sorted(used.values())),
    )


def _held_out(
    classifier: Classifier, policies: PolicySet, evidence: Sequence[Evidence], was_certified: bool
) -> set[str]:
    """A fixed share by hash, and as many of the newest random draws as a certificate takes.

    Neither looks at whether a model was right, so what is held out is still a fair sample.
    """
    held = {one.text for one in evidence if _is_always_held(one.text)}
    labels = len({one.text for one in evidence if one.gold is not None})
    draws: dict[tuple[int, str], dict[str, None]] = defaultdict(dict)
    for one in reversed(evidence):
        policy = policies.for_segments(one.segments)
        can_test = one.gold is not None and is_uniform(one, classifier) and not one.is_example
        if policy.max_error and can_test:
            draws[policy.number, policy.group_of(one.segments)][one.text] = None
    for (number, group), texts in draws.items():
        policy = [*policies][number]
        assert policy.max_error
        certificate = policy.learned.certificates_for(policy.learned.models).get(group)
        is_certified = bool(certificate and certificate.threshold is not None)
        is_certified |= was_certified and len(texts) >= labels_at_test(0, policy.max_error)
        # Under `auto`, half choose the rule.
        tests = [labels_at_test(test, policy.max_error) * (1 + policy.auto) for test in (0, 1)]
        wanted = draws_to_hold(len(texts), labels, tests, is_certified=is_certified)
        others = [text for text in texts if text not in held]
        held.update(others[: max(wanted - (len(texts) - len(others)), 0)])
    return held


def draws_to_hold(draws: int, labels: int, tests: Sequence[int], *, is_certified: bool) -> int:
    """Half is left to train on, unless a certificate would otherwise be lost.

    `tests` are the draws that a certificate's first two tests take.
    """
    first_test, second_test = tests
    if not is_certified:
        return first_test if 2 * first_test <= draws else 0
    # One sure mistake can fail the first test for model after model, so they get the second too.
    return second_test if second_test <= draws and 2 * second_test <= labels else first_test


def _is_always_held(text: str) -> bool:
    # Salted, so that it is independent of which labels choose a rule.
    return zlib.crc32(f"held out {text}".encode()) // 2 % 100 < _HELD_OUT_PERCENT


def _beginning(value: Input | None) -> Input:
    assert value is not None
    text = text_of(value)
    return value if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS]
