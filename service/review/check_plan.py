"""What the labels so far say about where more spot checks would tell most."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from audits.observations import Observation
from audits.suspects import labels_wanted
from service.domain.review import CheckPlan, PolicyState
from service.review.evidence import Evidence

_AFTER_A_CHANGE = 100
_AT_A_SIGN_OF_DRIFT = 20
# An unanswered check stops standing in the way of a new one after this long.
_ANSWER_SECONDS = 86400


def plan_checks(
    state: PolicyState,
    evidence: Sequence[Evidence],
    labelled: Sequence[Observation],
    dimensions: Collection[str],
) -> CheckPlan:
    """Less what is drawn and not yet answered, so that slow reviewers are not buried."""
    now = time.time()
    own = [one for one in evidence if one.was_served_by(state.models)]
    waiting = [
        (review, one.segments)
        for one in own
        if (review := one.review) and review.lane == "spot_check" and not one.record.feedback
        if one.record.decision.time.timestamp() > now - _ANSWER_SECONDS
    ]
    plan = CheckPlan(now)
    if any(one.record.feedback and not one.was_served_by(state.models) for one in evidence):
        plan.uniform = max(_AFTER_A_CHANGE - sum(one.is_spot_check for one in own), 0)
    if is_drifting(state):
        unanswered = sum(not review.within for review, _ in waiting)
        plan.uniform = max(plan.uniform, _AT_A_SIGN_OF_DRIFT - unanswered)

    drawn = Counter(
        (name, segments[name]) for review, segments in waiting for name in review.within
    )
    flagged = {(one.dimension, one.segment) for one in state.slices if "accuracy" in one.worse}
    by_segment: dict[str, dict[str, int]] = defaultdict(dict)
    for (dimension, value), wanted in labels_wanted(labelled, dimensions).items():
        if (dimension, value) not in flagged and wanted > drawn[dimension, value]:
            by_segment[dimension][value] = wanted - drawn[dimension, value]
    plan.by_segment = dict(by_segment)
    return plan


def is_drifting(state: PolicyState) -> bool:
    return any(
        certificate.is_suspect
        for learned in state.learned_policies
        for certificate in learned.certificates_for(state.models).values()
    )
