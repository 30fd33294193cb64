"""One classifier's decision on a case, and whether it may be acted on."""

import random
from dataclasses import dataclass, field

from policies.answers import TIED, Masses
from policies.coherence import Coherence
from policies.pipelines import PipelineKind, StepResult
from policies.rules import Rule, RuleResult
from policies.taxonomy import Node
from service.config.policy import Expand
from service.engine.classifier import Classifier, ResolvedPolicy
from service.engine.context import DecisionContext


@dataclass(slots=True)
class Prediction:
    leaf: Node
    rule: Rule | PipelineKind
    accepted: bool
    model: str
    # None for gates.
    result: RuleResult | None = None
    warnings: list[str] = field(default_factory=list)
    # No threshold is certified, so everything like it goes to review.
    uncertified: bool = False
    # The whole tree was to be opened before any answer was seen.
    opened_fully: bool = False
    steps: list[StepResult] | None = None
    answered_by: str | None = None

    @property
    def probability(self) -> float | None:
        return self.result.probability if self.result else None

    @property
    def coherence(self) -> Coherence | None:
        return self.result.coherence if self.result else None

    @property
    def masses(self) -> Masses:
        return self.result.masses if self.result else {self.leaf: 1.0}


async def predict(
    classifier: Classifier,
    context: DecisionContext,
    rule: Rule | None = None,
    expand: Expand | None = None,
) -> Prediction:
    policy = classifier.policy(context.segments)
    rule = rule or classifier.rule_for(policy)
    measured = not context.call_context.background and random.random() < policy.coherence
    plan = classifier.plan(rule, expand or policy.expand, measured)
    session = context.session_for(classifier)
    result = await session.decide(plan)

    prediction = Prediction(result.leaf, rule, False, session.model, result)
    prediction.opened_fully = plan.opens_everything
    warnings = prediction.warnings
    if session.optional_failure:
        warnings.append(f"coherence was not measured: {session.optional_failure}")
    if session.truncated:
        warnings.append("the backend cut the input or the options, or may have; review this")
    if len(session.models) > 1:
        warnings.append("the model changed between the calls for this decision")
    threshold = policy.min_probability
    if policy.max_error:
        threshold = _certified_threshold(classifier, policy, context, prediction)
    prediction.accepted = result.probability >= threshold * TIED and not session.truncated
    return prediction


def _certified_threshold(
    classifier: Classifier, policy: ResolvedPolicy, context: DecisionContext, prediction: Prediction
) -> float:
    """A certificate holds for one rule, one model version and one group, and for nothing else."""
    if prediction.rule != classifier.rule_for(policy):
        prediction.warnings.append(f'no threshold is certified for rule "{prediction.rule}"')
        return float("inf")
    group = classifier.group_of(context.segments)
    certificate = classifier.learned_policies[policy.number].certificate(prediction.model, group)
    if certificate and certificate.threshold is not None:
        return certificate.threshold
    prediction.uncertified = True
    prediction.warnings.append(f"no threshold is certified yet; see /classifiers/{classifier.name}")
    return float("inf")
