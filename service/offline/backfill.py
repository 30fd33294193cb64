"""Asking all that is missing about one input, so that every rule or step has its result."""

from audits import trials
from audits.observations import Reading, read
from service.engine.classifier import Classifier
from service.engine.context import Case
from service.engine.runtime import Runtime, Target
from service.errors import BranchwiseError
from service.offline.background import Patience, outlast_overload
from service.store.layout import Record


class Unreadable(BranchwiseError):
    """A decision that can never be completed."""


async def read_case(target: Target, case: Case, gold: str | None) -> Reading:
    if not isinstance(target, Classifier):
        judgement = await target.judge(case)
        return Reading(steps=judgement.steps or [])
    inquiry, tree = case.about(target), target.plan("marginal", "all", True).tree_fits
    await inquiry.ask(trials.survey(target.questionnaire, flat=target.flat_fits, tree=tree))
    decisions = {
        rule: await inquiry.decide(target.plan(rule, "all", rule == "marginal"))
        for rule in target.rules
    }
    return read(target.questionnaire, decisions, inquiry.answers(), gold)


async def complete(
    runtime: Runtime, target: Target, record: Record, gold: str | None, terms: Patience
) -> tuple[Reading, Case]:
    """Carry on from a decision's own answers, which stay as they were served."""
    if record.input is None:
        raise Unreadable("the input was not kept")
    case = runtime.case(record.input, record.segments, terms, known=record.transcripts)
    reading = await outlast_overload(lambda: read_case(target, case, gold))
    if case.spans_versions:
        raise Unreadable("the model has changed since the decision")
    return reading, case
