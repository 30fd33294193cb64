"""Running the order and repeat audits on one input, within a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from audits import trials
from audits.flips import Audit
from audits.trials import RERUNS, Run, Trial
from policies.models import name_models
from service.domain.decisions import Input
from service.domain.findings import SampledInput
from service.engine.predictor import Predictor
from service.engine.runtime import Runtime
from service.errors import SetupError
from service.offline.background import BackgroundContext, retry_on_overload


@dataclass(frozen=True, slots=True)
class AuditPlan:
    """How many inputs an audit can afford, and how much it asks about each."""

    predictor: Predictor
    audits: Sequence[Audit]
    examples: int
    # Whether every branch is asked, so that q is audited too.
    tree: bool
    questions: int


def plan_audit(
    predictor: Predictor, audits: Sequence[Audit], examples: int, budget: float
) -> AuditPlan:
    """On a short budget, drop the marginal distribution first, and then shrink the sample."""
    runs = 1 + sum(len(RERUNS[audit]) for audit in audits)
    whole = predictor.audit_questions(whole_tree=True)
    tree = whole is not None and whole * runs * examples <= budget
    each = predictor.audit_questions(whole_tree=tree) or 1
    examples = int(min(examples, budget / (each * runs)))
    if not examples:
        raise SetupError(
            f'auditing one input of "{predictor.name}" takes about {each * runs} questions; '
            "raise audits.questions"
        )
    return AuditPlan(predictor, audits, examples, tree, examples * each * runs)


async def run_trial(
    runtime: Runtime,
    plan: AuditPlan,
    sampled: SampledInput,
    value: Input,
    segments: Mapping[str, str],
    call_context: BackgroundContext,
) -> Trial:
    """Each run has a context of its own, so the baseline is asked afresh too."""

    async def run(permutation: int) -> tuple[Run, tuple[str, ...]]:
        context = runtime.context(value, segments, call_context, permutation=permutation)
        found = await retry_on_overload(
            lambda: plan.predictor.distributions(context, whole_tree=plan.tree)
        )
        return Run(None if context.spans_versions else context.models, found), context.models

    baseline, models = await run(0)
    reruns = {audit: [(await run(n))[0] for n in RERUNS[audit]] for audit in plan.audits}
    tallies, discarded = trials.compare(baseline, reruns)
    return Trial(
        sampled.ref,
        sampled.segments,
        sampled.weight,
        name_models(models),
        tallies,
        discarded,
        models=models,
    )
