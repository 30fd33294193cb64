"""Finding, showing and erasing one decision."""

from collections.abc import Iterable
from typing import Any

import msgspec

from policies.questions import Questionnaire
from policies.taxonomy import Taxonomy
from policies.wording import Wording
from service.domain.decisions import Decision, RawAnswers
from service.domain.ids import is_id, new_id
from service.errors import NotFound, StoreUnavailable
from service.store import layout
from service.store.base import Entry, Store
from service.store.documents import Transaction, transact
from service.store.layout import DECISIONS, LABEL_REVISIONS, RETAINED, TAXONOMIES

_TAXONOMIES_REMEMBERED = 16


async def find(transaction: Transaction, decision_id: str) -> Decision:
    if not is_id(decision_id):
        raise NotFound("that is not a decision's id, which is 32 hexadecimal digits")
    for collection in (RETAINED, DECISIONS):
        if decision := await transaction.get(collection, decision_id):
            return decision
    oldest = await DECISIONS.first(transaction.store)
    if oldest is None or decision_id < oldest[0]:
        raise NotFound(
            f"decision {decision_id} is older than any that is stored: it has aged out, unless it "
            'was erased; "retention" in the config keeps decisions for longer'
        )
    raise NotFound(f"there is no decision {decision_id}: it was never stored, or was erased")


async def inputs_of(store: Store, refs: Iterable[str]) -> dict[str, str]:
    """The inputs that are still stored, as text."""
    ids = [ref for ref in refs if is_id(ref)]
    decisions = [*await DECISIONS.get_all(store, ids), *await RETAINED.get_all(store, ids)]
    return {
        decision.id: as_text(decision.input)
        for decision in decisions
        if decision and decision.input
    }


def as_text(value: object, indent: str = "") -> str:
    """An input for a person to read. The strings of an object keep their line breaks."""
    if isinstance(value, dict | list):
        fields = value.items() if isinstance(value, dict) else enumerate(value, 1)
        lines = []
        for name, item in fields:
            gap = "\n" if isinstance(item, dict | list) else " "
            lines.append(f"{indent}{name}:{gap}{as_text(item, indent + '  ')}")
        return "\n".join(lines)
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def labels_changed(classifier: str) -> Entry:
    return LABEL_REVISIONS.put(classifier, new_id())


async def erase(store: Store, decision_id: str) -> None:
    async def drop_everywhere(transaction: Transaction) -> None:
        decision = await find(transaction, decision_id)
        transaction.write(DECISIONS.drop(decision.id), RETAINED.drop(decision.id))
        if decision.review:
            transaction.write(
                layout.queue(decision.classifier, decision.versions, decision.review.lane).drop(
                    decision.id
                )
            )
        if decision.feedback:
            transaction.write(labels_changed(decision.classifier))

    try:
        await transact(store, drop_everywhere)
    finally:
        await (
            store.purge_deleted()
        )  # also where an earlier attempt got no further than the deletion


class TaxonomyRegistry:
    """The taxonomies that records were made under, present and past."""

    def __init__(self, store: Store, present: Iterable[Taxonomy]) -> None:
        self._store = store
        self._present = {taxonomy.version: taxonomy for taxonomy in present}
        self._questionnaires: dict[str, Questionnaire] = {}

    async def register(self) -> None:
        stored = await self._store.get(TAXONOMIES.name, list(self._present))
        pairs = zip(self._present.values(), stored, strict=True)
        missing = [TAXONOMIES.put(one.version, one.spec) for one, found in pairs if not found]
        if missing:
            await self._store.commit(missing)

    async def taxonomy(self, version: str) -> Taxonomy:
        return self._present.get(version) or (await self._questionnaire(version)).taxonomy

    async def show(self, decision: Decision) -> dict[str, Any]:
        """The record with each raw answer under the names of its options."""
        shown: dict[str, Any] = msgspec.to_builtins(decision)
        del shown["transcripts"], shown["reading"]
        shown["answers"] = {}
        for source, raw in decision.raw_answers.items():
            prefix = "" if source == decision.classifier else f"{source}/"
            named = await self._name_options(raw)
            shown["answers"] |= {prefix + question: answer for question, answer in named.items()}
        return shown

    async def _name_options(self, raw: RawAnswers) -> dict[str, dict[str, float]]:
        if raw.taxonomy is None:
            return {gate: {"yes": answer[0]} for gate, answer in raw.answers.items()}
        questionnaire = await self._questionnaire(raw.taxonomy)
        return {
            question: {
                str(option.node): value
                for option, value in zip(questionnaire.find(question).options, answer, strict=True)
            }
            for question, answer in raw.answers.items()
        }

    async def _questionnaire(self, version: str) -> Questionnaire:
        """Question ids and the order of options don't depend on the wording, so any will do."""
        if version not in self._questionnaires:
            if not (taxonomy := self._present.get(version)):
                if not (spec := await TAXONOMIES.get(self._store, version)):
                    raise StoreUnavailable(f"taxonomy {version} is not in the store yet; try again")
                taxonomy = Taxonomy(spec)
            if len(self._questionnaires) >= _TAXONOMIES_REMEMBERED:
                self._questionnaires.clear()
            self._questionnaires[version] = Questionnaire(taxonomy, Wording("paper"))
        return self._questionnaires[version]
