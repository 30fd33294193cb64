"""One request, from its policy to its reply."""

import random
import uuid
from dataclasses import dataclass

from policies.answers import TIED
from policies.rules import Plan
from service.backends.gateway import Terms
from service.backends.seam import Subject
from service.engine.inquiry import Inquiry
from service.engine.messages import Alternative, Classification, ClassifyRequest
from service.engine.runtime import Runtime
from service.engine.segments import Segments


@dataclass(slots=True)
class Outcome:
    reply: Classification
    segments: dict[str, str]
    plan: Plan
    inquiry: Inquiry


async def decide(
    runtime: Runtime, known: Segments, request: ClassifyRequest, terms: Terms
) -> Outcome:
    classifier = runtime.classifier(request.classifier)
    warnings: list[str] = []
    segments = known.read(request.segments or {}, warnings)
    route = classifier.route(segments)
    measured = random.random() < route.coherence
    plan = classifier.plan(request.rule or route.rule, route.expand, measured)
    inquiry = runtime.inquire(classifier, Subject(request.input), terms)
    decision = await inquiry.decide(plan)

    if inquiry.optional_failure:
        warnings.append(f"coherence was not measured: {inquiry.optional_failure}")
    if inquiry.cut:
        warnings.append("the backend cut the input or the options, so this needs review")
    if len(inquiry.models) > 1:
        warnings.append("the model changed between the calls for this decision")
    sure = decision.probability >= route.min_probability * TIED and not inquiry.cut
    reply = Classification(
        id=uuid.uuid4().hex,
        classifier=classifier.name,
        label=decision.leaf.name,
        path=decision.leaf.path,
        probability=decision.probability,
        path_probabilities=decision.path_probabilities,
        rule=plan.rule,
        exact=decision.exact,
        action="accept" if sure else "review",
        alternatives=[
            Alternative(leaf.name, leaf.path, decision.masses[leaf])
            for leaf in decision.alternatives(max(request.top_k - 1, 0))
        ],
        coherence=decision.coherence,
        model=inquiry.model,
        usage=inquiry.usage,
        warnings=warnings,
        stored=False,
    )
    return Outcome(reply, segments, plan, inquiry)
