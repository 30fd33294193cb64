"""Running the order and repeat audits on one input, within a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from audits import trials
from audits.flips import Audit
from audits.trials import RERUNS, Run, Trial
from service.backends.base import Input
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.costs import expected_expense
from service.engine.gates import Gates
from service.engine.runtime import Predictor, Runtime, predict_any
from service.errors import SetupError
from service.offline.background import BackgroundContext, retry_on_overload
from service.store.layout import SampledInput


@dataclass(frozen=True, slots=True)
class AuditPlan:
    predictor: Predictor
    audits: Sequence[Audit]
    examples: int
    # Whether every branch is asked, so that q is audited too.
    tree: bool
    questions: int


def plan_audit(
    predictor: Predictor, audits: Sequence[Audit], examples: int, budget: float
) -> AuditPlan:
    """Where the budget is short, q goes first, and then examples."""
    runs = 1 + sum(len(RERUNS[audit]) for audit in audits)
    each = _served_questions(predictor)
    tree = False
    if isinstance(predictor, Classifier):
        extra = predictor.flat_fits and predictor.taxonomy.levels > 1
        whole = (
            len(predictor.questionnaire.by_node)
            + extra
            + any(r.rule == "runoff" for r in predictor.policies)
        )
        tree = (
            predictor.plan("marginal", "all", True).tree_fits and whole * runs * examples <= budget
        )
        each = whole if tree else each + extra
    examples = int(min(examples, budget / (each * runs)))
    if not examples:
        raise SetupError(
            f'auditing one input of "{predictor.name}" takes about {each * runs} questions; '
            "raise audits.questions"
        )
    return AuditPlan(predictor, audits, examples, tree, examples * each * runs)


def _served_questions(predictor: Predictor) -> int:
    if isinstance(predictor, Gates):
        return sum(gate.size for gate in predictor.gates) or 1
    return sum(
        max(
            ceil(expected_expense(one.plan(r.rule, r.expand, False), one.backend.limits).questions)
            for r in one.policies
        )
        for one in predictor.classifiers
    )


async def run_trial(
    runtime: Runtime,
    plan: AuditPlan,
    sampled: SampledInput,
    value: Input,
    segments: Mapping[str, str],
    call_context: BackgroundContext,
) -> Trial:
    """Each run is a fresh case, so the baseline is asked afresh too."""

    async def run(permutation: int) -> tuple[Run, str]:
        context = runtime.context(value, segments, call_context, permutation)
        return await retry_on_overload(lambda: _run(plan, context)), context.model

    baseline, model = await run(0)
    reruns = {audit: [(await run(n))[0] for n in RERUNS[audit]] for audit in plan.audits}
    return Trial(
        sampled.ref, sampled.segments, sampled.weight, model, *trials.compare(baseline, reruns)
    )


async def _run(plan: AuditPlan, context: DecisionContext) -> Run:
    predictor, found = plan.predictor, {}
    if isinstance(predictor, Classifier):
        session, extent = (
            context.session_for(predictor),
            {"flat": predictor.flat_fits, "tree": plan.tree},
        )
        await session.ask(trials.audit_questions(predictor.questionnaire, **extent))
        found = trials.distributions(predictor.questionnaire, session.answers(), **extent)
    prediction = await predict_any(predictor, context)
    # A rule that gives no whole distribution is audited on its label alone.
    label_alone = {predictor.taxonomy.leaf(prediction.leaf.path): 1.0}
    runoff = isinstance(predictor, Classifier) and prediction.rule == "runoff"
    found["served"] = prediction.masses if runoff else found.get(prediction.rule, label_alone)
    return Run(None if context.spans_versions else context.model, found)
