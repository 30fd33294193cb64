"""Watching a student's agreement on the random draws, and saying when to train another."""

import time

from audits.evidence.students import Attempt
from service.clock import clock
from service.decisions.recent import stored_ids
from service.domain.ids import key_at
from service.domain.models import ModelHistory
from service.engine.runtime import Runtime
from service.engine.student import StudentAndTeacher
from service.learning.model_events import student_certificate
from service.learning.promotion import LEAST_LABELS
from service.learning.training_steps import are_erasures_still_coming, have_labels_grown
from service.store import index
from service.store.base import END, Entry, Store
from service.store.decisions import read_decisions
from service.store.layout import LABEL_REVISIONS, LABELS, MODELS
from service.store.models import update_history
from service.telemetry import logs

# A decision is stored by this long after its id was made.
_LAG_SECONDS = 2
_MOST_WATCHED = 10_000


async def watch(store: Store, pair: StudentAndTeacher) -> None:
    """Take in the new draws. If they contradict the student, every config's student is removed."""
    history = await MODELS.get(store, pair.history_key)
    if not (history and history.models):
        return
    after, before = history.student.watched, key_at(time.time() - clock.pause(_LAG_SECONDS))
    if not (ids := await stored_ids(store, pair.name, after, before, _MOST_WATCHED, index.DRAW)):
        return
    draws = [
        (decision.time.timestamp(), decision.student.differs)
        async for decisions in read_decisions(store, ids[::-1])
        for decision in decisions
        if decision.student and decision.student.differs is not None
        if decision.time.timestamp() > history.student.standing.contradicted_at
    ]
    terms = pair.trained.terms if pair.trained else None
    promise, coverage = pair.settings.max_disagreement, terms.certificate.coverage if terms else 1
    is_revoked = False
    detail = "random draws show that it differs from the teacher too often"

    def change(history: ModelHistory) -> list[Entry]:
        nonlocal is_revoked
        # Another worker may have taken in the same draws.
        is_unwatched = history.student.watched == after
        is_revoked = is_unwatched and history.student.watch(draws, promise, coverage)
        history.student.watched = max(history.student.watched, ids[0])
        if is_revoked:
            history.served, history.earlier = None, []
        return [student_certificate(pair.name, None, detail)] if is_revoked else []

    await update_history(store, pair.history_key, change)
    if is_revoked:
        logs.event("student_revoked", "warning", classifier=pair.name, detail=detail)


def teacher_version(runtime: Runtime, pair: StudentAndTeacher) -> str:
    """Return the version that the teacher last answered with, or else the certified one."""
    terms = pair.trained.terms if pair.trained else None
    latest = runtime.gateways[pair.teacher.backend_name].latest.model
    return latest or (terms.teacher if terms else "")


def basis_of(pair: StudentAndTeacher, version: str) -> str:
    """Return the key of the attempts at a student for this config and version of the teacher."""
    return f"{pair.base_variant}/{version}"


async def count_labels(store: Store, runtime: Runtime, pair: StudentAndTeacher) -> int:
    sources = runtime.snapshot.label_sources(pair.name)
    return sum([await store.count(LABELS.under(source).name) for source in sources])


async def is_training_due(
    store: Store, runtime: Runtime, pair: StudentAndTeacher, history: ModelHistory
) -> bool:
    if not (version := teacher_version(runtime, pair)):
        return False
    if model := history.in_force(pair.base_variant):
        fit = model.fits[pair.base_variant]
        if model.holds_erased_input(fit):
            return not await are_erasures_still_coming(store, model)
        if fit.encoder != await runtime.learner_of(pair.student).version():
            return True
    attempt = history.student.attempts.get(basis_of(pair, version))
    if not attempt or not await answers_awaited(store, pair, attempt):
        return True
    labels, revision = (
        await count_labels(store, runtime, pair),
        await LABEL_REVISIONS.get(store, pair.name),
    )
    # Each student spends some of the risk, so a few new labels don't get one of their own.
    has_many_more = labels >= attempt.labels + LEAST_LABELS
    return bool(revision and has_many_more and have_labels_grown(attempt.labels, labels, revision))


async def answers_awaited(store: Store, pair: StudentAndTeacher, attempt: Attempt) -> int:
    """Return how many more answers the teacher must give before the next attempt."""
    given = await stored_ids(store, pair.name, attempt.cursor, END, attempt.wanted, index.TEACHER)
    return attempt.wanted - len(given)
