"""`branchwise check`."""

from rich import box
from rich.console import Console
from rich.table import Table

from service.config.schema import Config
from service.engine.classifier import Classifier, Route
from service.engine.costs import expected_cost


def describe(config: Config) -> None:
    classifiers = [Classifier(name, config) for name in config.classifiers]
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for classifier in classifiers:
        _describe_classifier(console, classifier)
    console.print(
        "Costs are per decision, with coherence, for a model that is sure of its answers.\n"
        "Tokens are a high estimate at Jev's billing, without the input.\n\n"
        "The config is valid."
    )


def _describe_classifier(console: Console, classifier: Classifier) -> None:
    taxonomy, route = classifier.taxonomy, classifier.default_route
    console.print(classifier.name, style="bold")
    console.print(
        f"  {len(taxonomy.leaves):,} leaves among {len(taxonomy.nodes):,} nodes, "
        f"{max(len(leaf.path) for leaf in taxonomy.leaves)} deep, "
        f"{max(len(fork.children) for fork in taxonomy.forks)} at the widest\n"
        f'  backend "{classifier.backend_name}" ({classifier.backend.kind}), '
        f"wording {classifier.wording}\n"
        f"  by default: {_summary(route)}"
    )
    for override, overridden in classifier.overrides:
        when = " and ".join(f"{name} is {' or '.join(v)}" for name, v in override.when.items())
        console.print(f"  when {when}: {_summary(overridden)}")
    if not classifier.flat_fits:
        console.print("  the flat question doesn't fit, so coherence is measured among finalists")
    if route.expand == "all" and not classifier.plan(route.rule, "all", True).tree_fits:
        console.print("  the tree is over the question budget, so it is searched as needed")

    table = Table("rule", box=box.SIMPLE)
    for heading in ("questions", "calls", "tokens"):
        table.add_column(heading, justify="right")
    for rule in classifier.rules:
        plan = classifier.plan(rule, route.expand, route.coherence > 0)
        cost = expected_cost(plan, classifier.backend.limits)
        table.add_row(rule, f"{cost.questions:.1f}", f"{cost.calls:.1f}", f"{cost.tokens:,.0f}")
    console.print(table)


def _summary(route: Route) -> str:
    review = f", review below {route.min_probability:g}" if route.min_probability else ""
    return f"rule {route.rule}, expand {route.expand}, coherence on {route.coherence:.0%}{review}"
