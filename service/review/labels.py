"""Giving, correcting and taking back a label."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from policies.pipelines import CONTRADICTION, Verdict, contradicts
from policies.taxonomy import UnknownLabel
from service.errors import Conflict, InvalidRequest
from service.review.queue import Reviewer, ReviewQueue, put_ticket, ticket_of
from service.store.base import Store
from service.store.decisions import TaxonomyRegistry, find, labels_changed
from service.store.documents import Transaction, transact
from service.store.layout import RETAINED, Decision, Feedback
from service.telemetry import metrics

_CORRECTIONS_KEPT = 20


class Labeller:
    def __init__(self, store: Store, archive: TaxonomyRegistry, queue: ReviewQueue) -> None:
        self._store = store
        self._archive = archive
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
            record = await find(transaction, decision_id)
            feedback = await self._check(record, label, by, gates)
            if (old := record.feedback) and (old.path, old.gates) == (
                feedback.path,
                feedback.gates,
            ):
                return record, old, False
            ticket = await ticket_of(transaction, record)
            if holder and not (holder.may_take(ticket) if ticket else old and old.by == by):
                raise Conflict("another reviewer has taken that item, so your label was not saved")
            put_ticket(transaction, record, None)
            _save(transaction, record, feedback)
            return record, feedback, ticket is not None and not record.corrected

        record, feedback, is_first = await transact(self._store, write)
        if is_first:
            _count_completion(record, feedback)
        return feedback

    async def undo(self, decision_id: str, reviewer: Reviewer) -> None:
        """Take back one's own label or skip, and hold the item again."""

        async def reopen(transaction: Transaction) -> None:
            record = await find(transaction, decision_id)
            ticket, given = await ticket_of(transaction, record), record.feedback
            own = reviewer.may_take(ticket) if ticket else given and given.by == reviewer.name
            if not (own and record.review):
                raise Conflict("another reviewer has taken that item, so it can't be undone")
            put_ticket(transaction, record, self._queue.ticket_for(reviewer))
            if given:
                _save(transaction, record, None)

        await transact(self._store, reopen)

    async def _check(
        self,
        record: Decision,
        label: str | Sequence[str] | None,
        by: str,
        gates: Mapping[str, Verdict],
    ) -> Feedback:
        """Against the taxonomy that the decision was made under."""
        taxonomy = await self._archive.taxonomy(record.versions.taxonomy)
        names = [step.name for step in record.steps or [] if record.rule == "all"]
        if unknown := gates.keys() - names:
            known = f"its gates are: {', '.join(names)}" if names else "it has no gates"
            raise InvalidRequest(f'"{record.classifier}" has no gate "{min(unknown)}"; {known}')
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


def _save(transaction: Transaction, record: Decision, feedback: Feedback | None) -> None:
    if record.feedback:
        record.corrected = [*record.corrected, record.feedback][-_CORRECTIONS_KEPT:]
    record.feedback, record.reading = feedback, None
    transaction.make(RETAINED.put(record.id, record), labels_changed(record.classifier))


def _count_completion(record: Decision, feedback: Feedback) -> None:
    assert record.review
    metrics.series(metrics.COMPLETIONS, record.classifier, record.review.lane).inc()
    if record.review.reason == "spot_check":
        outcome = "right" if feedback.path == record.path else "wrong"
        metrics.series(metrics.SPOT_CHECKS, record.classifier, record.action, outcome).inc()
