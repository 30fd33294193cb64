"""A certificate over time: tested as labels come, watched for drift, and revoked."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, log
from operator import attrgetter

from policies.learned import Certificate, labels_at_test
from policies.thresholds import (
    ALLOWED_ERRORS,
    RISK,
    Check,
    distinct,
    fewest_to_pass,
    is_out_of_reach,
    threshold_for,
)

# Alpha spending: each test uses this share of the risk that is left, so tests need never end.
_RISK_SPENT = 0.25
# A certificate is revoked once later labels make one of these multiples of `max_error` this many
# times likelier than `max_error` itself.
_WORSE_RATES = (1.5, 3, 6)
_ODDS_TO_REVOKE = 1000
_NO_DRIFT = (0.0,) * len(_WORSE_RATES)


@dataclass(frozen=True, slots=True)
class _Passed:
    """A test that found a threshold."""

    threshold: float
    basis: Sequence[Check]
    # Later decisions are the ones that can show drift.
    time: float
    source: str = "reviewed decisions"


def certify(
    checks: Sequence[Check],
    max_error: float,
    from_file: Sequence[Check] = (),
    unsettled: Sequence[Check] = (),
    risk: float = RISK,
) -> Certificate:
    """The certificate that a uniform sample gives, in the order that it was handed out.

    A file gets one test with all of `RISK`, and its rows carry the time of its adoption. If that
    finds a threshold, `checks` only monitor it. After a revocation, testing starts again on the
    decisions made since. `unsettled` checks follow a gap, so they can revoke but not certify.
    `risk` is what the tests of `checks` share, and has no effect on the file's.
    """
    certificate = _certify(checks, max_error, from_file, unsettled, risk)
    skipped = sum(check.skipped for check in (*checks, *unsettled))
    if not skipped:
        return certificate
    answered, later = ([c for c in part if not c.skipped] for part in (checks, unsettled))
    without = _certify(answered, max_error, from_file, later, risk)
    note = f"{skipped:,} items that reviewers skipped count as wrong"
    note = "1 item that reviewers skipped counts as wrong" if skipped == 1 else note
    if certificate.threshold is None and without.threshold is not None:
        reason = (
            f"{note}, and only they stand in the way of a certificate; label them at /review, "
            "under a name that has not skipped them"
        )
        return replace(certificate, reason=reason)
    return replace(certificate, reason=f"{certificate.reason}; {note}")


def certify_file(checks: Sequence[Check], max_error: float) -> Certificate:
    """One test, which says how many more rows might do where these don't."""
    if passed := _test_file(checks, max_error):
        return _granted(passed, None)
    rows, repeats = len(distinct(checks)), _repeats(checks)
    if is_out_of_reach(checks, max_error):
        return Certificate(None, rows, None, 0.0, _out_of_reach(max_error) + repeats)
    missing = max(2 * int(fewest_to_pass(ALLOWED_ERRORS, max_error)) - rows, rows)
    return Certificate(None, rows, missing, 0.0, f"about {missing:,} more rows are needed{repeats}")


def absorb(certificate: Certificate, check: Check, max_error: float) -> Certificate | None:
    """The certificate after one more check. None where it might change, which takes `certify`."""
    if certificate.threshold is not None:
        if check.probability < certificate.threshold:
            return certificate
        right = check.is_right_at(certificate.threshold)
        drift = _drift_after(certificate.drift, right, max_error)
        # Half way, since checks come in another order here than `certify` puts them in.
        suspect = not right and max(drift) >= log(_ODDS_TO_REVOKE) / 2
        return None if suspect else replace(certificate, drift=drift)
    if (missing := certificate.labels_missing or 0) <= 1:
        return None
    reason = certificate.reason.replace(_needs(missing), _needs(missing - 1))
    return replace(
        certificate, labels=certificate.labels + 1, labels_missing=missing - 1, reason=reason
    )


def _certify(
    checks: Sequence[Check],
    max_error: float,
    from_file: Sequence[Check],
    unsettled: Sequence[Check],
    risk: float,
) -> Certificate:
    by_time = sorted([*checks, *unsettled], key=attrgetter("time"))
    passed = _test_file(from_file, max_error) or _test_as_labels_come(checks, max_error, risk)
    revoked = False
    while passed:
        last_checked, drift = _watch(passed, by_time, max_error)
        if max(drift) < log(_ODDS_TO_REVOKE):
            return replace(_granted(passed, last_checked), drift=drift)
        checks, revoked = [check for check in checks if check.time > last_checked], True
        passed = _test_as_labels_come(checks, max_error, risk)
    return _withheld(checks, max_error, from_file, revoked=revoked)


def _test_file(rows: Sequence[Check], max_error: float) -> list[_Passed]:
    threshold = threshold_for(rows, max_error)
    return [] if threshold is None else [_Passed(threshold, rows, rows[0].time, "rows of a file")]


def _test_as_labels_come(checks: Sequence[Check], max_error: float, risk: float) -> list[_Passed]:
    """Each test that found a lower threshold than those before it."""
    passed: list[_Passed] = []
    for number, basis in enumerate(_samples_tested(checks, max_error)):
        spent = risk * _RISK_SPENT * (1 - _RISK_SPENT) ** number
        # In a small sample, a threshold that allows three errors would accept nearly all of it.
        found = threshold_for(basis, max_error, spent, min(number, ALLOWED_ERRORS))
        if found is not None and found < (passed[-1].threshold if passed else inf):
            passed.append(_Passed(found, basis, max(check.time for check in basis)))
    return passed


def _samples_tested(checks: Sequence[Check], max_error: float) -> Iterator[Sequence[Check]]:
    """The checks so far, each time that their distinct inputs reach the size of a test."""
    texts: set[Hashable] = set()
    number = 0
    for count, check in enumerate(checks, 1):
        texts.add(check.text)
        if len(texts) == labels_at_test(number, max_error):
            yield checks[:count]
            number += 1


def _watch(
    passed: list[_Passed], by_time: Sequence[Check], max_error: float
) -> tuple[float, tuple[float, ...]]:
    """When the last checked decision was made, and the evidence of drift. It stops at a revocation.

    This is a CUSUM test, so a long run without errors can't hide a sudden change. It goes by the
    time of the decision, so late labels on old decisions can't either.
    """
    drift, last_checked = _NO_DRIFT, passed[-1].time
    for check in by_time:
        threshold = min((one.threshold for one in passed if check.time > one.time), default=inf)
        if check.probability >= threshold:
            drift = _drift_after(drift, check.is_right_at(threshold), max_error)
            if max(drift) >= log(_ODDS_TO_REVOKE):
                return check.time, drift
            last_checked = max(last_checked, check.time)
    return last_checked, drift


def _drift_after(drift: tuple[float, ...], right: bool, max_error: float) -> tuple[float, ...]:
    rates = [min(multiple * max_error, (1 + max_error) / 2) for multiple in _WORSE_RATES]
    ratios = [(1 - rate) / (1 - max_error) if right else rate / max_error for rate in rates]
    pairs = zip(drift or _NO_DRIFT, ratios, strict=True)
    return tuple(max(odds + log(ratio), 0) for odds, ratio in pairs)


def _granted(passed: list[_Passed], last_checked: float | None) -> Certificate:
    latest = passed[-1]
    basis = distinct(latest.basis)
    threshold = latest.threshold
    accepted = [check.is_right_at(threshold) for check in basis if check.probability >= threshold]
    reason = (
        f"certified on {len(basis):,} {latest.source}: {len(accepted):,} reach the threshold, "
        f"{accepted.count(False):,} of them wrong{_repeats(latest.basis)}"
    )
    coverage = len(accepted) / len(basis)
    return Certificate(latest.threshold, len(basis), 0, coverage, reason, last_checked)


def _withheld(
    checks: Sequence[Check], max_error: float, from_file: Sequence[Check], *, revoked: bool
) -> Certificate:
    labels, tested = len(distinct(checks)), list(_samples_tested(checks, max_error))
    missing = labels_at_test(len(tested), max_error) - labels
    causes = []
    if revoked:
        causes.append(
            "later spot checks contradicted the last certificate, so only newer decisions count"
        )
    elif from_file:
        causes.append(f"the adopted file's {len(from_file):,} rows certified nothing")
    if tested and is_out_of_reach(tested[-1], max_error):
        causes.append(_out_of_reach(max_error))
    elif tested:
        causes.append(f"the test at {len(distinct(tested[-1])):,} labels certified nothing")
    causes.append(_needs(missing) + _repeats(checks))
    return Certificate(None, labels, missing, 0.0, "; ".join(causes))


def _needs(missing: int) -> str:
    return f"the next test needs {missing:,} more labels"


def _repeats(checks: Sequence[Check]) -> str:
    repeats = len(checks) - len(distinct(checks))
    return f"; {repeats:,} repeats of an input added nothing" if repeats else ""


def _out_of_reach(max_error: float) -> str:
    return f"an error of {max_error * 100:g}% looks out of reach, even for the surest decisions"
