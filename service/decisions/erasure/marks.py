"""The marks that erasures leave, which stop an import or a model from keeping what was erased."""

from collections.abc import Iterable, Mapping, Sequence

from service.domain.decisions import Decision
from service.domain.ids import time_of
from service.store.base import Store
from service.store.index import tag_marks
from service.store.layout import ERASURES

_KEYS_AT_ONCE = 1000


async def erased_among(store: Store, decisions: Sequence[Decision]) -> set[str]:
    """Return the ids of the decisions that an erasure covers."""
    return await erased_ids(store, {decision.id: tag_marks(decision) for decision in decisions})


async def erased_ids(store: Store, marks_by_id: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the ids that were erased, alone or with a tag, even if they had aged out by then."""
    keys = {*marks_by_id, *(mark for marks in marks_by_id.values() for mark in marks)}
    erased_at = await erasure_times(store, keys)
    return {
        decision_id
        for decision_id, marks in marks_by_id.items()
        if decision_id in erased_at
        or any(time_of(decision_id) <= erased_at.get(mark, 0) for mark in marks)
    }


async def erasure_times(store: Store, keys: Iterable[str]) -> dict[str, float]:
    """Return when each of these ids or tags' marks was erased, for those that have been."""
    wanted = list(keys)
    times: dict[str, float] = {}
    for first in range(0, len(wanted), _KEYS_AT_ONCE):
        batch = wanted[first : first + _KEYS_AT_ONCE]
        found = zip(batch, await ERASURES.get_all(store, batch), strict=True)
        times |= {key: moment for key, moment in found if moment}
    return times
