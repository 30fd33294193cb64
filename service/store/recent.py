"""The recent decisions that jobs sample from."""

from collections.abc import AsyncIterator

from msgspec import Raw, Struct

from service.domain.decisions import Versions
from service.domain.ids import key_at
from service.store.base import END, Store
from service.store.documents import Collection
from service.store.layout import DECISIONS

# Jobs and reports look at this many of the latest decisions, which bounds their time and memory.
MOST_DECISIONS = 200_000


class DecisionSummary(Struct):
    """As much of a record as sampling needs."""

    id: str
    classifier: str
    segments: dict[str, str]
    versions: Versions
    input: Raw


async def recent_inputs(
    store: Store, classifier: str, since: float, before: str = END
) -> AsyncIterator[DecisionSummary]:
    count = 0
    collection = Collection(DECISIONS.name, DecisionSummary)
    async for _, heading in collection.stream(store, key_at(since), before, reverse=True):
        if heading.classifier == classifier and bytes(heading.input) != b"null":
            heading.input = Raw()  # it would keep the whole record in memory
            yield heading
            if (count := count + 1) == MOST_DECISIONS:
                return
