"""Living through one history, and checking what is concluded against the truth."""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from audits.evidence.conclude import Conclusions
from audits.evidence.risk import PERIOD_SECONDS
from loadtest.simulations.loop import truth
from loadtest.simulations.loop.fleet import MODELS, RANDOM_SHARE, Clock, Decision, Replica, Store
from loadtest.simulations.loop.history import WEEKS, Event, History
from loadtest.simulations.loop.reports import Verdicts, verdicts_on
from loadtest.simulations.loop.students import Tutor
from loadtest.simulations.loop.worker import Worker
from loadtest.simulations.loop.world import CUSTOMERS, DRIFTED, MISLABELLED, Text, World
from policies.checks import RISK
from policies.learned import labels_at_test
from service.errors import Conflict
from service.review.queue import OLDEST_SHARE

_WEEK, _DECISIONS_A_WEEK = 7 * 86400, 300
_CALLER_LABELS = 300
_MUCH_WORSE = 0.05
_FLOOD_SHARE = 0.4
# After a fault begins, the worker counts the labels each time that there are this many more.
_CHECKS_AT_ONCE = 10
# A fault that has outlasted this many spot checks is not going to be found.
_CHECKS_TO_GIVE_UP = 600


class BrokenInvariant(AssertionError):
    """Something that must never happen did. The message has the seed and the events."""


@dataclass
class Result:
    """What happened in one history. A figure that did not apply to it is None."""

    history: History
    has_invalid_certificate: bool = False
    was_certified: bool = False
    # The highest true error of any model that was served.
    worst_error: float = 0
    served_worse_model_unasked: bool = False
    # For each look at the accuracy: whether its interval held the truth.
    intervals_held: list[bool] = field(default_factory=list)
    checks_to_revoke: int | None = None
    had_student: bool = False
    has_invalid_student: bool = False
    draws_to_catch_teacher: int | None = None
    # The report on the whole history, and then the same after every mistake has been erased.
    verdicts: list[Verdicts] = field(default_factory=list)


def run(history: History) -> Result:
    return _Run(history).to_end()


class _Run:
    def __init__(self, history: History) -> None:
        self.history, self.result = history, Result(history)
        self.rng, self.clock, self.store = random.Random(history.seed), Clock(), Store()
        self.world = World(np.random.default_rng(history.seed), history.repeated_share)
        self.worker = Worker(history, self.world, self.clock, self.rng)
        self.replicas = [Replica(history, self.worker.config, self.rng) for _ in range(2)]
        self.tutor = Tutor(history, self.clock)
        self.week = 0

    def to_end(self) -> Result:
        self._sync()
        for self.week in range(WEEKS):
            self.clock.tick(_WEEK)
            self.worker.failure_rate = 0
            for replica in self.replicas:
                replica.start_week()
            for event in [event for week, event in self.history.events if week == self.week]:
                self._happen(event)
            self._serve(_DECISIONS_A_WEEK)
            self._review(self.history.reviews_a_week)
            conclusions = self._work()
            if self.week in (WEEKS // 2, WEEKS - 1):
                self._check_interval(conclusions)
        if self.history.ending == "the teacher changes silently":
            self.result.draws_to_catch_teacher = self._draws_to_catch_teacher()
        elif self.history.ending and self.history.max_error:
            self.worker.failure_rate = 0
            self.result.checks_to_revoke = self._checks_to_revoke(self.history.ending)
        self._report_and_erase_mistakes()
        return self.result

    def _happen(self, event: Event) -> None:
        match event:
            case "edit" | "edit with a replica left behind" | "new model version":
                if event == "new model version":
                    self.worker.new_model_version()
                    self.store.version += 1
                self.worker.config = f"config {self.clock.new_id()}"
                self._update_served()
                left_behind = self.replicas[1:] if event.endswith("behind") else []
                for replica in set(self.replicas) - set(left_behind):
                    replica.config = self.worker.config
            case "erasure":
                self._erase(
                    self.rng.sample(sorted(self.store.decisions), len(self.store.decisions) // 20)
                )
            case "a customer is erased":
                customer, decisions = self.rng.choice(CUSTOMERS), self.store.decisions
                self.store.erased_segments["customer", customer] = self.clock.tick()
                self._erase([key for key in decisions if decisions[key].text.customer == customer])
            case "promotion" if self.store.models.proposed:
                self.store.models.promote("promoted on request")
            case "rollback":
                with suppress(Conflict):
                    self.store.models.roll_back(self.worker.config)
            case "restart":
                self.replicas[0] = Replica(self.history, self.worker.config, self.rng)
            case "store emptied":
                self.store = Store(version=self.store.version)
            case "failing upstream":
                self.worker.failure_rate = 0.5
            case "a caller mislabels":
                for decision in self._serve(_CALLER_LABELS):
                    self.store.label(decision, MISLABELLED, was_asked_for=False)
            case "disputed labels are changed":
                for decision in self.store.decisions.values():
                    if decision.reference and decision.label_served != decision.reference.label:
                        decision.correction = decision.label_served
            case "a caller reports mistakes":
                for decision in self._serve(2 * _CALLER_LABELS):
                    if decision.label_served != decision.text.gold:
                        self.store.label(decision, decision.text.gold, was_asked_for=False)
        self.worker.refit(self.store)
        self._sync()

    def _erase(self, ids: list[str]) -> None:
        erased = [self.store.decisions.pop(decision_id) for decision_id in ids]
        self.store.erased += [found for found in erased if found.draw and found.draw.is_random]
        for decision in erased:
            decision.erased_at = self.clock.now
            if self.store.queue.pop(decision.id, None):
                for repeat in decision.repeats:
                    if repeat.id in self.store.decisions:
                        repeat.draw = replace(repeat.draw, repeat_of=None)
                        self.store.queue[repeat.id] = repeat
        self.worker.erase(self.store, {decision.text.key for decision in erased})
        self.worker.refit(self.store)

    def _erase_mistakes(self) -> None:
        self._erase([key for key, decision in self.store.decisions.items() if decision.is_wrong])

    def _report_and_erase_mistakes(self) -> None:
        before = verdicts_on(self.store, self.clock.now)
        self._erase_mistakes()
        after = verdicts_on(self.store, self.clock.now)
        self.result.verdicts = [before, after]
        for earlier, later in zip(before.results, after.results, strict=True):
            self._require(earlier.met or not later.met, "erasing the mistakes met a target")

    def _serve(self, size: int) -> list[Decision]:
        """The replicas hear of each other's counts every so often, as they do once a second."""
        decisions = []
        for number, text in enumerate(self.world.traffic(size)):
            if number % 25 == 0:
                self._sync()
            decisions.append(self.rng.choice(self.replicas).decide(text, self.store, self.clock))
        return decisions

    def _review(self, most: int) -> None:
        """Spot checks go first, newest first, and then the other items, oldest first."""
        if self.history.erases_mistakes == "before review":
            self._erase_mistakes()
        waiting = sorted(self.store.queue.values(), key=lambda decision: decision.id)
        waiting = [decision for decision in waiting if not decision.is_skipped]
        checks = [decision for decision in reversed(waiting) if decision.draw.lane == "spot_check"]
        others = [decision for decision in waiting if decision.draw.lane != "spot_check"]
        chosen = self._chosen(others, most - len(checks)) if self.history.teaching else []
        others = [decision for decision in others if decision not in chosen]
        for decision in [*checks, *chosen, *others][:most]:
            if decision in chosen:
                decision.draw = replace(decision.draw, is_chosen=True)
            else:
                decision.draw = replace(decision.draw, turn=decision.draw.turn or self.clock.tick())
            is_hard = decision.label_served != decision.text.gold and not self.world.drifted_share
            decision.is_skipped = is_hard and self.rng.random() < self.history.skipping
            if not decision.is_skipped:
                self.store.label(decision, decision.text.gold, was_asked_for=True)
        if self.history.erases_mistakes == "after review":
            self._erase_mistakes()

    def _chosen(self, waiting: list[Decision], room: int) -> list[Decision]:
        """Return the hardest unsure items, unless a certificate waits for the random draws."""
        if self.history.max_error and not all(map(self.replicas[0].is_certified, CUSTOMERS)):
            return []
        unsure = [decision for decision in waiting if not decision.draw.is_random]
        unsure.sort(key=lambda decision: decision.label_served == decision.text.gold)
        return unsure[: max(int(room * (1 - OLDEST_SHARE)), 0)]

    def _work(self) -> Conclusions:
        conclusions, before = (
            self._update_served(),
            self.worker.variant(self.store, self.worker.config),
        )
        if trained := self.worker.train(self.store, conclusions):
            candidate, verdict = trained
            asked = {item.key for item in conclusions.items if item.reference and item.has_had_turn}
            rows = verdict.comparison.rows if verdict.comparison else 0
            self._require(
                rows <= len(asked - candidate.seen), "labels that nobody asked for judged a model"
            )
            if self.worker.variant(self.store, self.worker.config) is candidate:
                error = partial(
                    truth.overall_error, self.world, policy=conclusions.policies.default
                )
                loss = error(candidate) - error(before)
                self.result.served_worse_model_unasked |= loss >= _MUCH_WORSE
                conclusions = self._update_served()
        if self.history.max_disagreement:
            conclusions = self._teach(conclusions)
        self._sync()
        self._check_certificates()
        return conclusions

    def _teach(self, served: Conclusions) -> Conclusions:
        store, config, rule = self.store, self.worker.config, served.policies.default.rule
        before = self.worker.variant(store, config)
        self.tutor.watch(store, config)
        if self.worker.variant(store, config) is before:
            try_out = partial(self.worker.update_policy, store, is_proposal=True)
            self.tutor.train(store, config, self.worker.teacher(store, config), served, try_out)
        since, risks = self.clock.now - PERIOD_SECONDS, store.student_state.standing.risks.values()
        spent = sum(risk for moment, risk in risks if moment > since)
        self._require(spent <= RISK, "students took more than their risk in one period")
        if (pair := self.worker.variant(store, config)) is before:
            return served
        if student := pair.student:
            taught = student.teacher.weights
            differs = student.labels != taught.labels[rule]
            differs |= taught.probabilities[rule] < student.review_below
            share = self.world.shares() @ (student.answers & differs) * (1 - RANDOM_SHARE)
            self.result.had_student = True
            self.result.has_invalid_student |= share > self.history.max_disagreement
        return self._update_served()

    def _draws_to_catch_teacher(self) -> int | None:
        """Return how many random draws it takes to stop every replica's student."""
        if not (watched := [replica for replica in self.replicas if replica.variant.student]):
            return None
        self.store.has_teacher_changed, start = True, len(self.store.answers)
        draws: list[bool] = []
        while any(replica.variant.student for replica in watched):
            if len(draws) >= _CHECKS_TO_GIVE_UP:
                # A student that answers little differs little, whatever the teacher says. The
                # change still counts as missed.
                is_tripled = fmean(draws) >= 3 * self.history.max_disagreement
                self._require(not is_tripled, "a tripled disagreement was never noticed")
                break
            self._serve(50)
            self.tutor.watch(self.store, self.worker.config)
            self._sync()
            answers = self.store.answers[start:]
            draws = [answer.differs for answer in answers if answer.differs is not None]
        return len(draws)

    def _update_served(self) -> Conclusions:
        self.worker.refit(self.store)
        variant = self.worker.variant(self.store, self.worker.config)
        conclusions = self.worker.update_policy(self.store, variant)
        self._check_conclusions(conclusions)
        return conclusions

    def _sync(self) -> None:
        for replica in self.replicas:
            replica.sync(
                self.store, self.worker.variant(self.store, replica.config), len(self.replicas)
            )

    def _check_conclusions(self, found: Conclusions) -> None:
        for certificate in found.state.certificates.values():
            if certificate.threshold is not None:
                self._require(found.plan.finished, "a certificate was granted during a replay")
                enough = certificate.labels >= labels_at_test(0, self.history.max_error)
                self._require(enough, "a certificate rests on too few labels")
        if not self.worker.failure_rate:
            self._require(not found.plan.replays, "a label was never replayed")
            self._require(
                "failed" not in found.state.replay.left_out, "a passing fault cost a label"
            )
        since = self.clock.now - PERIOD_SECONDS
        spent = sum(risk for moment, risk in found.standing.risks.values() if moment > since)
        self._require(spent <= RISK, "trained models took more than their risk in one period")

    def _check_certificates(self) -> None:
        for replica in self.replicas:
            is_provisional = replica.policies.accepts_uncertified(MODELS)
            was_revoked = bool(self.store.standing.contradicted_at)
            self._require(
                not (is_provisional and was_revoked), "until_certified outlived a revocation"
            )
            overall = truth.overall_error(self.world, replica.variant, replica.policies.default)
            self.result.worst_error = max(self.result.worst_error, overall)
            if self.history.max_error and (errors := self._errors_accepted(replica)):
                self.result.was_certified = True
                self.result.has_invalid_certificate |= max(errors) > self.history.max_error

    def _check_interval(self, found: Conclusions) -> None:
        if accuracy := found.state.quality.accuracy:
            variant = self.worker.variant(self.store, self.worker.config)
            true_accuracy = truth.accuracy(self.world, variant, found.policies.default)
            self.result.intervals_held.append(accuracy.low <= true_accuracy <= accuracy.high)

    def _errors_accepted(self, replica: Replica) -> list[float]:
        """Return the true error under each certificate that a replica has in force."""
        return [
            truth.accepted_error(self.world, replica.variant, replica.policies.default, customer)
            for customer in (CUSTOMERS if self.history.per_customer else [""])
            if replica.is_certified(customer)
        ]

    def _checks_to_revoke(self, ending: Event) -> int | None:
        """Return how many spot checks of accepted decisions it takes to stop every replica."""
        promise = self.history.max_error

        def is_breaking(replica: Replica, times: float) -> bool:
            return max(self._errors_accepted(replica), default=0) >= times * promise

        errors = [error for replica in self.replicas for error in self._errors_accepted(replica)]
        if not errors or self.history.per_customer:
            return None
        if ending == "drift":
            self.world.drifted_share = (3 * promise - min(errors)) / (1 - min(errors)) + 1e-9
        elif flood := self._seen_text_that_is_accepted():
            self.world.flood, self.world.drifted_share = flood, _FLOOD_SHARE
        breaking, checks = [replica for replica in self.replicas if is_breaking(replica, 3)], 0
        if not breaking:
            return None
        while breaking := [replica for replica in breaking if is_breaking(replica, 1)]:
            self._require(checks < _CHECKS_TO_GIVE_UP, "a false certificate was never revoked")
            wanted = checks + _CHECKS_AT_ONCE
            # Erasing a mistake can refit the model, which accepts nothing until it is certified.
            while checks < wanted and any(replica.is_certified("") for replica in breaking):
                decisions = self._serve(25)
                self._review(sum(bool(d.draw and d.draw.lane == "spot_check") for d in decisions))
                checks += sum(
                    d.is_accepted and d.as_item(self.replicas[0].variant).is_spot_check
                    for d in decisions
                )
            self._update_served()
            self._sync()
        return checks

    def _seen_text_that_is_accepted(self) -> Text | None:
        replica = self.replicas[0]
        policy = replica.policies.default
        threshold = policy.threshold(MODELS, {})
        probabilities = truth.served_by(replica.variant, policy, threshold).probabilities
        for text in reversed(self.store.recent):
            if text.key in replica.variant.seen and probabilities[text.kind] >= threshold:
                return text._replace(gold=DRIFTED)
        return None

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise BrokenInvariant(f"in week {self.week}, {otherwise}: {self.history}")
