"""Converting a prediction into the caller's response, and into the stored decision."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from service.domain.decisions import Decision, ModelPick, Usage
from service.engine.messages import Alternative, ClassifyResponse
from service.engine.predictor import Prediction


def build_response(
    decision_id: str,
    prediction: Prediction,
    top_k: int,
    *,
    stored: bool = False,
    reference: str | None = None,
    warnings: Sequence[str] = (),
) -> ClassifyResponse:
    result, context = prediction.result, prediction.context
    others = prediction.alternatives(max(top_k - 1, 0))
    return ClassifyResponse(
        id=decision_id,
        classifier=prediction.predictor.name,
        label=prediction.label,
        path=prediction.node.path,
        probability=prediction.probability,
        path_probabilities=prediction.path_probabilities,
        rule=prediction.rule,
        exact=result.exact if result else None,
        action=prediction.action,
        reason=prediction.reason,
        alternatives=[Alternative(leaf.name, leaf.path, mass) for leaf, mass in others.items()],
        coherence=prediction.coherence,
        model=prediction.model,
        usage=_usage(prediction),
        warnings=[*prediction.warnings, *context.warnings, *warnings],
        stored=stored,
        reference=reference,
        leaf=prediction.is_leaf,
        certified=prediction.certified,
        steps=prediction.steps,
        answered_by=prediction.answered_by,
        split=tuple(prediction.split),
    )


def build_decision(
    decision_id: str, prediction: Prediction, reference: str | None, *, with_input: bool
) -> Decision:
    context, result = prediction.context, prediction.result
    policy = context.policy(prediction.predictor.name)
    may_differ = policy.parents or prediction.matched
    return Decision(
        id=decision_id,
        time=datetime.now(UTC),
        classifier=prediction.predictor.name,
        input=context.model_input.value if with_input else None,
        characters=len(prediction.text_read),
        segments=dict(context.segments),
        label=prediction.label,
        path=prediction.node.path,
        probability=prediction.probability,
        rule=prediction.rule,
        action=prediction.action,
        exact=prediction.result.exact if prediction.result else None,
        coherence=prediction.coherence,
        steps=prediction.steps,
        model=prediction.model,
        usage=_usage(prediction),
        versions=prediction.predictor.versions,
        raw_answers=context.raw_answers(),
        reason=prediction.reason,
        reference=reference,
        student=prediction.student,
        leaf=prediction.is_leaf,
        certified=prediction.certified,
        threshold=prediction.threshold,
        override=policy.applies_to(context.segments) if policy.when else None,
        always=prediction.fired.words_for(context.segments) if prediction.fired else None,
        matched=prediction.matched,
        model_pick=ModelPick(result.leaf.path, result.path_probabilities)
        if result and may_differ
        else None,
    )


def _usage(prediction: Prediction) -> Usage:
    """Return the decision's usage, with a cost of 0 if it avoided a backend that has a price.

    The cost stays unknown if a remote backend without a price answered in its place.
    """
    context = prediction.context
    is_free = (
        context.usage.cost is None
        and any(context.gateways[name].config.price for name in prediction.predictor.backends)
        and not any(session.spend.calls for session in context.sessions.values())
    )
    return replace(context.usage, cost=0.0) if is_free else context.usage
