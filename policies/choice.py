"""`rule: auto`: serve the default until paired labels show a better rule.

For each pair of rules we bet, label by label, that one beats the other. A fair bet's wealth
reaches 1 / p with chance at most p however often it is looked at (Ville's inequality), so the
evidence can be checked after every label. Wealth is never reset, so going back on a switch takes
evidence that outweighs all that led to it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import logsumexp

from policies.rules import Rule
from policies.standing import Choice

_RISK = 0.05
_STAKES = np.array([0.05, 0.15, 0.3, 0.5, 0.7])
# Costs within this ratio of each other count as equal.
_SAME_COST = 1.1


def choose(
    default: Rule,
    outcomes: Sequence[Mapping[Rule, bool]],
    costs: Mapping[Rule, float],
    margin: float,
) -> Choice:
    """`outcomes` says whether each rule was right on each item, in the order of labelling.

    A dearer rule must be better by `margin`; a cheaper one may be worse by as much.
    """
    right = {rule: np.array([outcome[rule] for outcome in outcomes], float) for rule in costs}
    rule, since = default, 0
    reason = f"no rule has proved better than {default} on {len(outcomes):,} labels"
    while True:
        proofs = {
            rival: _proved_at(
                right[rival] - right[rule] - _handicap(costs[rival], costs[rule], margin),
                since,
                odds=(len(costs) - 1) / _RISK,
            )
            for rival in costs
            if rival != rule
        }
        since = min(proofs.values(), default=len(outcomes))
        if since == len(outcomes):
            break
        since += 1
        proved = [rival for rival, at in proofs.items() if at < since]
        former, rule = rule, max(proved, key=lambda r: (right[r][:since].sum(), -costs[r]))
        lead = (right[rule] - right[former]).mean() * 100
        cheaper = _handicap(costs[rule], costs[former], 1) < 0
        merit = (
            f"cheaper than {former}, and within the margin" if cheaper else f"better than {former}"
        )
        reason = (
            f"{rule} proved {merit} after {since:,} labels; "
            f"on all {len(outcomes):,} it is {lead:+.1f} points from it"
        )
    accuracy = {name: float(hits.mean()) for name, hits in right.items() if len(hits)}
    return Choice(rule, reason, len(outcomes), accuracy)


def _handicap(rival: float, holder: float, margin: float) -> float:
    if rival > holder * _SAME_COST:
        return margin
    return -margin if holder > rival * _SAME_COST else 0


def _proved_at(leads: np.ndarray, since: int, odds: float) -> int:
    """The first position from `since` at which the wealth reaches `odds`, or else the length."""
    wealth = logsumexp(np.log1p(np.outer(leads, _STAKES)).cumsum(axis=0), axis=1)
    reached = np.flatnonzero(wealth[since:] >= np.log(odds * len(_STAKES)))
    return since + int(reached[0]) if len(reached) else len(leads)
