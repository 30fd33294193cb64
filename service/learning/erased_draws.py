"""Loading the outcomes of a predictor's erased random draws, for the evidence core."""

from collections.abc import Iterable, Mapping, Sequence

from audits.evidence.erased import Erasures, erased_item
from audits.evidence.items import LabelledItem
from service.decisions.erasure.marks import erasure_times
from service.domain.ids import time_of
from service.domain.labels import ErasedDraw
from service.domain.versions import Versions
from service.engine.predictor import Predictor
from service.migrations.former_versions import KnownVersions
from service.store.base import Store
from service.store.index import segment_mark
from service.store.layout import ERASED_DRAWS


async def read_erased_draws(store: Store, classifier: str) -> dict[str, ErasedDraw]:
    return {key: kept async for key, kept in ERASED_DRAWS.under(classifier).stream(store)}


async def erasures_of(
    store: Store,
    erased: Mapping[str, ErasedDraw],
    stored: Sequence[LabelledItem],
    predictor: Predictor,
    known: KnownVersions,
) -> Erasures:
    """Return the erased draws as items, with the times at which their segments were erased.

    A draw has only its segments' hashes. Each gets its name back if the config or a `stored` item
    still has that name, and otherwise goes by its hash.
    """
    if not erased:
        return Erasures()
    segments = {segment for item in stored for segment in item.segments.items()}
    for policy in predictor.configured_policies.overrides:
        segments.update((name, value) for name, values in policy.when.items() for value in values)
    values = {segment_mark(name, value): value for name, value in segments}
    draws = [
        erased_item(
            key,
            time_of(key),
            {name: values.get(mark, mark) for name, mark in kept.segment_marks.items()},
            kept.draw,
            kept.probability,
            was_accepted=kept.was_accepted,
            was_certified=kept.was_certified,
            was_right=kept.was_right,
            served_by=served_by(kept.versions, kept.models),
            models=kept.models if known.is_this_variant(kept.versions) else None,
            erased_at=kept.erased_at or time_of(key),
        )
        for key, kept in erased.items()
    ]
    names = {mark: name for kept in erased.values() for name, mark in kept.segment_marks.items()}
    times = await erasure_times(store, names)
    erased_at = {(names[mark], values.get(mark, mark)): moment for mark, moment in times.items()}
    return Erasures(draws, erased_at)


def served_by(versions: Versions, models: Iterable[str]) -> str:
    """Return a name for the variant and the model versions that made a decision."""
    return " ".join([versions.variant, *sorted(set(models))])
