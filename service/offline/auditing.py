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
from service.engine.runtime import Predictor, Runtime, judge_target
from service.errors import SetupError
from service.offline.background import BackgroundContext, outlast_overload
from service.store.layout import SampledInput


@dataclass(frozen=True, slots=True)
class AuditPlan:
    target: Predictor
    audits: Sequence[Audit]
    examples: int
    # Whether every branch is asked, so that q is audited too.
    tree: bool
    questions: int


def plan_audit(
    target: Predictor, audits: Sequence[Audit], examples: int, budget: float
) -> AuditPlan:
    """Where the budget is short, q goes first, and then examples."""
    runs = 1 + sum(len(RERUNS[audit]) for audit in audits)
    each = _served_questions(target)
    tree = False
    if isinstance(target, Classifier):
        extra = target.flat_fits and target.taxonomy.levels > 1
        whole = (
            len(target.questionnaire.at) + extra + any(r.rule == "runoff" for r in target.routes)
        )
        tree = target.plan("marginal", "all", True).tree_fits and whole * runs * examples <= budget
        each = whole if tree else each + extra
    examples = int(min(examples, budget / (each * runs)))
    if not examples:
        raise SetupError(
            f'auditing one input of "{target.name}" takes about {each * runs} questions; '
            "raise audits.questions"
        )
    return AuditPlan(target, audits, examples, tree, examples * each * runs)


def _served_questions(target: Predictor) -> int:
    if isinstance(target, Gates):
        return sum(gate.size for gate in target.gates) or 1
    return sum(
        max(
            ceil(expected_expense(one.plan(r.rule, r.expand, False), one.backend.limits).questions)
            for r in one.routes
        )
        for one in target.classifiers
    )


async def run_trial(
    runtime: Runtime,
    plan: AuditPlan,
    sampled: SampledInput,
    value: Input,
    segments: Mapping[str, str],
    terms: BackgroundContext,
) -> Trial:
    """Each run is a fresh case, so the baseline is asked afresh too."""

    async def run(permutation: int) -> tuple[Run, str]:
        case = runtime.case(value, segments, terms, permutation)
        return await outlast_overload(lambda: _run(plan, case)), case.model

    baseline, model = await run(0)
    reruns = {audit: [(await run(n))[0] for n in RERUNS[audit]] for audit in plan.audits}
    return Trial(
        sampled.ref, sampled.segments, sampled.weight, model, *trials.compare(baseline, reruns)
    )


async def _run(plan: AuditPlan, case: DecisionContext) -> Run:
    target, found = plan.target, {}
    if isinstance(target, Classifier):
        inquiry, extent = case.about(target), {"flat": target.flat_fits, "tree": plan.tree}
        await inquiry.ask(trials.survey(target.questionnaire, **extent))
        found = trials.distributions(target.questionnaire, inquiry.answers(), **extent)
    judgement = await judge_target(target, case)
    # A rule that gives no whole distribution is audited on its label alone.
    label_alone = {target.taxonomy.leaf(judgement.leaf.path): 1.0}
    runoff = isinstance(target, Classifier) and judgement.rule == "runoff"
    found["served"] = judgement.masses if runoff else found.get(judgement.rule, label_alone)
    return Run(None if case.spans_versions else case.model, found)
