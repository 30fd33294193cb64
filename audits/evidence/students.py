"""What is concluded about a student: when to train one, whether it may serve, and for how long.

The promise is that, with 95% confidence, the student answers differently from its teacher on at
most `max_disagreement` of all requests. Each student takes one test, on random draws that it was
not trained on, and one student after another shares the risk as trained models do. Later draws
only watch it. A certificate therefore outlasts the draws that gave it, which retention deletes.
"""

from collections.abc import Iterable
from math import ceil

from msgspec import Struct, field

from audits.evidence.risk import PERIOD_SECONDS, risk_for
from audits.evidence.state import Standing
from policies.drift import Watch
from policies.learned import Certificate

# A test takes between these many draws, each divided by `max_disagreement`.
_LEAST_DRAWS, _MOST_DRAWS = 10, 50
# At most this share of the teacher's answers is held out to test a student.
_HELD_OUT = 0.6
# Another student is trained once the teacher's answers have grown by this share.
_GROWTH = 0.25
_ATTEMPTS_KEPT = 3
# Draws are watched against this share of the promise. A certified student stays well under it, a
# changed teacher shows sooner, and a false alarm costs only some calls.
_WATCHED_SHARE = 0.75


class Attempt(Struct):
    """The last try at a student, for one config and one version of the teacher."""

    # The next try waits for `wanted` more answers from the teacher, after the id `cursor`.
    cursor: str
    wanted: int
    # How many people's labels there were.
    labels: int
    # What came of it, in words.
    outcome: str


class StudentState(Struct):
    """What all of one classifier's students share."""

    # Their shares of the risk, and when random draws last contradicted one of them.
    standing: Standing = field(default_factory=Standing)
    # The id of the last draw that was watched, and the evidence of drift so far.
    watched: str = ""
    drift: tuple[float, ...] = ()
    # By config and version of the teacher, the latest last.
    attempts: dict[str, Attempt] = {}

    def note_attempt(self, basis: str, attempt: Attempt) -> None:
        self.attempts.pop(basis, None)
        self.attempts = dict([*self.attempts.items(), (basis, attempt)][-_ATTEMPTS_KEPT:])

    def spend_risk(self, student: str, now: float) -> float:
        """Return the risk that this student's test may take, and record it."""
        risk = risk_for(student, self.standing, now)
        recent = {
            name: spent
            for name, spent in self.standing.risks.items()
            if spent[0] > now - PERIOD_SECONDS
        }
        self.standing = Standing({student: (now, risk)} | recent, self.standing.contradicted_at)
        return risk

    def watch(
        self, draws: Iterable[tuple[float, bool]], max_disagreement: float, coverage: float = 1
    ) -> bool:
        """Take in each draw's time and whether the student differed. Return whether to revoke.

        `coverage` is the share that the student answers. A change in the teacher shows only there,
        so a student that answers little is watched more closely.

        After a revocation the earlier answers are of no use, since the teacher or the traffic has
        changed. `standing.contradicted_at` says from when answers count again.
        """
        watch = Watch(min(_WATCHED_SHARE, coverage) * max_disagreement)
        watch.log_odds = self.drift or watch.log_odds
        for time, differs in draws:
            if watch.add(not differs):
                self.standing, self.drift, self.attempts = (
                    Standing(self.standing.risks, time),
                    (),
                    {},
                )
                return True
        self.drift = watch.log_odds
        return False


def most_draws(max_disagreement: float) -> int:
    return ceil(_MOST_DRAWS / max_disagreement)


def answers_missing(answers: int, draws: int, max_disagreement: float) -> int:
    """Return how many more answers a test needs. The `draws` are among the `answers`."""
    least = ceil(_LEAST_DRAWS / max_disagreement)
    return max(least - draws, ceil(least / _HELD_OUT) - answers, 0)


def draws_to_test(answers: int, draws: int, max_disagreement: float) -> int:
    """Return how many of the newest draws are held out. All the other answers train."""
    return min(draws, int(answers * _HELD_OUT), most_draws(max_disagreement))


def answers_until_next(answers: int) -> int:
    return ceil(answers * _GROWTH)


def should_replace(served: Certificate | None, new: Certificate, *, has_new_labels: bool) -> bool:
    """Return whether a new student takes over. `served` is None if none may go on serving."""
    if new.threshold is None:
        return False
    return served is None or has_new_labels or new.coverage >= served.coverage
