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
from service.engine.runtime import Predictor, setup_key
from service.store.base import Store
from service.store.layout import FIRST_VARIANTS, RETAINED, Decision


async def kept_records(store: Store, target: Predictor) -> list[Decision]:
    """What is labelled or waiting under the present variant, oldest first, without its bulk."""
    variants, records = await own_variants(store, target), []
    async for _, record in RETAINED.stream(store):
        setup = record.classifier, record.versions.setup
        if setup == (target.name, target.versions.setup) and record.versions.variant in variants:
            records.append(without_bulk(record))
    return records


async def own_variants(store: Store, target: Predictor) -> set[str]:
    """The target's variant, and the empty one if what names no variant is taken to be its."""
    variant = target.versions.variant
    first = await FIRST_VARIANTS.get(store, setup_key(target))
    return {variant, ""} if first in (None, variant) else {variant}


def without_bulk(record: Decision) -> Decision:
    if record.review and record.input is not None:
        record.review.text_key = text_key(text_of(record.input))
    record.input = None
    for transcript in record.transcripts.values():
        transcript.answers = {}
    return record


def gold_of(record: Decision, taxonomy: Taxonomy) -> str | None:
    if not record.feedback:
        return None
    path = record.feedback.path
    return taxonomy.label(taxonomy.leaf(path)) if path else NONE_OF_THESE


def item_of(record: Decision, taxonomy: Taxonomy) -> Observation:
    leaf = taxonomy.leaf(record.path)
    slices = {LENGTH: length_band(record.characters), HOUR: f"{record.time:%H}:00"}
    return Observation(
        record.id,
        Pick(taxonomy.label(leaf), record.probability),
        record.action == "accept",
        record.segments | slices | branch_slice(taxonomy, leaf),
        record.coherence,
        record.reading,
        gold_of(record, taxonomy),
        record.feedback.gates if record.feedback else {},
    )


def latest_models(newest_first: Iterable[Mapping[str, str]]) -> dict[str, str]:
    latest: dict[str, str] = {}
    for models in newest_first:
        latest = {source: m for source, m in models.items() if " + " not in m} | latest
    return latest


def counts(record: Decision) -> bool:
    return bool(record.feedback and record.review and record.review.admitted)


def is_spot_check(record: Decision) -> bool:
    return bool(record.review and record.review.reason == "spot_check")


def weigh(records: Sequence[Decision], taxonomy: Taxonomy) -> tuple[list[Observation], Labels]:
    """Each label stands for the decisions that had its action and its chance of review, the
    unanswered among them included."""
    classes = [(r, (r.action, r.review.chance)) for r in records if r.review]
    drawn = Counter(kind for _, kind in classes)
    answered = Counter(kind for record, kind in classes if counts(record))
    items = []
    for record, kind in classes:
        if counts(record):
            item = item_of(record, taxonomy)
            item.weight, item.uniform = (
                drawn[kind] / answered[kind] / kind[1],
                is_spot_check(record),
            )
            items.append(item)
    volunteered = [r.feedback.path == r.path for r in records if r.feedback and not counts(r)]
    spot_checks = sum(item.uniform for item in items)
    unanswered = sum(not record.feedback for record, _ in classes)
    return items, Labels(
        spot_checks,
        len(items) - spot_checks,
        unanswered,
        unanswered / len(classes) if classes else None,
        len(volunteered),
        share(volunteered),
    )
