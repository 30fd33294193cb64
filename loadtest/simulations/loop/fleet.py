"""A store, a review queue and serving replicas, in memory."""

import random
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np

from audits.evidence.erased import Erasures, Segment, erased_item
from audits.evidence.items import Draw, LabelledItem, Reading, Reference
from audits.evidence.state import PolicyState, Standing
from audits.evidence.students import StudentState
from audits.evidence.subject import Scoring, Subject
from audits.observations import LEAF, Pick, RuleScores
from audits.summary import band_of
from loadtest.simulations.loop.history import History
from loadtest.simulations.loop.world import (
    ALWAYS,
    DRIFTED,
    LABELS,
    RULES,
    TAXONOMY,
    Text,
    Weights,
    matched_by,
)
from policies.learned import Certificate
from policies.policy import PolicySet, ResolvedPolicy
from policies.pooling import Pool
from policies.students import ReviewThresholds
from service.config.operations import Review
from service.domain.models import ModelHistory
from service.review.first_copies import RECENT_CHECKS
from service.review.intake import Arrival, Intake

_CAPACITY, _EXTRA_CHECKS_A_WEEK = 300, 20
_FIXED_THRESHOLD = 0.8
RANDOM_SHARE = 0.05
MODELS = ("model",)
_SCORING = Scoring(TAXONOMY, RULES)


@dataclass(frozen=True, eq=False)
class Variant:
    """One model under one config."""

    weights: Weights
    # The id of the trained model, and the keys of the inputs that it was trained on.
    model: str = ""
    seen: frozenset[str] = frozenset()
    # With a student, `weights` are its teacher's.
    student: "Student | None" = None


@dataclass(frozen=True, eq=False)
class Student:
    """A certified student. Its arrays have an entry for each kind of input."""

    teacher: Variant
    teacher_version: int
    certificate: Certificate
    thresholds: ReviewThresholds
    answers: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    review_below: np.ndarray


class TeacherAnswer(NamedTuple):
    """A stored decision that the teacher made."""

    id: str
    time: float
    text: Text
    label: str
    probability: float
    config: str
    version: int
    is_draw: bool
    differs: bool | None


@dataclass(eq=False)
class Decision:
    """A stored decision, with its label and each variant's prediction."""

    id: str
    time: float
    text: Text
    label_served: str
    probability: float
    is_accepted: bool
    is_certified: bool
    draw: Draw | None
    served_by: Variant
    readings: dict[Variant, list[Reading]]
    reference: Reference | None = None
    correction: str | None = None
    is_skipped: bool = False
    erased_at: float = 0
    repeats: list["Decision"] = field(default_factory=list)

    @property
    def is_wrong(self) -> bool:
        return not _SCORING.is_right(self.label_served, self.text.gold)

    def as_erased(self, variant: Variant) -> LabelledItem:
        was_right = self.as_item(self.served_by).was_right if self.reference else None
        return erased_item(
            self.id,
            self.time,
            {"customer": self.text.customer},
            self.draw,
            self.probability,
            was_accepted=self.is_accepted,
            was_certified=self.is_certified,
            was_right=was_right,
            served_by=str(id(self.served_by)),
            models=MODELS if variant is self.served_by else None,
            erased_at=self.erased_at,
        )

    def as_item(self, variant: Variant) -> LabelledItem:
        return LabelledItem(
            self.id,
            self.text.key,
            self.time,
            {"customer": self.text.customer},
            self.draw,
            self.reference,
            self.readings.get(variant, []),
            self.is_accepted,
            self.is_certified,
            self.reference is not None
            and _SCORING.is_right(self.label_served, self.reference.label),
            self.probability,
            served_by=str(id(self.served_by)),
            is_seen=self.text.key in variant.seen,
            correction=self.correction,
        )


@dataclass
class Store:
    """All that the replicas and the worker share."""

    # Those that were drawn or labelled, by id, and the keys of all recent inputs.
    decisions: dict[str, Decision] = field(default_factory=dict)
    recent: list[Text] = field(default_factory=list)
    queue: dict[str, Decision] = field(default_factory=dict)
    traffic: dict[Variant, Counter[int]] = field(default_factory=dict)
    states: dict[Variant, PolicyState] = field(default_factory=dict)
    standing: Standing = field(default_factory=Standing)
    models: ModelHistory = field(default_factory=ModelHistory)
    answers: list[TeacherAnswer] = field(default_factory=list)
    # By config: the pair of a student and its teacher that is served.
    students: dict[str, Variant] = field(default_factory=dict)
    student_state: StudentState = field(default_factory=StudentState)
    # The version that the teacher says it has, and whether it has changed without saying so.
    version: int = 0
    has_teacher_changed: bool = False
    # For reports: how many decisions each variant accepted, and how many of them all were wrong.
    accepted: Counter[Variant] = field(default_factory=Counter)
    accepted_wrongly: int = 0
    # The random draws that were erased, and when each segment was erased as a whole.
    erased: list[Decision] = field(default_factory=list)
    erased_segments: dict[Segment, float] = field(default_factory=dict)

    def label(self, decision: Decision, label: str, *, was_asked_for: bool) -> None:
        for copy in (decision, *decision.repeats):
            copy.reference = Reference(label, was_asked_for=was_asked_for and copy is decision)
        self.decisions[decision.id] = decision
        self.queue.pop(decision.id, None)

    def items(self, variant: Variant) -> list[LabelledItem]:
        return [self.decisions[key].as_item(variant) for key in sorted(self.decisions)]

    def erasures(self, variant: Variant) -> Erasures:
        return Erasures([gone.as_erased(variant) for gone in self.erased], self.erased_segments)


class Clock:
    """Simulated time, which also makes ids that sort by it."""

    def __init__(self) -> None:
        self.now = 1e9
        self._serial = count()

    def tick(self, seconds: float = 1) -> float:
        self.now += seconds
        return self.now

    def new_id(self) -> str:
        return f"{next(self._serial):07}"


def subject_of(history: History, variant: Variant, *, is_proposal: bool = False) -> Subject:
    policy = ResolvedPolicy(
        "pooled" if history.pooled else "marginal",
        auto=history.auto_rule,
        parents=history.parents,
        always=ALWAYS if history.always else (),
        until_certified=_FIXED_THRESHOLD if history.until_certified else None,
        min_probability=0 if history.max_error else _FIXED_THRESHOLD,
        max_error=history.max_error,
        max_error_by="customer" if history.per_customer else None,
    )
    return Subject(
        TAXONOMY,
        PolicySet(policy, ()),
        _SCORING,
        dimensions=["customer"],
        rule_costs={0: dict.fromkeys([*RULES, "pooled"] if history.pooled else RULES, 1)},
        margin=0.01,
        trained_model=variant.model,
        is_proposal=is_proposal,
    )


def scores_of(history: History, variant: Variant, text: Text, rules: Sequence[str]) -> RuleScores:
    """Return what these rules, and any student, make of an input."""
    weights, student, kind = variant.weights, variant.student, text.kind
    scores = RuleScores(matched=matched_by(kind) if history.always else [])
    for rule in set(rules) & set(RULES):
        label, probability = weights.answer(rule, text)
        path = [float(weights.parents[rule][kind]), probability]
        scores.picks[rule] = Pick(label, probability, path=path)
    if history.pooled:
        p, q = (weights.spread(rule, kind).tolist() for rule in ("flat", "marginal"))
        scores.pool = Pool(tuple(zip(range(len(LABELS)), p, q, strict=True)))
    if student and student.answers[kind]:
        scores.student = Pick(LABELS[student.labels[kind]], float(student.probabilities[kind]))
    return scores


class Replica:
    """A serving process. A restart makes a new one."""

    def __init__(self, history: History, config: str, rng: random.Random) -> None:
        self.config = config
        self._history, self._rng = history, rng
        settings = Review(
            spot_checks=history.spot_checks, extra_checks=_EXTRA_CHECKS_A_WEEK, capacity=_CAPACITY
        )
        self._intake = Intake(settings, rng, lambda _: True, lambda _: None, has_segments=True)
        self._first_copies: dict[str, Decision] = {}
        self._checks = deque[Decision](maxlen=RECENT_CHECKS)

    def sync(self, store: Store, variant: Variant, replicas: int) -> None:
        self.variant, self.policies = variant, subject_of(self._history, variant).policies
        state = store.states.get(variant) or PolicyState.uncounted(1)
        self.policies = self.policies.with_learned(state.in_force(store.standing))
        self._intake.checks.follow(state.checks, replicas)
        waiting = store.queue.values()
        self._intake.by_lane = Counter(found.draw.lane for found in waiting)
        self._intake.reserve_by_share = Counter(
            found.text.customer for found in waiting if found.draw.is_rationed
        )

    def start_week(self) -> None:
        self._intake.checks.spent = self._intake.checks.unreported = 0

    def is_certified(self, customer: str) -> bool:
        return self.policies.default.thresholds(MODELS, {"customer": customer}).is_certified

    def decide(self, text: Text, store: Store, clock: Clock) -> Decision:
        policy, segments = self.policies.default, {"customer": text.customer}
        threshold, _, is_certified = policy.thresholds(MODELS, segments)
        scores = scores_of(self._history, self.variant, text, [policy.rule])
        if self._history.max_disagreement:
            self._share_with_teacher(scores, text, threshold, store, clock)
        outcome = _SCORING.outcome(scores, policy, segments, MODELS)
        label, probability = outcome.pick.label, outcome.pick.probability
        is_sure = outcome.contenders and probability >= threshold
        is_accepted = bool(is_sure or outcome.pick.level != LEAF)
        first = self._first_copies.get(text.key)
        first = first if first and first.id in store.queue else None
        is_uncertified = threshold == inf
        is_partly_certified = is_uncertified and self.policies.lowest_threshold(MODELS) < inf
        arrival = Arrival(
            not is_accepted,
            segments,
            segments,
            text.customer,
            is_uncertified,
            self.policies.partition if is_partly_certified else "",
            first.id if first else None,
            self.policies.accepts_uncertified(MODELS),
        )
        draw = self._intake.admit(arrival)
        may_join = draw and draw.is_check and self._intake.is_short_of_room_for_checks
        if may_join and (first := self._recent_check_of(text, store)):
            self._intake.make_repeat(draw, first.id)
        served = Reading(MODELS, scores, is_served=True)
        decision = Decision(
            clock.new_id(),
            clock.tick(),
            text,
            label,
            probability,
            is_accepted,
            is_accepted and is_certified,
            draw,
            self.variant,
            {self.variant: [served]},
        )
        store.recent.append(text)
        store.accepted[self.variant] += is_accepted
        store.accepted_wrongly += is_accepted and decision.is_wrong
        store.traffic.setdefault(self.variant, Counter())[band_of(probability, False)] += 1
        if draw:
            store.decisions[decision.id] = decision
            if draw.lane == "repeat":
                first.repeats.append(decision)
            else:
                store.queue[decision.id] = decision
            if draw.lane == "unsure":
                self._first_copies[text.key] = decision
            elif draw.lane == "spot_check":
                self._checks.append(decision)
        return decision

    def _recent_check_of(self, text: Text, store: Store) -> Decision | None:
        waiting = (check for check in self._checks if check.id in store.queue)
        return next((check for check in waiting if check.text.key == text.key), None)

    def _share_with_teacher(
        self, scores: RuleScores, text: Text, threshold: float, store: Store, clock: Clock
    ) -> None:
        """Take out of the scores what would not have been asked, and store a teacher's answer."""
        student, guess, (taught,) = self.variant.student, scores.student, scores.picks.values()
        is_draw = not student or self._rng.random() < RANDOM_SHARE
        if guess and not is_draw and not guess.probability < threshold < inf:
            scores.picks.clear()
            return
        if store.has_teacher_changed and text.kind % 5 == 1:
            taught.label = DRIFTED
        differs = None
        if student and is_draw:
            is_reviewed = taught.probability < student.review_below[text.kind]
            differs = bool(guess and (guess.label != taught.label or is_reviewed))
            scores.student = None
        answer = text, taught.label, taught.probability, self.config, store.version
        store.answers.append(TeacherAnswer(clock.new_id(), clock.now, *answer, is_draw, differs))
