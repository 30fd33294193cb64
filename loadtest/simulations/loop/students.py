"""The student's job and its watch, with the store and the models in memory."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from audits.evidence import students
from audits.evidence.conclude import Conclusions
from audits.evidence.holdout import held_out
from audits.evidence.student_certificate import certify_student
from audits.evidence.students import Attempt
from loadtest.simulations.loop.fleet import MODELS, RANDOM_SHARE, Clock, Store, Student, Variant
from loadtest.simulations.loop.history import History
from loadtest.simulations.loop.world import CUSTOMERS, LABELS, MISTAKEN, TRUE
from policies.checks import Check
from policies.students import PASSED_ON, ReviewThresholds


class Tutor:
    """It trains, tests and watches the students of one history."""

    def __init__(self, history: History, clock: Clock) -> None:
        self._history, self._clock = history, clock
        self._rng = np.random.default_rng([history.seed, 1])

    def watch(self, store: Store, config: str) -> None:
        state = store.student_state
        new = [answer for answer in store.answers if answer.id > state.watched]
        draws = [(answer.time, answer.differs) for answer in new if answer.differs is not None]
        state.watched = new[-1].id if new else state.watched
        pair = store.students.get(config)
        coverage = pair.student.certificate.coverage if pair else 1
        if state.watch(draws, self._history.max_disagreement, coverage):
            store.students.clear()

    def train(
        self,
        store: Store,
        config: str,
        teacher: Variant,
        served: Conclusions,
        try_out: Callable[[Variant], Conclusions],
    ) -> None:
        """Make an attempt if one is due. `try_out` replays people's labels on a new pair."""
        state, most = store.student_state, self._history.max_disagreement
        last = state.attempts.get(config)
        if last and sum(answer.id > last.cursor for answer in store.answers) < last.wanted:
            return
        answers = [
            answer
            for answer in store.answers
            if answer.time > state.standing.contradicted_at and answer.version == store.version
        ]
        draws = [answer for answer in answers if answer.is_draw and answer.config == config]
        missing = students.answers_missing(len(answers), len(draws), most)
        wanted = missing or students.answers_until_next(len(answers))
        state.note_attempt(config, Attempt(self._clock.new_id(), wanted, 0, ""))
        present = store.students.get(config)
        thresholds = (
            present.student.thresholds
            if present
            else ReviewThresholds.copied_from(served.policies, MODELS)
        )
        if missing or not thresholds:
            return
        test = draws[-students.draws_to_test(len(answers), len(draws), most) :]
        spared = held_out(served.items, served.policies) | {
            item.key
            for item in served.items
            if item.reference or (item.draw and item.draw.reason != "unsure")
        }
        held = {answer.id for answer in test}
        seen = frozenset(answer.text.key for answer in answers if answer.id not in held) - spared
        name = f"student {self._clock.new_id()}"
        labels, probabilities = self._learn(teacher, served.policies.default.rule, len(seen))
        review_below = np.where(
            np.arange(len(labels)) % 3 == 0,
            *(
                thresholds.of(served.policies.default, {"customer": customer})
                for customer in CUSTOMERS[::-1]
            ),
        )
        scores = np.where(probabilities < review_below, PASSED_ON, logit(probabilities).clip(min=0))
        checks = [
            Check(
                float(scores[answer.text.kind]),
                LABELS[labels[answer.text.kind]] == answer.label
                and answer.probability >= review_below[answer.text.kind],
                answer.text.key,
                is_seen=answer.text.key in seen,
            )
            for answer in test
        ]
        certificate = certify_student(
            checks, most, state.spend_risk(name, self._clock.now), RANDOM_SHARE
        )
        if not students.should_replace(
            present.student.certificate if present else None, certificate, has_new_labels=False
        ):
            return
        arrays = scores >= certificate.threshold, labels, probabilities, review_below
        student = Student(teacher, store.version, certificate, thresholds, *arrays)
        pair = Variant(teacher.weights, name, seen, student)
        if not served.state.lost_to(try_out(pair).state):
            store.students[config] = pair

    def _learn(self, teacher: Variant, rule: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a student's label and probability for each kind of input. More rows help it."""
        taught = teacher.weights.labels[rule]
        sureness = logit(teacher.weights.probabilities[rule].clip(0.01, 0.99))
        sureness = sureness + self._rng.normal(size=len(taught)) * 300 / (200 + rows)
        differs = self._rng.random(len(taught)) > expit(sureness + rows / (300 + rows))
        other = np.where(taught == LABELS.index(TRUE), LABELS.index(MISTAKEN), LABELS.index(TRUE))
        return np.where(differs, other, taught), expit(sureness)
