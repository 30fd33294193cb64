"""Labelled items made by hand, for the evidence core. Nothing here needs a process or a store."""

from dataclasses import replace
from itertools import count

from audits.evidence.conclude import Evidence, conclude
from audits.evidence.erased import Erasures, erased_item
from audits.evidence.items import Draw, LabelledItem, Reading, Reference
from audits.evidence.state import Standing
from audits.evidence.subject import Scoring, Subject
from audits.observations import Pick, RuleScores
from policies.pipelines import PASS_OR_FAIL
from policies.policy import PolicySet, ResolvedPolicy

MODELS = ("model",)
_clock = count(1)


def items(number, right=True, reason="spot_check", probability=0.95, *, served=True, **fields):
    """Distinct inputs, each decided and answered after all that were made before.

    A `reason` of None makes them volunteered.
    """
    made = []
    for _ in range(number):
        time = next(_clock)
        scores = RuleScores({"marginal": Pick("pass" if right else "fail", probability)})
        item = LabelledItem(
            f"{time:07}",
            f"text {time}",
            time,
            draw=reason and Draw(reason, 0.01, [], time),
            reference=Reference("pass"),
            readings=[Reading(MODELS, scores, is_served=served)],
            was_accepted=reason == "spot_check",
            was_certified=reason == "spot_check",
            was_right=right,
            served_probability=probability,
        )
        made.append(replace(item, **fields))
    return made


def mixed(number, wrong_one_in, **settings):
    return [items(1, n % wrong_one_in != 0, **settings)[0] for n in range(1, number + 1)]


def answered_by(labelled, right, **fields):
    """The same items as another variant sees them. `right` says how it does on each."""
    picks = [Pick("pass" if right(item) else "fail", 0.95) for item in labelled]
    return [
        replace(item, readings=[Reading(MODELS, RuleScores({"marginal": pick}))], **fields)
        for item, pick in zip(labelled, picks, strict=True)
    ]


def erased(item, after=1):
    is_own = bool(item.readings) and item.readings[-1].is_served
    return erased_item(
        *(item.id, item.time, item.segments, item.draw, item.served_probability),
        was_accepted=item.was_accepted,
        was_certified=item.was_certified,
        was_right=item.was_right if item.reference else None,
        served_by=item.served_by,
        models=MODELS if is_own else None,
        erased_at=item.time + after,
    )


def subject(trained_model="", **policy):
    policies = PolicySet(ResolvedPolicy(**policy), ())
    return Subject(
        PASS_OR_FAIL, policies, Scoring(PASS_OR_FAIL, ("marginal",)), trained_model=trained_model
    )


def concluded(
    labelled, of=None, previous=None, now=1e6, traffic=None, standing=None, left=None, **policy
):
    """`left` says when each segment was erased as a whole."""
    kept = [item for item in labelled if not item.is_erased]
    erasures = Erasures([item for item in labelled if item.is_erased], left or {})
    evidence = Evidence(kept, MODELS, traffic or {}, standing or Standing(), erasures)
    return conclude(evidence, of or subject(**policy), previous, now)


def certificate(conclusions):
    return conclusions.state.certificates[0, ""]
