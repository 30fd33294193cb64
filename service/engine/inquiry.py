"""The driver: runs a plan against a backend, and asks no question twice."""

import asyncio
import time
from dataclasses import dataclass, replace

from policies.answers import Answer, BadAnswer, check, normalise
from policies.questions import Question, shuffle_seed
from policies.rules import Ask, Decision, Plan, step
from service.backends.gateway import Gateway, Terms
from service.backends.packing import pack
from service.backends.seam import Call, Subject
from service.errors import BranchwiseError, DeadlineExceeded, Overloaded, TooLarge, UpstreamError

# A call for coherence alone may take this share of the time left, and no more.
_OPTIONAL_SHARE = 0.5


@dataclass(slots=True)
class Usage:
    questions: int = 0
    calls: int = 0
    input_tokens: int | None = None


class Inquiry:
    """All that is asked about one input, with its options in one order."""

    def __init__(
        self, gateway: Gateway, subject: Subject, terms: Terms, permutation: int = 0
    ) -> None:
        if len(subject.rendered) > (limit := gateway.config.limits.characters):
            raise TooLarge(
                f"input has {len(subject.rendered):,} characters, "
                f'and backend "{gateway.name}" takes {limit:,}; shorten it'
            )
        self.gateway = gateway
        self.subject = subject
        self.terms = terms
        self.raw: dict[str, Answer] = {}
        self.models: list[str] = []
        self.usage = Usage()
        self.cut = False
        self.waited = 0.0
        # Why coherence went unmeasured, if it did.
        self.optional_failure: BranchwiseError | None = None
        self._seed = shuffle_seed(subject.json, permutation)

    @property
    def model(self) -> str:
        """One version, unless it changed between calls."""
        return " + ".join(self.models)

    async def decide(self, plan: Plan) -> Decision:
        """A plan sees only the answers that it asked for, so it runs as it would alone."""
        answers: dict[str, Answer] = {}
        rounds = 0
        while isinstance(ask := step(plan, answers, rounds), Ask):
            await self._ask(ask)
            rounds += 1
            for question in (*ask.needed, *ask.optional):
                if question.id in self.raw:
                    answers[question.id] = normalise(self.raw[question.id])
                else:
                    plan = replace(plan, measure_coherence=False)
        return ask

    async def _ask(self, ask: Ask) -> None:
        questions = [q for q in (*ask.needed, *ask.optional) if q.id not in self.raw]
        if not questions:
            return
        calls = pack(questions, self.gateway.config.limits, self.subject)
        started = time.perf_counter()
        try:
            async with asyncio.timeout_at(self.terms.deadline):
                if len(calls) == 1:
                    await self._send(calls[0], ask.optional)
                else:
                    await self._send_together(calls, ask.optional)
        except TimeoutError:
            raise self._too_slow() from None
        finally:
            self.waited += time.perf_counter() - started

    async def _send_together(self, calls: list[list[Question]], optional: list[Question]) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for questions in calls:
                    group.create_task(self._send(questions, optional))
        except* BranchwiseError as errors:
            raise errors.exceptions[0] from None

    async def _send(self, questions: list[Question], optional: list[Question]) -> None:
        """One call. Whatever an optional question does, it can't cost us a needed answer."""
        needed = [question for question in questions if question not in optional]
        if not needed:
            await self._send_optional(questions)
            return
        try:
            await self._call(questions, needed)
        except BranchwiseError as error:
            if len(needed) == len(questions) or isinstance(error, Overloaded | _FailedCheck):
                raise
            self.optional_failure = error
            await self._call(needed, needed, retry=False)

    async def _send_optional(self, questions: list[Question]) -> None:
        try:
            async with asyncio.timeout(self.terms.remaining() * _OPTIONAL_SHARE):
                await self._call(questions, [], retry=False)
        except TimeoutError:
            self.optional_failure = self._too_slow()
        except BranchwiseError as error:
            self.optional_failure = error

    async def _call(
        self, questions: list[Question], needed: list[Question], *, retry: bool = True
    ) -> None:
        self.usage.calls += 1
        self.usage.questions += len(questions)
        call = Call(self.subject, questions, self._seed, {})
        reply = await self.gateway.call(call, self.terms, retry=retry)
        self.cut |= reply.cut
        if reply.model not in self.models:
            self.models.append(reply.model)
        if reply.input_tokens is not None:
            self.usage.input_tokens = (self.usage.input_tokens or 0) + reply.input_tokens
        for question, answer in zip(questions, reply.answers, strict=True):
            try:
                if isinstance(answer, BadAnswer):
                    raise answer
                self.raw[question.id] = check(question, answer, self.gateway.config.decimals)
            except BadAnswer as problem:
                error = _FailedCheck(
                    f'backend "{self.gateway.name}" gave a bad answer to the question '
                    f'"{question.id[:40]}": {problem}'
                )
                if question in needed:
                    raise error from None
                self.optional_failure = error

    def _too_slow(self) -> DeadlineExceeded:
        return DeadlineExceeded(
            f'backend "{self.gateway.name}" did not answer in time; '
            'if it is healthy but slow, raise "deadline" in the config'
        )


class _FailedCheck(UpstreamError):
    """The call worked, but an answer in it failed its check."""
