"""The promises that the simulation measures, over many histories."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean, median
from typing import NamedTuple

from scipy.stats import binom

from loadtest.simulations.loop.history import History
from loadtest.simulations.loop.run import Result, run

HISTORIES_A_RUN = 5
_REVOKED_WITHIN, _CAUGHT_WITHIN = 150, 100


class Figure(NamedTuple):
    """The share of some histories in which something happened, and its bound."""

    what: str
    outcomes: Sequence[bool]
    at_least: float = 0
    at_most: float = 1

    @property
    def holds(self) -> bool:
        return self.at_least <= fmean(self.outcomes) <= self.at_most

    @property
    def is_refuted(self) -> bool:
        """Whether a sample, which may be small, misses its bound by more than chance explains."""
        hits, size = sum(self.outcomes), len(self.outcomes)
        tails = binom.cdf(hits, size, self.at_least), binom.sf(hits - 1, size, self.at_most)
        return min(tails) < 0.05

    def __str__(self) -> str:
        bound = f"at least {self.at_least:.0%}" if self.at_least else f"at most {self.at_most:.0%}"
        return f"{self.what}: {fmean(self.outcomes):.1%} of {len(self.outcomes):,} ({bound})"


def figures(results: Sequence[Result]) -> list[Figure]:
    """The traffic is steady until a history's ending, which only the revocation is measured on."""
    correct = [result for result in results if result.history.has_correct_labels]
    promised = [result for result in correct if result.history.max_error]
    well_within = [
        result for result in promised if result.worst_error <= result.history.max_error / 2
    ]
    judged = [
        (verdicts.true_error, target)
        for result in correct
        for verdicts in result.verdicts
        for target in verdicts.results
    ]
    return [
        Figure(
            "grants an invalid certificate",
            [r.has_invalid_certificate for r in promised],
            at_most=0.05,
        ),
        Figure(
            "  the same, among those with pooled, parents, always or until_certified",
            [r.has_invalid_certificate for r in promised if r.history.has_more_settings],
            at_most=0.05,
        ),
        Figure(
            "  the same, among those that erase every mistake",
            [r.has_invalid_certificate for r in promised if r.history.erases_mistakes],
            at_most=0.05,
        ),
        Figure(
            "certifies a model that errs half as often as promised",
            [r.was_certified for r in well_within],
            0.9,
        ),
        Figure(
            f"revokes a tripled error within {_REVOKED_WITHIN} spot checks, on every replica",
            [r.checks_to_revoke <= _REVOKED_WITHIN for r in results if r.checks_to_revoke],
            0.95,
        ),
        Figure(
            "serves a model that is 5 points worse, unasked",
            [r.served_worse_model_unasked for r in results if r.history.learn == "auto"],
            at_most=0.01,
        ),
        Figure(
            "accuracy's interval holds the truth",
            [held for r in correct for held in r.intervals_held],
            0.93,
        ),
        Figure(
            "a report's interval holds the error that was served",
            [
                error.low <= verdicts.true_error <= error.high
                for result in correct
                for verdicts in result.verdicts[:1]
                if (error := verdicts.results[0].error)
            ],
            0.93,
        ),
        Figure(
            "a report calls a target met that was missed by half as much again",
            [bool(target.met) for error, target in judged if error >= 1.5 * target.max_error],
            at_most=0.05,
        ),
        Figure(
            "grants a student an invalid certificate",
            [r.has_invalid_student for r in results if r.had_student],
            at_most=0.05,
        ),
        Figure(
            f"catches a teacher that changes a fifth of its answers within {_CAUGHT_WITHIN} draws",
            [
                r.draws_to_catch_teacher <= _CAUGHT_WITHIN
                for r in results
                if r.draws_to_catch_teacher
            ],
            0.95,
        ),
    ]


def report(runs: int) -> None:
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(run, map(History.of, range(runs * HISTORIES_A_RUN)), chunksize=10))
    print(f"The whole loop, over {len(results):,} histories:")
    for figure in (found := figures(results)):
        print(f"  {figure}")
    for promise in sorted({r.history.max_error for r in results if r.checks_to_revoke}):
        drifted = [
            r for r in results if r.history.max_error == promise and r.history.ending == "drift"
        ]
        checks = [r.checks_to_revoke for r in drifted if r.checks_to_revoke]
        in_time = fmean(count <= _REVOKED_WITHIN for count in checks)
        print(
            f"  exactly tripled, at {promise:.0%}: {in_time:.1%} of {len(checks)} in time; "
            f"median {median(checks):.0f}"
        )
    if not all(figure.holds for figure in found):
        raise SystemExit("A promise does not hold.")
