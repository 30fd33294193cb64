"""One request, from its policy to its reply."""

from dataclasses import dataclass
from datetime import UTC, datetime

from service.backends.context import CallContext
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.messages import Alternative, ClassifyRequest, ClassifyResponse
from service.engine.prediction import Prediction, judge
from service.engine.runtime import Predictor, Runtime
from service.engine.segments import read_segments
from service.errors import InvalidRequest
from service.store.ids import new_id
from service.store.layout import Decision


@dataclass(slots=True)
class Outcome:
    target: Predictor
    case: DecisionContext
    judgement: Prediction
    reply: ClassifyResponse

    def record(self, *, with_input: bool) -> Decision:
        reply, subject = self.reply, self.case.subject
        return Decision(
            id=reply.id,
            time=datetime.now(UTC),
            classifier=reply.classifier,
            input=subject.value if with_input else None,
            characters=len(subject.text),
            segments=dict(self.case.segments),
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
            versions=self.target.versions,
            transcripts=self.case.transcripts(),
        )


async def decide(runtime: Runtime, request: ClassifyRequest, terms: CallContext) -> Outcome:
    target = runtime.target(request.classifier)
    warnings: list[str] = []
    segments = read_segments(runtime.config, request.segments or {}, warnings)
    case = runtime.case(request.input, segments, terms)
    if isinstance(target, Classifier):
        judgement = await judge(target, case, request.rule)
    elif request.rule:
        raise InvalidRequest(f'"{target.name}" is a pipeline, whose steps have their own rules')
    else:
        judgement = await target.judge(case)
    judgement.warnings += warnings
    return conclude(target, case, judgement, request.top_k)


def conclude(
    target: Predictor, case: DecisionContext, judgement: Prediction, top_k: int
) -> Outcome:
    decision = judgement.decision
    others = decision.alternatives(max(top_k - 1, 0)) if decision else []
    reply = ClassifyResponse(
        id=new_id(),
        classifier=target.name,
        label=judgement.leaf.name,
        path=judgement.leaf.path,
        probability=judgement.probability,
        path_probabilities=decision.path_probabilities if decision else [],
        rule=judgement.rule,
        exact=decision.exact if decision else None,
        action="accept" if judgement.accepted else "review",
        alternatives=[Alternative(leaf.name, leaf.path, judgement.masses[leaf]) for leaf in others],
        coherence=judgement.coherence,
        model=judgement.model,
        usage=case.usage,
        warnings=judgement.warnings,
        stored=False,
        steps=judgement.steps,
        answered_by=judgement.answered_by,
    )
    return Outcome(target, case, judgement, reply)
