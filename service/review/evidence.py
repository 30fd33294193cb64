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
from service.domain.decisions import LANES, Decision
from service.domain.labels import Record
from service.engine.predictor import Predictor
from service.store import index
from service.store.base import Store
from service.store.decisions import read_decisions, with_labels
from service.store.layout import FIRST_VARIANTS, setup_key


async def read_evidence(store: Store, predictor: Predictor) -> list[Record]:
    """What is labelled or was drawn under the present variant, oldest first, without its bulk."""
    # In this order, one that is labelled meanwhile is not missed.
    pools = [index.pool(predictor.name, kind) for kind in (*LANES, index.EXPIRED, index.LABELLED)]
    ids = {one for pool in pools async for one in index.tagged(store, [pool])}
    return await read_own(store, predictor, sorted(ids))


async def read_own(store: Store, predictor: Predictor, ids: Sequence[str]) -> list[Record]:
    """Those of these decisions that the present variant made, without their bulk."""
    variants = await own_variants(store, predictor)
    records: list[Record] = []
    async for decisions in read_decisions(store, ids):
        own = [one for one in decisions if is_own(one, predictor, variants)]
        records += map(without_bulk, await with_labels(store, own))
    return records


async def own_variants(store: Store, predictor: Predictor) -> set[str]:
    """The predictor's variant, and the empty one if what names no variant is taken to be its."""
    variant = predictor.versions.variant
    first = await FIRST_VARIANTS.get(store, setup_key(predictor))
    return {variant, ""} if first in (None, variant) else {variant}


def is_own(decision: Decision, predictor: Predictor, variants: set[str]) -> bool:
    versions = decision.versions
    return versions.setup == predictor.versions.setup and versions.variant in variants


def without_bulk(record: Record) -> Record:
    decision = record.decision
    if decision.review and decision.input is not None:
        decision.review.text_key = text_key(text_of(decision.input))
    decision.input = None
    for raw in decision.raw_answers.values():
        raw.answers = {}
    if record.prediction:
        record.prediction.raw_answers = {}
    return record


def gold_of(record: Record, taxonomy: Taxonomy) -> str | None:
    if not record.feedback:
        return None
    path = record.feedback.path
    return taxonomy.label(taxonomy.leaf(path)) if path else NONE_OF_THESE


def observation_of(record: Record, taxonomy: Taxonomy) -> Observation:
    decision = record.decision
    leaf = taxonomy.leaf(decision.path)
    slices = {LENGTH: length_band(decision.characters), HOUR: f"{decision.time.hour:02}:00"}
    return Observation(
        decision.id,
        Pick(taxonomy.label(leaf), decision.probability),
        decision.action == "accept",
        decision.segments | slices | branch_slice(taxonomy, leaf),
        decision.coherence,
        record.scores,
        gold_of(record, taxonomy),
        record.feedback.gates if record.feedback else {},
    )


def latest_models(newest_first: Iterable[Mapping[str, str]]) -> dict[str, str]:
    latest: dict[str, str] = {}
    for models in newest_first:
        latest = {**models, **latest}
    return latest


def counts(record: Record) -> bool:
    return bool(record.feedback and record.review and record.review.admitted)


def is_spot_check(record: Record) -> bool:
    return bool(record.review and record.review.reason == "spot_check")


def is_right(record: Record) -> bool:
    return bool(record.feedback and record.feedback.path == record.decision.path)


def weigh(records: Sequence[Record], taxonomy: Taxonomy) -> tuple[list[Observation], Labels]:
    """Each label stands for the decisions that had its action and its chance of review, the
    unanswered among them included."""
    strata = [(one, (one.decision.action, one.review.chance)) for one in records if one.review]
    drawn = Counter(stratum for _, stratum in strata)
    answered = Counter(stratum for record, stratum in strata if counts(record))
    observations = []
    for record, stratum in strata:
        if counts(record):
            _, chance = stratum
            observation = observation_of(record, taxonomy)
            observation.weight = drawn[stratum] / answered[stratum] / chance
            observation.uniform = is_spot_check(record)
            observations.append(observation)
    volunteered = [is_right(one) for one in records if one.feedback and not counts(one)]
    spot_checks = sum(observation.uniform for observation in observations)
    unanswered = sum(not record.feedback for record, _ in strata)
    return observations, Labels(
        spot_checks,
        len(observations) - spot_checks,
        unanswered,
        unanswered / len(strata) if strata else None,
        len(volunteered),
        share(volunteered),
    )
