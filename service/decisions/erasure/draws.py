"""Keeping the outcome of an erased random draw, so that erasing mistakes gains nothing."""

import time
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from policies.taxonomy import Taxonomy
from service.domain.labels import ErasedDraw, Record
from service.store.base import Entry, Store
from service.store.index import segment_mark
from service.store.label_maps import LabelMaps
from service.store.layout import ERASED_DRAWS, TAXONOMIES


async def keep_outcomes(store: Store, records: Sequence[Record]) -> AsyncIterator[Entry]:
    """Yield the change that stores an `ErasedDraw` for each random draw."""
    maps: dict[tuple[str, str], LabelMaps] = {}

    async def was_right(record: Record) -> bool | None:
        if not (feedback := record.testimony):
            return None
        # An import erases with no config at hand, so the label's own taxonomy judges.
        decision = record.decision
        name, version = key = decision.classifier, feedback.taxonomy or decision.versions.taxonomy
        if key not in maps and (spec := await TAXONOMIES.get(store, version)):
            maps[key] = LabelMaps(store, name, Taxonomy(spec))
        return await maps[key].was_right(decision, feedback) if key in maps else None

    for record in records:
        decision, draw = record.decision, record.review
        kept = ERASED_DRAWS.under(decision.classifier)
        # An import can bring the outcome first, and then erase an older copy of the decision.
        if draw and draw.is_random and not await kept.get(store, decision.id):
            erased = ErasedDraw(
                decision.versions,
                tuple(decision.models.values()),
                replace(draw, candidates=[], text_key=None, repeat_of=None),
                decision.probability or 0,
                decision.action == "accept",
                await was_right(record),
                {name: segment_mark(name, value) for name, value in decision.segments.items()},
                decision.certified,
                time.time(),
            )
            yield kept.put(decision.id, erased)
