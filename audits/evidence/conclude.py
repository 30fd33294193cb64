"""The one step from labelled items to everything that Branchwise concludes from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from audits import slices
from audits.evidence.certificates import last_contradiction, learn_policies
from audits.evidence.checks import plan_checks
from audits.evidence.erased import Erasures
from audits.evidence.estimates import Estimates, estimate
from audits.evidence.items import Draw, LabelledItem
from audits.evidence.replay import ReplayPlan, plan_replay
from audits.evidence.risk import risk_for
from audits.evidence.roles import Origin, Role, origin_of, roles_of
from audits.evidence.state import PolicyState, Standing
from audits.evidence.subject import Subject
from audits.evidence.turns import new_turns, with_turns
from audits.evidence.verdict import Mark, ModelVerdict, judge, mark
from audits.summary import Summary
from policies.learned import LearnedPolicy, labels_at_test
from policies.models import name_models
from policies.policy import PolicySet

_MODELS_REMEMBERED = 8
# A model with this many times the labels of the served one is expected to be the better.
_MANY_MORE = 1.2


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that is known about one variant."""

    # The items are ordered oldest first.
    items: Sequence[LabelledItem]
    # The model versions that are answering.
    models: tuple[str, ...]
    # The variant's recent decisions, counted by band of probability.
    traffic: Mapping[int, int] = field(default_factory=dict)
    standing: Standing = field(default_factory=Standing)
    erasures: Erasures = field(default_factory=Erasures)


@dataclass(frozen=True)
class Conclusions:
    """What the labels imply: the policy to serve, the state to store, and inputs to replay."""

    subject: Subject
    # The evidence's items, updated with the draws in `turns`.
    items: Sequence[LabelledItem]
    # By id: the draws whose turn has just come.
    turns: dict[str, Draw]
    state: PolicyState
    standing: Standing
    estimates: Estimates
    plan: ReplayPlan

    @cached_property
    def policies(self) -> PolicySet:
        return self.subject.policies.with_learned(self.state.learned_policies)

    @cached_property
    def marks(self) -> dict[str, Mark]:
        return mark(self.items, self.subject, self.policies, self.state.models)

    def verdict_against(
        self, served: "Conclusions", trained_on: tuple[int, int] = (0, 0)
    ) -> ModelVerdict:
        """Judge this variant's trained model against the model that is served.

        `trained_on` is how many labels the served model learned from, and how many this one did.
        """
        volunteered = any(
            origin_of(item, self.policies) is Origin.VOLUNTEERED
            for item in self.items
            if item.is_seen and item.reference and not item.is_example
        )
        has_learned_more = trained_on[1] > trained_on[0] * _MANY_MORE
        # A new model's certificate may accept far less, so only a proven gain is worth that.
        least_lead = None if served.state.is_certified else int(volunteered or not has_learned_more)
        return judge(served.marks, self.marks, least_lead, learned_from_volunteers=volunteered)


def conclude(
    evidence: Evidence, subject: Subject, previous: PolicyState | None, now: float
) -> Conclusions:
    """Work out a variant's rule, certificates and accuracy, and what it must yet be asked."""
    turns = new_turns(evidence.items, now)
    items, models = with_turns(evidence.items, turns), evidence.models
    name, replays = name_models(models), dict(previous.replays if previous else {})
    # A replay begins before any answer has named the model.
    replay = replays.pop(name, None) or replays.pop("", None)

    def plan_for(learned: Sequence[LearnedPolicy]) -> ReplayPlan:
        return plan_replay(
            items, subject, subject.policies.with_learned(learned), models, replay, now
        )

    plan = plan_for(
        previous.learned_policies if previous else [LearnedPolicy() for _ in subject.policies]
    )
    is_replaying = not plan.finished
    replaying = {
        other for other, other_replay in replays.items() if not other_replay.progress.finished
    }
    risk = risk_for(subject.trained_model, evidence.standing, now)
    waiting = replaying | {name} if is_replaying else replaying
    learned = learn_policies(items, subject, models, risk, waiting, evidence.erasures)
    if any(policy.auto for policy in subject.policies):
        # What must be asked depends on the rule that has just been chosen.
        plan = plan_for(learned)
        plan.state.progress.finished = not is_replaying

    erased = evidence.erasures.missing_from(items, subject.policies, models)
    estimates = estimate(
        items, subject, subject.policies.with_learned(learned), models, evidence.traffic, erased
    )
    state = PolicyState(
        learned,
        models,
        estimates.labels,
        estimates.quality,
        slices.slice_up(Summary(), estimates.counted),
        volunteered=slices.tally(estimates.volunteered, subject.dimensions),
        awaits_predictions=bool(is_replaying or plan.replays or plan.backfills),
        replays=dict([*replays.items(), (name, plan.state)][-_MODELS_REMEMBERED:]),
    )
    shares = _traffic_shares(items, subject.policies)
    state.checks = plan_checks(state, items, estimates.counted, subject.dimensions, now)
    standing = evidence.standing.merged(_news(items, erased.wrong, subject, state, risk, now))
    state.contradicted_at = standing.contradicted_at
    state.learned_policies = [
        _with_shares(replace(policy, was_revoked=bool(standing.contradicted_at)), number, shares)
        for number, policy in enumerate(learned)
    ]
    return Conclusions(subject, items, turns, state, standing, estimates, plan)


def _traffic_shares(
    items: Sequence[LabelledItem], policies: PolicySet
) -> dict[tuple[int, str], float]:
    """Return the share of the traffic of each policy and group, by the draws from all of it."""
    counts = Counter[tuple[int, str]]()
    for item in items:
        if origin_of(item, policies) is Origin.RANDOM:
            policy = policies.for_segments(item.segments)
            counts[policy.number, policy.group_of(item.segments)] += 1
    return {scope: count / counts.total() for scope, count in counts.items()}


def _with_shares(
    learned: LearnedPolicy, number: int, shares: Mapping[tuple[int, str], float]
) -> LearnedPolicy:
    certificates = {
        model: {
            group: replace(certificate, traffic_share=shares.get((number, group), 1))
            for group, certificate in by_group.items()
        }
        for model, by_group in learned.certificates.items()
    }
    return replace(learned, certificates=certificates)


def _news(
    items: Sequence[LabelledItem],
    erased: Sequence[LabelledItem],
    subject: Subject,
    state: PolicyState,
    risk: float,
    now: float,
) -> Standing:
    """Return what the other variants must know: the risk that was spent, and any contradiction."""
    errors = [policy.max_error for policy in subject.policies if policy.max_error]
    if not errors:
        return Standing()
    risks = {}
    if subject.trained_model:
        keys = {item.key for item in items if Role.CERTIFIES in roles_of(item, subject.policies)}
        if len(keys) >= labels_at_test(0, max(errors)):
            risks[subject.trained_model] = now, risk
    revocations = (
        []
        if subject.is_proposal
        else [certificate.revoked_at or 0 for certificate in state.certificates.values()]
    )
    return Standing(risks, max([last_contradiction([*items, *erased], subject), *revocations]))
