"""The report on a whole history, beside what was truly served."""

from typing import NamedTuple

from audits.evidence.erased import with_erased
from audits.evidence.period import ServedPeriod
from audits.period_figures import TargetResult
from loadtest.simulations.loop.fleet import Store
from policies.policy import PolicySet, ResolvedPolicy

# Each report is judged against all of these targets, so that some are met and some are missed.
_TARGETS = (0.02, 0.05, 0.1)


class Verdicts(NamedTuple):
    """The true error among the accepted decisions, and a report's verdict on each target."""

    true_error: float
    results: list[TargetResult]


def verdicts_on(store: Store, now: float) -> Verdicts:
    stored = [decision.as_item(decision.served_by) for decision in store.decisions.values()]
    erased = [decision.as_erased(decision.served_by) for decision in store.erased]
    items = with_erased(stored, erased, now)
    names = {variant: str(number) for number, variant in enumerate(store.accepted)}
    editions = {
        decision.id: names.get(decision.served_by, "")
        for decision in (*store.decisions.values(), *store.erased)
    }
    accepted = {names[variant]: count for variant, count in store.accepted.items()}

    def against(target: float) -> TargetResult:
        policies = PolicySet(ResolvedPolicy(max_error=target), ())
        return ServedPeriod(items, policies, editions, accepted).worst_target()

    true_error = store.accepted_wrongly / max(store.accepted.total(), 1)
    return Verdicts(true_error, [*map(against, _TARGETS)])
