"""Asking all that is missing about one input, so that every rule or step has its result."""

from audits import trials
from audits.observations import RuleScores, read
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.runtime import Predictor, Runtime
from service.errors import BranchwiseError
from service.offline.background import BackgroundContext, outlast_overload
from service.store.layout import Decision


class CannotBackfill(BranchwiseError):
    """A decision that can never be completed."""


async def read_case(target: Predictor, case: DecisionContext, gold: str | None) -> RuleScores:
    if not isinstance(target, Classifier):
        judgement = await target.judge(case)
        return RuleScores(steps=judgement.steps or [])
    inquiry, tree = case.about(target), target.plan("marginal", "all", True).tree_fits
    await inquiry.ask(trials.survey(target.questionnaire, flat=target.flat_fits, tree=tree))
    decisions = {
        rule: await inquiry.decide(target.plan(rule, "all", rule == "marginal"))
        for rule in target.rules
    }
    return read(target.questionnaire, decisions, inquiry.answers(), gold)


async def complete(
    runtime: Runtime,
    target: Predictor,
    record: Decision,
    gold: str | None,
    terms: BackgroundContext,
) -> tuple[RuleScores, DecisionContext]:
    """Carry on from a decision's own answers, which stay as they were served."""
    if record.input is None:
        raise CannotBackfill("the input was not kept")
    case = runtime.case(record.input, record.segments, terms, known=record.transcripts)
    reading = await outlast_overload(lambda: read_case(target, case, gold))
    if case.spans_versions:
        raise CannotBackfill("the model has changed since the decision")
    return reading, case
