"""A certificate over time: tested as labels come, watched for drift, and revoked."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from operator import attrgetter

from policies.acceptance import Thresholds
from policies.checks import RISK, Check, distinct
from policies.drift import Watch
from policies.learned import Certificate, labels_at_test
from policies.thresholds import ALLOWED_ERRORS, fewest_to_pass, is_out_of_reach, thresholds_for

# Alpha spending: each test uses this share of the risk that is left, so tests need never end.
_RISK_SPENT = 0.25
# A stretch of the sample is too thin to test on if this many of its checks were erased, each closer
# to the last than mistakes may be on average.
_ERASED_IN_THIN_STRETCH = 10
_FILE = "rows of a file"
# The singular and plural wording for each reason why a true label is unknown.
_UNKNOWN = {
    "skipped": (
        "1 item that was skipped or left unanswered counts as wrong",
        "{:,} items that were skipped or left unanswered count as wrong",
    ),
    "orphaned": (
        "1 label counts as wrong until it has been reviewed again",
        "{:,} labels count as wrong until they have been reviewed again",
    ),
    "erased": (
        "1 erased decision counts as wrong, since the model can't be checked on it",
        "{:,} erased decisions count as wrong, since the model can't be checked on them",
    ),
}


@dataclass(frozen=True, slots=True)
class _Passed:
    """A test that found thresholds."""

    thresholds: Thresholds
    basis: Sequence[Check]
    # Only decisions made after this time can show drift.
    time: float
    source: str = "reviewed decisions"


def certify(
    checks: Sequence[Check],
    max_error: float,
    from_file: Sequence[Check] = (),
    unsettled: Sequence[Check] = (),
    risk: float = RISK,
) -> Certificate:
    """Return the certificate that a uniform sample of checks supports.

    `checks` are in the order in which they were handed out to reviewers. `unsettled` checks come
    after an item that is still unanswered, so they can revoke a certificate but not grant it. After
    a revocation, testing starts again on the decisions made since. So it does after a stretch that
    erasures have thinned, if there is no certificate with that stretch.

    `from_file` are the rows of an adopted file, and carry the time of its adoption. They get a
    single test with all of `RISK`. If that test finds a threshold, `checks` only monitor the
    threshold. `risk` is shared among the tests of `checks`, and has no effect on the file's test.
    """
    certificate = _certify(checks, max_error, from_file, unsettled, risk)
    unknown = Counter(check.unknown for check in (*checks, *unsettled) if check.unknown)
    if not unknown:
        return certificate
    # Only labels that are known can contradict a certificate.
    settled, later = ([_as_right(check) for check in part] for part in (checks, unsettled))
    at_best = _certify(settled, max_error, from_file, later, risk)
    if certificate.threshold is None and (thin_until := _thin_until(checks, max_error)):
        since = max(thin_until, at_best.revoked_at or 0)
        checks, from_file, unsettled = (
            [check for check in part if check.time > since]
            for part in (checks, from_file, unsettled)
        )
        newer = certify(checks, max_error, from_file, unsettled, risk)
        reason = f"erasures took too many of the draws, so only newer ones count; {newer.reason}"
        return replace(newer, reason=reason, revoked_at=newer.revoked_at or at_best.revoked_at)
    notes = " and ".join(
        _UNKNOWN[cause][count > 1].format(count) for cause, count in unknown.items()
    )
    if certificate.threshold is None and at_best.threshold is not None:
        where = "at /review" + ", under a name that has not skipped them" * ("skipped" in unknown)
        remedy = f"label them {where}"
        if unknown["erased"]:
            remedy = "have waiting decisions reviewed before they are erased"
            notes = f"{certificate.reason}; {notes}"
        reason = f"{notes}; if the model was right, that gives a certificate, so {remedy}"
    else:
        reason = f"{certificate.reason}; {notes}"
    to_review = unknown.total() - unknown["erased"]
    return replace(certificate, reason=reason, to_review=to_review, revoked_at=at_best.revoked_at)


def certify_file(checks: Sequence[Check], max_error: float) -> Certificate:
    """Test a file's rows once, and return the certificate.

    If the rows certify nothing, the certificate says how many more rows might be enough.
    """
    if passed := _test_file(checks, max_error):
        return _granted(passed, None)
    rows, repeats = len(distinct(checks)), _repeats(checks)
    if is_out_of_reach(checks, max_error):
        return Certificate(None, rows, None, 0.0, _out_of_reach(max_error) + repeats)
    missing = max(2 * int(fewest_to_pass(ALLOWED_ERRORS, max_error)) - rows, rows)
    return Certificate(None, rows, missing, 0.0, f"about {missing:,} more rows are needed{repeats}")


def _as_right(check: Check) -> Check:
    """Return the check, counted as right if its true label is unknown."""
    parents = tuple((probability, True) for probability, _ in check.parents)
    return check._replace(right=True, earlier=(), parents=parents) if check.unknown else check


def _thin_until(checks: Sequence[Check], max_error: float) -> float:
    """Return when the last stretch ended in which erased checks alone break the promise, or 0."""
    end, erased, others_since = 0.0, 0, 0
    for check in sorted(checks, key=attrgetter("time")):
        if check.unknown != "erased":
            others_since += 1
            continue
        erased, others_since = erased + 1 if others_since * max_error < 1 else 1, 0
        if erased >= _ERASED_IN_THIN_STRETCH:
            end = check.time
    return end


def _certify(
    checks: Sequence[Check],
    max_error: float,
    from_file: Sequence[Check],
    unsettled: Sequence[Check],
    risk: float,
) -> Certificate:
    by_time = sorted([*checks, *unsettled], key=attrgetter("time"))
    passed = _test_file(from_file, max_error) or _test_as_labels_come(checks, max_error, risk)
    revoked_at = None
    while passed:
        last_checked, drift = _watch(passed, by_time, max_error)
        if drift is not None:
            granted = replace(_granted(passed, last_checked), drift=drift, revoked_at=revoked_at)
            if passed[-1].source == _FILE:
                return granted
            return replace(granted, labels_missing=_labels_missing(checks, max_error))
        checks, revoked_at = [check for check in checks if check.time > last_checked], last_checked
        passed = _test_as_labels_come(checks, max_error, risk)
    withheld = _withheld(checks, max_error, from_file, revoked=revoked_at is not None)
    return replace(withheld, revoked_at=revoked_at)


def _test_file(rows: Sequence[Check], max_error: float) -> list[_Passed]:
    thresholds = thresholds_for(rows, max_error)
    return [_Passed(thresholds, rows, rows[0].time, _FILE)] if thresholds else []


def _test_as_labels_come(checks: Sequence[Check], max_error: float, risk: float) -> list[_Passed]:
    """Return each test that found a lower threshold than the earlier ones, for leaves first."""
    passed: list[_Passed] = []
    for number, basis in enumerate(_samples_tested(checks, max_error)):
        spent = risk * _RISK_SPENT * (1 - _RISK_SPENT) ** number
        # In a small sample, a threshold that allows three errors would accept nearly all of it.
        thresholds = thresholds_for(basis, max_error, spent, min(number, ALLOWED_ERRORS))
        if thresholds and (not passed or thresholds < passed[-1].thresholds):
            passed.append(_Passed(thresholds, basis, max(check.time for check in basis)))
    return passed


def _labels_missing(checks: Sequence[Check], max_error: float) -> int:
    """Return how many more distinct inputs the next test waits for."""
    tests_made = sum(1 for _ in _samples_tested(checks, max_error))
    return labels_at_test(tests_made, max_error) - len(distinct(checks))


def _samples_tested(checks: Sequence[Check], max_error: float) -> Iterator[Sequence[Check]]:
    """Yield the checks so far, each time that their distinct inputs reach the size of a test."""
    texts: set[Hashable] = set()
    number = 0
    for count, check in enumerate(checks, 1):
        if not check.is_seen:
            texts.add(check.text)
        if len(texts) == labels_at_test(number, max_error):
            yield checks[:count]
            number += 1


def _watch(
    passed: list[_Passed], by_time: Sequence[Check], max_error: float
) -> tuple[float, tuple[float, ...] | None]:
    """Return when the last checked decision was made, and the evidence of drift.

    The evidence is None if that decision revoked the certificate. Checks are ordered by the time of
    their decision, so that late labels on old decisions can't hide a change.
    """
    # Leaves are watched alone as well, so that right parents can't hide wrong leaves.
    watch, of_leaves, last_checked = Watch(max_error), Watch(max_error), passed[-1].time
    for check in by_time:
        in_force = [test.thresholds for test in passed if check.time > test.time]
        if in_force and (is_right := check.served_under(in_force[-1])) is not None:
            is_leaf = check.probability >= in_force[-1].leaf
            if watch.add(is_right) or (is_leaf and of_leaves.add(is_right)):
                return check.time, None
            last_checked = max(last_checked, check.time)
    return last_checked, tuple(map(max, watch.log_odds, of_leaves.log_odds))


def _granted(passed: list[_Passed], last_checked: float | None) -> Certificate:
    latest = passed[-1]
    basis = distinct(latest.basis)
    leaf, parent, _ = latest.thresholds
    served = [check.served_under(latest.thresholds) for check in basis]
    accepted = [is_right for is_right in served if is_right is not None]
    parents = len(accepted) - sum(check.probability >= leaf for check in basis)
    reason = (
        f"certified on {len(basis):,} {latest.source}: {len(accepted):,} reach the threshold"
        f"{f' ({parents:,} with a parent)' if parents else ''}, "
        f"{accepted.count(False):,} of them wrong{_repeats(latest.basis)}"
    )
    coverage = len(accepted) / len(basis)
    certificate = Certificate(leaf, len(basis), 0, coverage, reason, last_checked)
    if parent == inf:
        return certificate
    return replace(certificate, parent_threshold=parent, loss="wrong_node")


def _withheld(
    checks: Sequence[Check], max_error: float, from_file: Sequence[Check], *, revoked: bool
) -> Certificate:
    """Return a certificate with no threshold, whose reason says why and what is still needed."""
    labels, tested = len(distinct(checks)), list(_samples_tested(checks, max_error))
    missing = _labels_missing(checks, max_error)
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
    causes.append(f"the next test needs {missing:,} more labels{_repeats(checks)}")
    return Certificate(None, labels, missing, 0.0, "; ".join(causes))


def _repeats(checks: Sequence[Check]) -> str:
    """Return a clause that says how many checks repeat an input, or "" if none does."""
    repeats = sum(not check.is_seen for check in checks) - len(distinct(checks))
    return f"; {repeats:,} repeats of an input added nothing" if repeats else ""


def _out_of_reach(max_error: float) -> str:
    return f"an error of {max_error * 100:g}% looks out of reach, even for the surest decisions"
