"""A probability threshold above which the error is at most `max_error`, with 95% confidence.

Thresholds are tested from strict to loose with an exact binomial test, and the first failure ends
it: the fixed-sequence test of Angelopoulos et al., "Learn then Test".
"""

from collections.abc import Sequence
from math import log

import numpy as np
from scipy.special import bdtr, bdtrin

from policies.standing import Certificate, looks

RISK = 0.05

# The strictest candidate must cover enough items to forgive this many errors.
_FIRST_ALLOWANCE = 3
# Later labels revoke a certificate once they make one of these multiples of the error rate this
# many times likelier than the rate itself.
_WORSE_RATES = np.array([1.5, 3.0])
_ODDS_TO_REVOKE = 1000

# A decision's probability, and whether its label was right.
Check = tuple[float, bool]


def threshold_for(checks: Sequence[Check], max_error: float, risk: float = RISK) -> float | None:
    """One look at a uniform sample. None where nothing can be accepted."""
    scores, covered, errors = _cuts(checks)
    threshold = None
    for cut in _candidates(covered, max_error, risk):
        if bdtr(errors[cut], covered[cut], max_error) > risk:
            break
        threshold = float(scores[cut])
    return threshold


def certify(
    checks: Sequence[Check],
    max_error: float,
    from_file: Sequence[Check] = (),
    unsettled: Sequence[Check] = (),
) -> Certificate:
    """Where a stream of spot checks, in the order that they were drawn, has got to.

    A file gets one look with the whole risk. If that certifies a threshold, the stream only
    watches over it. A revocation starts the looks afresh, on the labels that follow it.
    `unsettled` checks come after a gap in the stream, so they can revoke but not certify.
    """
    threshold = threshold_for(from_file, max_error)
    basis, seeded = from_file, threshold is not None
    sizes = looks(max_error)
    watch, start, revocations = _Watch(max_error), 0, 0
    for seen, (score, right) in enumerate([*checks, *unsettled], 1):
        if threshold is not None and score >= threshold and watch.is_contradicted_by(right):
            threshold, basis, seeded = None, (), False
            watch, start, revocations = _Watch(max_error), seen, revocations + 1
        elif seen - start in sizes and seen <= len(checks) and not seeded:
            found = threshold_for(checks[start:seen], max_error, RISK / len(sizes))
            if threshold is None or (found is not None and found < threshold):
                threshold, basis = found, checks[start:seen]
    if threshold is not None:
        accepted = [right for score, right in basis if score >= threshold]
        reason = (
            f"certified on {len(basis):,} {'rows of a file' if seeded else 'reviewed decisions'}: "
            f"{len(accepted):,} reach the threshold, {accepted.count(False):,} of them wrong"
        )
        return Certificate(threshold, len(basis), 0, len(accepted) / len(basis), reason)
    labels = max(len(checks) - start, 0)
    missing = next((size - labels for size in sizes if size > labels), None)
    reason = f"the next test needs {missing:,} more labels" if missing else ""
    if basis and _is_out_of_reach(basis, max_error):
        reason = "; ".join(filter(None, [_out_of_reach(max_error), reason]))
    if revocations:
        reason = f"later spot checks contradicted the last certificate; {reason}"
    return Certificate(None, labels, missing, 0.0, reason or _out_of_reach(max_error))


def certify_file(checks: Sequence[Check], max_error: float) -> Certificate:
    """One look, which says how many more rows might do where these don't."""
    certificate = certify((), max_error, checks)
    if certificate.threshold is not None:
        return certificate
    if _is_out_of_reach(checks, max_error):
        return Certificate(None, len(checks), None, 0.0, _out_of_reach(max_error))
    fewest = int(_sample_forgiving(_FIRST_ALLOWANCE, max_error, RISK))
    missing = max(2 * fewest - len(checks), len(checks))
    return Certificate(None, len(checks), missing, 0.0, f"about {missing:,} more rows are needed")


class _Watch:
    """A CUSUM test, which a long clean run can't make deaf to a sudden change."""

    def __init__(self, max_error: float) -> None:
        worse = np.minimum(_WORSE_RATES * max_error, (1 + max_error) / 2)
        self._on_error = np.log(worse / max_error)
        self._on_right = np.log((1 - worse) / (1 - max_error))
        self._evidence = np.zeros(len(worse))

    def is_contradicted_by(self, right: bool) -> bool:
        self._evidence = np.maximum(
            self._evidence + (self._on_right if right else self._on_error), 0
        )
        return bool(self._evidence.max() >= log(_ODDS_TO_REVOKE))


def _cuts(checks: Sequence[Check]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score above 0, highest first, with the items and errors at or above it."""
    scores, right = np.array([c for c in checks if c[0] > 0], dtype=float).reshape(-1, 2).T
    distinct, place, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    return -distinct, counts.cumsum(), np.bincount(place, 1 - right).cumsum().astype(int)


def _candidates(covered: np.ndarray, max_error: float, risk: float) -> list[int]:
    """The cuts to test, chosen without the labels: each is the first that forgives one more error.

    A cut in between adds items and no allowance, so it could only end the sequence early.
    """
    if not len(covered):
        return []
    allowances = np.arange(_FIRST_ALLOWANCE, covered[-1] * max_error + 1)
    cuts = np.searchsorted(covered, _sample_forgiving(allowances, max_error, risk))
    usable = set(cuts[cuts < len(covered)].tolist())
    return sorted(usable | {len(covered) - 1}) if usable else []


def _sample_forgiving(errors: np.ndarray | int, max_error: float, risk: float) -> np.ndarray:
    """The fewest items that pass the test with this many errors among them."""
    return np.asarray(np.ceil(bdtrin(errors, risk, max_error)))


def _is_out_of_reach(checks: Sequence[Check], max_error: float) -> bool:
    """Whether even the strictest candidate has too many errors, before any allowance for chance."""
    _, covered, errors = _cuts(checks)
    strictest = _candidates(covered, max_error, RISK)[:1]
    return any(errors[cut] >= max_error * covered[cut] for cut in strictest)


def _out_of_reach(max_error: float) -> str:
    return f"an error of {max_error * 100:g}% looks out of reach, even for the surest decisions"
