"""Which labels count, and for how much."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from audits.observations import (
    HOUR,
    LENGTH,
    NONE_OF_THESE,
    Observation,
    Pick,
    branch_slice,
    length_band,
)
from audits.results import Labels
from audits.slices import share
from policies.inputs import text_key
from policies.taxonomy import Taxonomy
from service.backends.base import text_of
from service.domain.decisions import Decision
from service.engine.predictor import Predictor
from service.store.base import Store
from service.store.layout import FIRST_VARIANTS, RETAINED, setup_key


async def retained_decisions(store: Store, predictor: Predictor) -> list[Decision]:
    """What is labelled or waiting under the present variant, oldest first, without its bulk."""
    variants, decisions = await own_variants(store, predictor), []
    async for _, decision in RETAINED.stream(store):
        setup = decision.classifier, decision.versions.setup
        if (
            setup == (predictor.name, predictor.versions.setup)
            and decision.versions.variant in variants
        ):
            decisions.append(without_bulk(decision))
    return decisions


async def own_variants(store: Store, predictor: Predictor) -> set[str]:
    """The predictor's variant, and the empty one if what names no variant is taken to be its."""
    variant = predictor.versions.variant
    first = await FIRST_VARIANTS.get(store, setup_key(predictor))
    return {variant, ""} if first in (None, variant) else {variant}


def without_bulk(decision: Decision) -> Decision:
    if decision.review and decision.input is not None:
        decision.review.text_key = text_key(text_of(decision.input))
    decision.input = None
    for raw in decision.raw_answers.values():
        raw.answers = {}
    return decision


def gold_of(decision: Decision, taxonomy: Taxonomy) -> str | None:
    if not decision.feedback:
        return None
    path = decision.feedback.path
    return taxonomy.label(taxonomy.leaf(path)) if path else NONE_OF_THESE


def observation_of(decision: Decision, taxonomy: Taxonomy) -> Observation:
    leaf = taxonomy.leaf(decision.path)
    slices = {LENGTH: length_band(decision.characters), HOUR: f"{decision.time:%H}:00"}
    return Observation(
        decision.id,
        Pick(taxonomy.label(leaf), decision.probability),
        decision.action == "accept",
        decision.segments | slices | branch_slice(taxonomy, leaf),
        decision.coherence,
        decision.rule_scores,
        gold_of(decision, taxonomy),
        decision.feedback.gates if decision.feedback else {},
    )


def latest_models(newest_first: Iterable[Mapping[str, str]]) -> dict[str, str]:
    latest: dict[str, str] = {}
    for models in newest_first:
        latest = {**models, **latest}
    return latest


def counts(decision: Decision) -> bool:
    return bool(decision.feedback and decision.review and decision.review.admitted)


def is_spot_check(decision: Decision) -> bool:
    return bool(decision.review and decision.review.reason == "spot_check")


def weigh(decisions: Sequence[Decision], taxonomy: Taxonomy) -> tuple[list[Observation], Labels]:
    """Each label stands for the decisions that had its action and its chance of review, the
    unanswered among them included."""
    classes = [(r, (r.action, r.review.chance)) for r in decisions if r.review]
    drawn = Counter(kind for _, kind in classes)
    answered = Counter(kind for decision, kind in classes if counts(decision))
    observations = []
    for decision, kind in classes:
        if counts(decision):
            observation = observation_of(decision, taxonomy)
            observation.weight, observation.uniform = (
                drawn[kind] / answered[kind] / kind[1],
                is_spot_check(decision),
            )
            observations.append(observation)
    volunteered = [r.feedback.path == r.path for r in decisions if r.feedback and not counts(r)]
    spot_checks = sum(observation.uniform for observation in observations)
    unanswered = sum(not decision.feedback for decision, _ in classes)
    return observations, Labels(
        spot_checks,
        len(observations) - spot_checks,
        unanswered,
        unanswered / len(classes) if classes else None,
        len(volunteered),
        share(volunteered),
    )
