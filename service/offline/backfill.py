"""Asking all that is missing about one input, so that every rule or step has its result."""

from audits import trials
from audits.observations import RuleScores, score_rules
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.runtime import Predictor, Runtime
from service.errors import BranchwiseError
from service.offline.background import BackgroundContext, retry_on_overload
from service.store.layout import Decision


class CannotBackfill(BranchwiseError):
    """A decision that can never be completed."""


async def read_case(predictor: Predictor, context: DecisionContext, gold: str | None) -> RuleScores:
    if not isinstance(predictor, Classifier):
        prediction = await predictor.predict(context)
        return RuleScores(steps=prediction.steps or [])
    session, tree = (
        context.session_for(predictor),
        predictor.plan("marginal", "all", True).tree_fits,
    )
    await session.ask(
        trials.audit_questions(predictor.questionnaire, flat=predictor.flat_fits, tree=tree)
    )
    decisions = {
        rule: await session.decide(predictor.plan(rule, "all", rule == "marginal"))
        for rule in predictor.rules
    }
    return score_rules(predictor.questionnaire, decisions, session.answers(), gold)


async def backfill(
    runtime: Runtime,
    predictor: Predictor,
    decision: Decision,
    gold: str | None,
    call_context: BackgroundContext,
) -> tuple[RuleScores, DecisionContext]:
    """Carry on from a decision's own answers, which stay as they were served."""
    if decision.input is None:
        raise CannotBackfill("the input was not kept")
    context = runtime.context(
        decision.input, decision.segments, call_context, known=decision.raw_answers
    )
    rule_scores = await retry_on_overload(lambda: read_case(predictor, context, gold))
    if context.spans_versions:
        raise CannotBackfill("the model has changed since the decision")
    return rule_scores, context
