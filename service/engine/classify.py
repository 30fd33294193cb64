"""One request, from its policy to its reply."""

from dataclasses import dataclass
from datetime import UTC, datetime

from service.backends.context import CallContext
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.messages import Alternative, ClassifyRequest, ClassifyResponse
from service.engine.prediction import Prediction, predict
from service.engine.runtime import Predictor, Runtime
from service.engine.segments import read_segments
from service.errors import InvalidRequest
from service.store.ids import new_id
from service.store.layout import Decision


@dataclass(slots=True)
class Outcome:
    predictor: Predictor
    context: DecisionContext
    prediction: Prediction
    reply: ClassifyResponse

    def decision(self, *, with_input: bool) -> Decision:
        reply, model_input = self.reply, self.context.model_input
        return Decision(
            id=reply.id,
            time=datetime.now(UTC),
            classifier=reply.classifier,
            input=model_input.value if with_input else None,
            characters=len(model_input.text),
            segments=dict(self.context.segments),
            label=reply.label,
            path=reply.path,
            probability=reply.probability,
            rule=reply.rule,
            action=reply.action,
            exact=reply.exact,
            coherence=reply.coherence,
            steps=reply.steps,
            model=reply.model,
            usage=reply.usage,
            versions=self.predictor.versions,
            raw_answers=self.context.raw_answers(),
        )


async def decide(runtime: Runtime, request: ClassifyRequest, call_context: CallContext) -> Outcome:
    predictor = runtime.predictor(request.classifier)
    warnings: list[str] = []
    segments = read_segments(runtime.config, request.segments or {}, warnings)
    context = runtime.context(request.input, segments, call_context)
    if isinstance(predictor, Classifier):
        prediction = await predict(predictor, context, request.rule)
    elif request.rule:
        raise InvalidRequest(f'"{predictor.name}" is a pipeline, whose steps have their own rules')
    else:
        prediction = await predictor.predict(context)
    prediction.warnings += warnings
    return conclude(predictor, context, prediction, request.top_k)


def conclude(
    predictor: Predictor, context: DecisionContext, prediction: Prediction, top_k: int
) -> Outcome:
    result = prediction.result
    others = result.alternatives(max(top_k - 1, 0)) if result else []
    reply = ClassifyResponse(
        id=new_id(),
        classifier=predictor.name,
        label=prediction.leaf.name,
        path=prediction.leaf.path,
        probability=prediction.probability,
        path_probabilities=result.path_probabilities if result else [],
        rule=prediction.rule,
        exact=result.exact if result else None,
        action="accept" if prediction.accepted else "review",
        alternatives=[
            Alternative(leaf.name, leaf.path, prediction.masses[leaf]) for leaf in others
        ],
        coherence=prediction.coherence,
        model=prediction.model,
        usage=context.usage,
        warnings=prediction.warnings,
        stored=False,
        steps=prediction.steps,
        answered_by=prediction.answered_by,
    )
    return Outcome(predictor, context, prediction, reply)
