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
    decision: RuleResult | None = None
    warnings: list[str] = field(default_factory=list)
    # No threshold is certified, so everything like it goes to review.
    uncertified: bool = False
    # The whole tree was to be opened before any answer was seen.
    opened_fully: bool = False
    steps: list[StepResult] | None = None
    answered_by: str | None = None

    @property
    def probability(self) -> float | None:
        return self.decision.probability if self.decision else None

    @property
    def coherence(self) -> Coherence | None:
        return self.decision.coherence if self.decision else None

    @property
    def masses(self) -> Masses:
        return self.decision.masses if self.decision else {self.leaf: 1.0}


async def judge(
    classifier: Classifier,
    case: DecisionContext,
    rule: Rule | None = None,
    expand: Expand | None = None,
) -> Prediction:
    route = classifier.route(case.segments)
    rule = rule or classifier.rule_for(route)
    measured = not case.terms.background and random.random() < route.coherence
    plan = classifier.plan(rule, expand or route.expand, measured)
    inquiry = case.about(classifier)
    decision = await inquiry.decide(plan)

    judgement = Prediction(decision.leaf, rule, False, inquiry.model, decision)
    judgement.opened_fully = plan.opens_everything
    warnings = judgement.warnings
    if inquiry.optional_failure:
        warnings.append(f"coherence was not measured: {inquiry.optional_failure}")
    if inquiry.cut:
        warnings.append("the backend cut the input or the options, or may have; review this")
    if len(inquiry.models) > 1:
        warnings.append("the model changed between the calls for this decision")
    threshold = route.min_probability
    if route.max_error:
        threshold = _certified_threshold(classifier, route, case, judgement)
    judgement.accepted = decision.probability >= threshold * TIED and not inquiry.cut
    return judgement


def _certified_threshold(
    classifier: Classifier, route: ResolvedPolicy, case: DecisionContext, judgement: Prediction
) -> float:
    """A certificate holds for one rule, one model version and one group, and for nothing else."""
    if judgement.rule != classifier.rule_for(route):
        judgement.warnings.append(f'no threshold is certified for rule "{judgement.rule}"')
        return float("inf")
    group = classifier.group_of(case.segments)
    certificate = classifier.standings[route.number].certificate(judgement.model, group)
    if certificate and certificate.threshold is not None:
        return certificate.threshold
    judgement.uncertified = True
    judgement.warnings.append(f"no threshold is certified yet; see /classifiers/{classifier.name}")
    return float("inf")
