"""Asking a variant about labelled inputs: those that other variants decided, and its own."""

import asyncio
import dataclasses
import random
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from audits.observations import RuleScores
from policies.models import same_models
from service.config.schema import Config
from service.domain.decisions import RawAnswers
from service.domain.labels import StoredPrediction, answers_beyond
from service.engine.predictor import Predictor
from service.errors import BranchwiseError, Overloaded, StoreUnavailable, first_error
from service.jobs.context import JobContext
from service.offline.background import retry_on_overload
from service.review.evidence import Evidence
from service.review.replay_plan import ReplayPlan
from service.store.decisions import add_prediction, with_labels
from service.store.documents import transact
from service.store.layout import DECISIONS
from service.telemetry import logs

# Asking stops after so long, so that newer labels are counted. A first replay has none to count.
_ASKING_SECONDS, _FIRST_REPLAY_SECONDS = 5, 30
_PROGRESS_SECONDS = 1
_MOST_AT_ONCE = 32
_MOST_FAILURES = 5
_RETRY_SECONDS = 15


def at_once(config: Config, predictor: Predictor) -> int:
    """A quarter of what its backends take, which leaves the rest to live requests."""
    shares = [config.backends[name].concurrency // 4 for name in predictor.backends]
    return max(min([_MOST_AT_ONCE, *shares]), 1)


class Replayer:
    """One run through a plan. It stores each prediction, and adds it to its evidence."""

    def __init__(
        self, context: JobContext, predictor: Predictor, plan: ReplayPlan, models: Sequence[str]
    ) -> None:
        self._context = context
        self._predictor = predictor
        self._plan = plan
        self._progress = plan.state.progress
        self._models = tuple(models)
        self._failed: list[Evidence] = []
        self._in_flight = 0
        self._stopped = self._overloaded = False

    async def run(
        self, evidence: Sequence[Evidence], on_progress: Callable[[], Awaitable[None]] | None = None
    ) -> float:
        """Returns when to go on with whatever is left."""
        plan, started = self._plan, time.monotonic()
        work = [(one, True) for one in plan.replays]
        work += [(one, False) for one in (*plan.backfills, *plan.rationed)]
        await self._context.runtime.prepare(self._predictor)
        seconds = _ASKING_SECONDS if self._progress.finished else _FIRST_REPLAY_SECONDS
        pending = iter(work)
        # Until one answer has named the model, it isn't known what has been replayed.
        is_known = self._models or not self._predictor.backends
        askers_wanted = at_once(self._context.config, self._predictor) if is_known else 1
        with first_error():
            async with asyncio.TaskGroup() as group:
                askers = [
                    group.create_task(self._work(pending, started + seconds))
                    for _ in range(askers_wanted)
                ]
                while (await asyncio.wait(askers, timeout=_PROGRESS_SECONDS))[1]:
                    if on_progress:
                        await on_progress()
        is_down = self._failed and not await self._give_up_on_failed(evidence)
        return time.time() + (_RETRY_SECONDS if is_down else 0)

    async def _work(self, pending: Iterator[tuple[Evidence, bool]], stop_at: float) -> None:
        cost = self._predictor.costs.replay_questions()
        while not self._stopped and time.monotonic() < stop_at:
            one, is_replay = next(pending, (None, False))
            spent = self._progress.questions + (self._in_flight + 1) * cost
            if not one or (is_replay and spent > self._plan.state.budget):
                return
            self._in_flight += 1
            try:
                await self._store(one, await self._ask(one, is_replay=is_replay))
                self._progress.done += is_replay
                self._progress.held_up_by = None
            except StoreUnavailable:
                raise
            except BranchwiseError as error:
                logs.event("completion_failed", "warning", id=one.id, detail=str(error))
                self._failed.append(one)
                self._progress.held_up_by = str(error)
                self._overloaded |= isinstance(error, Overloaded)
                self._stopped |= len(self._failed) >= _MOST_FAILURES
            finally:
                self._in_flight -= 1

    async def _ask(self, one: Evidence, *, is_replay: bool) -> StoredPrediction | None:
        """None if it has been erased, or the model changed on the way."""
        job, predictor = self._context, self._predictor
        decision = await DECISIONS.get(job.store, one.id)
        if not decision or decision.input is None:
            return None
        # Its own decision's answers stay as they were served, and only the rest is asked.
        own = one.was_served_by(self._models) and decision.classifier == predictor.name
        known = (await with_labels(job.store, [decision]))[0].raw_answers() if own else None
        context = job.runtime.context(decision.input, one.segments, job.call_context, known=known)
        try:
            if is_replay and not context.policy(predictor.name).auto:
                scores = (await retry_on_overload(partial(predictor.predict, context))).scores
            else:
                scores = await retry_on_overload(partial(predictor.score, context, one.gold))
        finally:
            # Only what was answered, or an outage would spend the budget.
            answered = _count(context.raw_answers()) - _count(known or {})
            self._progress.questions += answered if is_replay else 0
        # The plan is for the wrong version, then.
        self._stopped |= context.spans_versions or not set(context.models) <= set(self._models)
        if context.spans_versions:
            return None
        return StoredPrediction(
            predictor.versions.variant,
            context.models,
            scores,
            one.record.feedback.time if one.record.feedback else None,
            context.truncated,
            answers_beyond(decision, context.raw_answers()) if own else {},
            time.time(),
        )

    async def _store(self, one: Evidence, prediction: StoredPrediction | None) -> None:
        if prediction:
            stored = await transact(
                self._context.store,
                partial(add_prediction, one.id, prediction, self._context.spared_variants),
            )
            one.asked.insert(0, replace(stored, raw_answers={}))

    async def _give_up_on_failed(self, evidence: Sequence[Evidence]) -> bool:
        """If the backend answers about another input, the fault is theirs: live, they would get
        an error and not be accepted. False where it doesn't, and all are to be tried again."""
        failed = {one.id for one in self._failed}
        others = [
            one
            for one in evidence
            if one.has_input and one.id not in failed and one.record.feedback
            if not one.is_seen
        ]
        answered = [one for one in others if one.prediction(self._models)]
        if self._overloaded or not (others := answered or others):
            return False
        control = dataclasses.replace(random.choice(others), served=None)
        try:
            prediction = await self._ask(control, is_replay=True)
        except StoreUnavailable:
            raise
        except BranchwiseError:
            return False
        if prediction and same_models(prediction.models, self._models):
            for one in self._failed:
                await self._store(
                    one, replace(prediction, scores=RuleScores(), truncated=False, failed=True)
                )
        return True


def _count(raw_answers: Mapping[str, RawAnswers]) -> int:
    return sum(len(raw.answers) for raw in raw_answers.values())
