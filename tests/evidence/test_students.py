"""A student's certificate, its watch, and its share of the risk."""

import numpy as np
import pytest

from audits.evidence import students
from audits.evidence.student_certificate import certify_student
from audits.evidence.students import StudentState
from policies.checks import RISK, Check
from policies.students import PASSED_ON, score, would_accept


def draws(rng, size):
    """Return checks whose chance of differing falls evenly from 20% to 0 as the score rises."""
    scores = rng.random(size)
    agrees = rng.random(size) > 0.2 * (1 - scores)
    return [Check(*pair, text) for text, pair in enumerate(zip(scores, agrees, strict=True))]


def test_a_certificate_is_rarely_false_and_usually_useful():
    rng = np.random.default_rng(0)
    thresholds = [certify_student(draws(rng, 1000), 0.02, RISK).threshold for _ in range(400)]
    true_shares = 0.1 * (1 - np.array(thresholds)) ** 2
    assert (true_shares > 0.02).mean() <= RISK
    assert np.median(true_shares) > 0.012


def test_one_frequent_text_cannot_certify_a_student():
    certificate = certify_student([Check(5, True, "hello")] * 1000, 0.02, RISK)
    assert certificate.threshold is None
    assert "only 1 of its 1,000" in certificate.reason


def test_one_frequent_text_that_differs_is_not_answered_though_it_was_trained_on():
    others = [Check(9, True, text) for text in range(900)]
    frequent = [Check(5, False, "hello", is_seen=True)] * 100
    assert 5 < certify_student(others + frequent, 0.02, RISK).threshold <= 9


def test_a_student_that_could_only_guess_gets_no_certificate():
    rng = np.random.default_rng(0)
    checks = [Check(rng.random(), rng.random() < 0.1, text) for text in range(1000)]
    assert certify_student(checks, 0.02, RISK).threshold is None


def test_what_is_passed_on_is_neither_answered_nor_a_disagreement():
    checks = [Check(PASSED_ON if text % 2 else 3, text % 2 == 0, text) for text in range(1000)]
    certificate = certify_student(checks, 0.02, RISK)
    assert (certificate.threshold, certificate.coverage) == (0, 0.5)


def test_students_share_one_risk_in_a_period_and_get_it_back_after():
    state = StudentState()
    risks = [state.spend_risk(f"student {number}", now=number) for number in range(200)]
    assert sum(risks) < RISK
    assert state.spend_risk("much later", now=40 * 86400) == risks[0]


def test_a_changed_teacher_is_caught_though_the_student_answers_little():
    # A fifth of the answers has changed, and the student gives a fifth of them.
    assert StudentState().watch([(moment, moment % 25 == 0) for moment in range(1, 300)], 0.02)


def test_a_student_that_answers_little_is_watched_more_closely():
    draws = [(moment, moment % 16 == 0) for moment in range(1, 100)]
    assert StudentState().watch(draws, 0.05, coverage=0.3)
    assert not StudentState().watch(draws, 0.05, coverage=0.9)


def test_a_revocation_voids_the_attempts_and_says_from_when_answers_count():
    state = StudentState(attempts={"config": students.Attempt("", 1, 0, "")})
    assert not state.watch([(moment, moment % 100 == 0) for moment in range(1, 2000)], 0.02)
    assert state.watch([(moment, moment % 4 == 0) for moment in range(2000, 2100)], 0.02)
    assert 2000 < state.standing.contradicted_at < 2100
    assert state.attempts == {}


@pytest.mark.parametrize(
    ("is_doubted", "review_below", "is_answered"),
    [(False, 0, True), (True, 0, False), (False, 0.95, False)],
)
def test_a_student_passes_on_what_it_doubts_or_would_send_to_review(
    is_doubted, review_below, is_answered
):
    found = score({"a": 0.9, "b": 0.1}, is_doubted=is_doubted, review_below=review_below)
    assert found == (pytest.approx(np.log(9)) if is_answered else PASSED_ON)


def test_the_teacher_accepts_only_what_nothing_else_would_send_to_review():
    assert would_accept(None, 0.9, 0.8)
    assert not would_accept("low_probability", 0.7, 0.8)
    assert not would_accept("out_of_scope", 0.9, 0.8)
    assert not would_accept("refused", None, 0)
