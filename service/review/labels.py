"""Giving, correcting and taking back a label."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from policies.pipelines import CONTRADICTION, Verdict, contradicts
from policies.taxonomy import UnknownLabel
from service.domain.decisions import Decision, Feedback
from service.errors import Conflict, InvalidRequest
from service.review.queue import Reviewer, ReviewQueue, put_queue_item, queue_item_of
from service.store.base import Store
from service.store.decisions import TaxonomyRegistry, find, labels_changed
from service.store.documents import Transaction, transact
from service.store.layout import RETAINED
from service.telemetry import metrics

_CORRECTIONS_KEPT = 20


class Labeller:
    """Checks labels and stores them. A label that has been acknowledged is on disk."""

    def __init__(self, store: Store, taxonomies: TaxonomyRegistry, queue: ReviewQueue) -> None:
        self._store = store
        self._taxonomies = taxonomies
        self._queue = queue

    async def label(
        self,
        decision_id: str,
        label: str | Sequence[str] | None,
        by: str,
        gates: Mapping[str, Verdict],
        holder: Reviewer | None = None,
    ) -> Feedback:
        """The same label again changes nothing. A `holder` may label only what it holds."""

        async def write(transaction: Transaction) -> tuple[Decision, Feedback, bool]:
            decision = await find(transaction, decision_id)
            feedback = await self._check(decision, label, by, gates)
            if (old := decision.feedback) and (old.path, old.gates) == (
                feedback.path,
                feedback.gates,
            ):
                return decision, old, False
            queue_item = await queue_item_of(transaction, decision)
            if holder and not (holder.may_take(queue_item) if queue_item else old and old.by == by):
                raise Conflict("another reviewer has taken that item, so your label was not saved")
            put_queue_item(transaction, decision, None)
            _save(transaction, decision, feedback)
            return decision, feedback, queue_item is not None and not decision.corrected

        decision, feedback, is_first = await transact(self._store, write)
        if is_first:
            _count_completion(decision, feedback)
        return feedback

    async def undo(self, decision_id: str, reviewer: Reviewer) -> None:
        """Take back one's own label or skip, and hold the item again."""

        async def reopen(transaction: Transaction) -> None:
            decision = await find(transaction, decision_id)
            queue_item, given = await queue_item_of(transaction, decision), decision.feedback
            own = (
                reviewer.may_take(queue_item) if queue_item else given and given.by == reviewer.name
            )
            if not (own and decision.review):
                raise Conflict("another reviewer has taken that item, so it can't be undone")
            put_queue_item(transaction, decision, self._queue.queue_item_for(reviewer))
            if given:
                _save(transaction, decision, None)

        await transact(self._store, reopen)

    async def _check(
        self,
        decision: Decision,
        label: str | Sequence[str] | None,
        by: str,
        gates: Mapping[str, Verdict],
    ) -> Feedback:
        """Against the taxonomy that the decision was made under."""
        taxonomy = await self._taxonomies.taxonomy(decision.versions.taxonomy)
        names = [step.name for step in decision.steps or [] if decision.rule == "all"]
        if unknown := gates.keys() - names:
            known = f"its gates are: {', '.join(names)}" if names else "it has no gates"
            raise InvalidRequest(f'"{decision.classifier}" has no gate "{min(unknown)}"; {known}')
        try:
            leaf = None if label is None else taxonomy.leaf(label)
        except UnknownLabel as error:
            raise InvalidRequest(str(error)) from None
        if names and not leaf:
            raise InvalidRequest('the label of gates is "pass" or "fail"')
        if leaf and contradicts(leaf.name, gates, names):
            raise InvalidRequest(CONTRADICTION)
        return Feedback(
            leaf.name if leaf else None,
            leaf.path if leaf else None,
            by,
            datetime.now(UTC),
            dict(gates),
        )


def _save(transaction: Transaction, decision: Decision, feedback: Feedback | None) -> None:
    if decision.feedback:
        decision.corrected = [*decision.corrected, decision.feedback][-_CORRECTIONS_KEPT:]
    decision.feedback, decision.rule_scores = feedback, None
    transaction.write(RETAINED.put(decision.id, decision), labels_changed(decision.classifier))


def _count_completion(decision: Decision, feedback: Feedback) -> None:
    assert decision.review
    metrics.series(metrics.COMPLETIONS, decision.classifier, decision.review.lane).inc()
    if decision.review.reason == "spot_check":
        outcome = "right" if feedback.path == decision.path else "wrong"
        metrics.series(metrics.SPOT_CHECKS, decision.classifier, decision.action, outcome).inc()
