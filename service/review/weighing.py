"""What a variant makes of each labelled input, and how many decisions that stands for."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from audits.comparison import excess_mistakes
from audits.observations import ASSUMED_WRONG, Observation, Pick, RuleScores
from audits.results import Labels
from audits.slices import share
from audits.stats.sampling import inverse_chances
from service.engine.policy import PolicySet
from service.engine.predictor import Output, Predictor
from service.review.evidence import Evidence
from service.review.observing import slices_of


class Weighed(NamedTuple):
    """A variant's labelled observations."""

    # Those that count, each with its weight.
    counted: list[Observation]
    # Those whose label had no known chance of being given.
    volunteered: list[Observation]
    labels: Labels


def weigh(
    evidence: Sequence[Evidence], predictor: Predictor, policies: PolicySet, models: Sequence[str]
) -> Weighed:
    """Each label stands for the decisions that its chance of review says, and for its share of
    the like draws that have no label or no prediction."""
    assumed = {one.id for one in mistakes_made_examples(evidence, models)}
    observed = {
        one.id: observation
        for one in evidence
        if one.gold is not None
        if (observation := _observe(one, predictor, policies, models, one.id in assumed))
    }
    counted = [one for one in evidence if one.counts and one.id in observed]
    draws = [one for one in evidence if one.review]
    weights = inverse_chances([*map(_draw, draws)], [*map(_draw, counted)])
    for one, weight in zip(counted, weights, strict=True):
        assert one.review
        observation = observed[one.id]
        observation.weight = weight
        observation.uniform, observation.within = (
            is_drawn_from_all(one, policies),
            one.review.within,
        )
    volunteered = [observed[one.id] for one in evidence if one.id in observed and not one.counts]
    reasons = Counter(one.review.reason for one in counted if one.review)
    unanswered = sum(not one.record.feedback for one in draws)
    labels = Labels(
        spot_checks=reasons["spot_check"],
        reviewed=reasons["unsure"] + reasons["uncertified"],
        unanswered=unanswered,
        unanswered_share=unanswered / len(draws) if draws else None,
        volunteered=len(volunteered),
        volunteered_accuracy=share([one.right for one in volunteered]),
        segment_checks=reasons["segment_check"],
        orphaned=sum(one.is_orphan for one in evidence),
        mistakes_made_examples=len(assumed),
        replayed=sum(one.id in observed and not one.was_served_by(models) for one in evidence),
    )
    return Weighed([observed[one.id] for one in counted], volunteered, labels)


def is_drawn_from_all(one: Evidence, policies: PolicySet) -> bool:
    """As a spot check is. So is everything while the whole traffic lacks its one certificate."""
    if one.review and one.review.reason == "uncertified":
        return not (one.review.partition or policies.partition)
    return one.is_spot_check


def output_of(
    one: Evidence, predictor: Predictor, policies: PolicySet, models: Sequence[str]
) -> Output | None:
    """None until the variant has been asked about it."""
    if not (prediction := one.prediction(models)):
        return None
    scores = prediction.scores
    if not one.is_scored_against_label(prediction):
        picks = {rule: replace(pick, brier=None) for rule, pick in scores.picks.items()}
        scores = replace(scores, picks=picks, gold_shift=None)
    return predictor.output(scores, policies.for_segments(one.segments), one.segments, models)


def mistakes_made_examples(evidence: Sequence[Evidence], models: Sequence[str]) -> list[Evidence]:
    """Earlier mistakes that must go on counting as wrong, although they are examples now.

    People add the inputs that a model got wrong, and without those the other labels would look
    too good. So mistakes are left out only in the share that right decisions are.
    """
    found = []
    earlier = [one for one in evidence if one.counts and not one.was_served_by(models)]
    for unsure in (False, True):
        like = [one for one in earlier if one.review and (one.review.reason == "unsure") == unsure]
        examples = [one for one in like if one.is_example]
        others = [one.was_right for one in like if not one.is_example]
        excess = excess_mistakes([one.was_right for one in examples], others)
        found += [one for one in examples if not one.was_right][::-1][:excess]
    return found


def _observe(
    one: Evidence, predictor: Predictor, policies: PolicySet, models: Sequence[str], wrong: bool
) -> Observation | None:
    decision, taxonomy = one.record.decision, predictor.taxonomy
    if wrong:
        pick, scores, leaf = Pick(ASSUMED_WRONG, decision.probability), RuleScores(), None
    elif output := output_of(one, predictor, policies, models):
        pick, scores, leaf = output.pick, output.scores, taxonomy.leaf(output.pick.label)
    else:
        return None
    return Observation(
        one.id,
        pick,
        decision.action == "accept",
        slices_of(decision, taxonomy, leaf),
        scores.coherence,
        scores,
        one.gold,
        one.record.feedback.gates if one.record.feedback else {},
    )


def _draw(one: Evidence) -> tuple[object, float]:
    """Its stratum and its chance. Spot checks and other items are answered at different rates."""
    assert one.review
    return (one.record.decision.action, one.review.chance == 1), one.review.chance
