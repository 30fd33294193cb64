"""Taking an erased segment's name, such as a customer's, out of the figures that outlive it."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec
from markupsafe import escape
from msgspec import Raw

from policies.policy import OTHER
from service.decisions.erasure.events import drop_events
from service.decisions.summaries import await_summaries, repacked, unpack
from service.domain.ids import new_id
from service.store import index, layout
from service.store.base import Store
from service.store.documents import Collection, Transaction, transact
from service.store.purging import purge_due

_FIGURES = (
    layout.ADOPTED_FILES,
    layout.ANNOUNCED_CERTIFICATES,
    layout.AUDIT_FINDINGS,
    layout.JOBS,
    layout.POLICY_STATES,
    layout.REPORTS,
    layout.TRIALS,
)
# A segment that is still sending requests keeps coming back into the figures, and rightly.
_MOST_PASSES = 5
# In a slice by two dimensions, this separator joins the dimensions' names, and also their values.
_BY = " × "

# A function that returns a document without the segment's name, or None if the document doesn't
# hold the name.
_Edit = Callable[[bytes], bytes | None]


async def forget_segment(store: Store, dimension: str, value: str) -> None:
    """Count the segment under `other` in the summaries, and give it a pseudonym elsewhere."""
    await await_summaries(store, time.time())
    await transact(store, partial(_free_slot, dimension, value))
    await _edit_kinds(store, [layout.SUMMARIES], partial(_count_as_other, dimension, value))
    pseudonym = _Pseudonym(dimension, value)
    # Work that began before a new revision can no longer save. Work that begins after it may copy
    # the name from a figure that awaits its edit, so the passes go on until one finds nothing.
    for _ in range(_MOST_PASSES):
        await store.commit([layout.NAMES_REVISION.put("last", new_id())])
        if not await _edit_kinds(store, _FIGURES, pseudonym.apply):
            break
    mark = index.segment_mark(dimension, value)
    await transact(store, partial(drop_events, [mark]))
    await store.commit([purge_due()])


async def forget_marked_segments(store: Store, segments: Iterable[tuple[str, str]]) -> None:
    """Forget those of the segments that have been erased, unless they have new decisions since."""
    for dimension, value in segments:
        tag = index.segment_tag(dimension, value)
        is_marked = await layout.ERASURES.get(store, index.mark_of(tag))
        if is_marked and not await anext(index.tagged(store, [tag]), None):
            await forget_segment(store, dimension, value)


async def _free_slot(dimension: str, value: str, transaction: Transaction) -> None:
    values = await transaction.get(layout.SEGMENT_VALUES, dimension) or []
    if value in values:
        values.remove(value)
        transaction.write(layout.SEGMENT_VALUES.put(dimension, values))


async def _edit_kinds(store: Store, kinds: Iterable[Collection[Any]], edit: _Edit) -> int:
    """Edit the documents of these kinds for every classifier, and return how many needed it."""
    wanted = {kind.name for kind in kinds}
    names = [name for name in await store.collections() if name.partition("/")[0] in wanted]
    return sum([await _edit_all(store, Collection(name, Raw), edit) for name in names])


async def _edit_all(store: Store, collection: Collection[Raw], edit: _Edit) -> int:
    async def write(key: str, transaction: Transaction) -> None:
        document = await transaction.get(collection, key)
        if document is not None and (edited := await asyncio.to_thread(edit, bytes(document))):
            transaction.write(collection.put(key, Raw(edited)))

    edits = 0
    async for key, document in collection.stream(store):
        if await asyncio.to_thread(edit, bytes(document)):
            await transact(store, partial(write, key))
            edits += 1
    return edits


def _count_as_other(dimension: str, value: str, document: bytes) -> bytes | None:
    stored = layout.SUMMARIES.decode(document)
    summary = unpack(stored).summary
    condition, fired = _in_condition(dimension, value), Counter[str]()
    for words, count in summary.always_fired.items():
        fired[condition.sub(rf"\g<before>{OTHER}", words)] += count
    counts = summary.slices.get(dimension, {}).pop(value, None)
    if value == OTHER or not (counts or fired != Counter(summary.always_fired)):
        return None
    summary.always_fired = dict(fired)
    if counts:
        summary.counts(dimension, OTHER).merge(counts)
    return msgspec.json.encode(repacked(stored, summary))


def _in_condition(dimension: str, value: str) -> re.Pattern[str]:
    """Return a pattern for the value in the words of an override, or of an entry of `always`.

    In "when customer is acme or globex", the group `before` is all that precedes the value.
    """
    others = r"(?:(?:(?! and \S+ is )[^<\n])*? or )?"
    before = rf"\b(?:when|if|and) {re.escape(dimension)} is {others}"
    after = r" or | and |[:,] | was | can\S+t be judged|\.?(?:<|$)"
    return re.compile(
        rf"(?P<before>{before})(?:{re.escape(value)}|{re.escape(escape(value))})(?={after})"
    )


class _Pseudonym:
    """Replaces a segment's name only where it stands for that segment.

    A customer may be called "refund" or "1", so the name alone is not enough to go by. The
    documents are taken as plain JSON, since an old report may not fit the present types.
    """

    def __init__(self, dimension: str, value: str) -> None:
        self._dimension, self._value = dimension, value
        self._name = f"(erased {new_id()[-6:]})"
        name, plain, in_html = re.escape(dimension), re.escape(value), re.escape(escape(value))
        self._condition = _in_condition(dimension, value)
        # The name can also appear in a finding, in the name of a certificate, and in a row of a
        # table on a report's page.
        self._mention = re.compile(
            rf'(?:(?<=\b{name} is ")|(?<=, for ")){plain}(?=")'
            rf"|(?:(?<=\b{name} is &#34;)|(?<=, for &#34;)){in_html}(?=&#34;)"
            rf"|(?<=<th>){in_html}(?=(?:{_BY}[^<]*)?<small>{name}\b)"
            rf"|(?<={_BY}){in_html}(?=<small>[^<]*{_BY}{name}\b)"
        )

    def apply(self, document: bytes) -> bytes | None:
        if msgspec.json.encode(self._value)[1:-1] not in document:
            return None
        before = msgspec.json.decode(document)
        return None if (after := self._in(before)) == before else msgspec.json.encode(after)

    def _in(self, node: Any) -> Any:
        """Return a copy of a JSON value with the pseudonym wherever it names the segment."""
        if isinstance(node, str):
            without_mentions = self._mention.sub(self._name, node)
            return self._condition.sub(rf"\g<before>{self._name}", without_mentions)
        if isinstance(node, list):
            return [self._in(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = {self._in(key): self._in(child) for key, child in node.items()}
        if self._dimension in node:
            node[self._dimension] = self._renamed(node[self._dimension])
        if "dimension" in node and "segment" in node:
            dimensions = node["dimension"].split(_BY)
            values = node["segment"].split(_BY, len(dimensions) - 1)
            node["segment"] = _BY.join(
                self._renamed(value) if dimension == self._dimension else value
                for dimension, value in zip(dimensions, values, strict=True)
            )
        if "learned_policies" in node:
            for policy in node["learned_policies"]:
                by_model = policy["certificates"].items()
                policy["certificates"] = {
                    model: self._renamed(certificates) for model, certificates in by_model
                }
        return node

    def _renamed(self, node: Any) -> Any:
        """Rename a value of the dimension, or the keys of a mapping that is keyed by its values."""
        if isinstance(node, dict):
            return {self._renamed(key): child for key, child in node.items()}
        return self._name if node == self._value else node
