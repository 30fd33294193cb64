"""Asking all that is missing about one input, so that every rule or step has its result."""

from audits.observations import RuleScores
from service.domain.labels import Record
from service.engine.context import DecisionContext
from service.engine.predictor import Predictor
from service.engine.runtime import Runtime
from service.errors import BranchwiseError
from service.offline.background import BackgroundContext, retry_on_overload


class CannotBackfill(BranchwiseError):
    """A decision whose missing questions can never be asked."""


async def backfill(
    runtime: Runtime,
    predictor: Predictor,
    record: Record,
    gold: str | None,
    call_context: BackgroundContext,
) -> tuple[RuleScores, DecisionContext]:
    """Carry on from a decision's own answers, which stay as they were served."""
    decision = record.decision
    if decision.input is None:
        raise CannotBackfill("the input was not kept")
    context = runtime.context(
        decision.input, decision.segments, call_context, known=record.raw_answers()
    )
    rule_scores = await retry_on_overload(lambda: predictor.score(context, gold))
    if context.spans_versions:
        raise CannotBackfill("the model has changed since the decision")
    return rule_scores, context
