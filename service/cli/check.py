"""`branchwise check`."""

from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from audits.trials import BOTH
from service.backends.connection import read_key
from service.config.schema import Config
from service.engine.chain import Chain
from service.engine.classifier import Classifier, ResolvedPolicy
from service.engine.costs import expected_expense
from service.engine.gates import Gates
from service.engine.runtime import Predictor, backends_in_use, load_predictors
from service.errors import SetupError
from service.offline.auditing import plan_audit
from service.web.access import Authorizer

_BRANCHES_SHOWN = 8


def describe(config: Config) -> None:
    predictors = load_predictors(config)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for predictor in predictors.values():
        console.print(predictor.name, style="bold")
        lines = (
            _classifier(predictor) if isinstance(predictor, Classifier) else _pipeline(predictor)
        )
        for line in (*lines, _audits(config, predictor)):
            console.print(f"  {line}")
        console.print(_costs(predictor) if isinstance(predictor, Classifier) else "")
    console.print(
        "Costs are per decision, with coherence, for a model that is sure of its answers.\n"
        "Tokens are a high estimate at Jev's billing, without the input.\n"
    )
    for warning in _warnings(config, list(predictors.values())):
        console.print(f"warning: {warning}")
    console.print("The config is valid.")


def _classifier(classifier: Classifier) -> Iterator[str]:
    taxonomy, policy = classifier.taxonomy, classifier.default_policy
    yield (
        f"{len(taxonomy.leaves):,} leaves among {len(taxonomy.nodes):,} nodes, "
        f"{max(len(leaf.path) for leaf in taxonomy.leaves)} deep, "
        f"{max(len(branching.children) for branching in taxonomy.branching_nodes)} at the widest"
    )
    shown = [f"{b.name} ({b.stop - b.start})" for b in taxonomy.branches[:_BRANCHES_SHOWN]]
    yield f"top level: {', '.join(shown)}{', …' if taxonomy.branches[_BRANCHES_SHOWN:] else ''}"
    kind = classifier.backend.kind
    yield f'backend "{classifier.backend_name}" ({kind}), wording {classifier.wording}'
    for one in classifier.policies:
        yield f"{classifier.describe(one)}: {_summary(one)}"
    if not classifier.flat_fits:
        yield "the flat question doesn't fit, so coherence is measured among finalists"
    if policy.expand == "all" and not classifier.plan(policy.rule, "all", True).tree_fits:
        yield "the tree is over the question budget, so it is searched as needed"


def _summary(policy: ResolvedPolicy) -> str:
    rule = f"auto, from {policy.rule}" if policy.auto else policy.rule
    review = f", review below {policy.min_probability:g}" if policy.min_probability else ""
    if policy.max_error:
        review = f", review below the threshold certified for {policy.max_error * 100:g}% error"
    return f"rule {rule}, expand {policy.expand}, coherence on {policy.coherence:.0%}{review}"


def _pipeline(pipeline: Gates | Chain) -> Iterator[str]:
    if isinstance(pipeline, Chain):
        yield f"the first that accepts, of: {', '.join(step.name for step in pipeline.classifiers)}"
    else:
        yield from (f"passes only if {condition}" for condition in pipeline.conditions)


def _audits(config: Config, predictor: Predictor) -> str:
    settings = config.audits
    plan = plan_audit(predictor, BOTH, settings.examples, settings.questions)
    daily = f"{round(86400 / settings.every, 2):,g} a day" if settings.every else "on request only"
    return (
        f"audits, {daily}: {plan.examples} inputs and about {plan.questions:,} questions each, "
        f"within a budget of {settings.questions:,}"
    ) + (f"; {settings.completions} decisions are completed as often" if settings.every else "")


def _costs(classifier: Classifier) -> Table:
    policy, table = classifier.default_policy, Table("rule", box=box.SIMPLE)
    for heading in ("questions", "calls", "tokens"):
        table.add_column(heading, justify="right")
    for rule in classifier.rules:
        plan = classifier.plan(rule, policy.expand, policy.coherence > 0)
        cost = expected_expense(plan, classifier.backend.limits)
        table.add_row(rule, f"{cost.questions:.1f}", f"{cost.calls:.1f}", f"{cost.tokens:,.0f}")
    return table


def _warnings(config: Config, predictors: list[Predictor]) -> Iterator[str]:
    for chain in (predictor for predictor in predictors if isinstance(predictor, Chain)):
        for first, second in chain.repeats():
            yield (
                f'in "{chain.name}", "{second}" asks the same model as "{first}", so it will '
                "mostly fail on the same inputs; another model family or a person adds more"
            )
    for name in backends_in_use(config):
        backend = config.backends[name]
        if backend.kind == "local" and Path(backend.model).is_absolute():
            from service.backends.local.encoder import model_files

            model_files(backend.model)
        # A config is often checked where its secrets are not, so their absence is no error.
        try:
            read_key(name, backend)
        except SetupError as error:
            yield f"`serve` won't start here: {error}"
    try:
        Authorizer(config.access)
    except SetupError as error:
        yield f"`serve` won't start here: {error}"
