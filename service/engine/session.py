"""The driver: runs a plan against a backend, and asks no question twice."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from audits.spend import Spend, total_cost
from policies.answers import Answer, BadAnswer, Refusal, check, normalise
from policies.presentation import Presentation
from policies.questions import Question, shuffle_seed
from policies.rules import Ask, Plan, RuleResult, advance
from service.backends.base import Call, ModelInput, Reply
from service.backends.context import CallContext
from service.backends.gateway import Gateway
from service.backends.packing import pack
from service.domain.decisions import RawAnswers, Usage
from service.errors import (
    BranchwiseError,
    InputRefused,
    Overloaded,
    TooLarge,
    UpstreamError,
    UpstreamOverloaded,
    first_error,
)

# A call that holds an optional question may take only this share of the remaining time.
_OPTIONAL_SHARE = 0.6
_ABOUT_THE_ACCOUNT = (401, 402, 403)


class BackendSession:
    """Asks one backend about one input, with the options in one order, and keeps the answers."""

    def __init__(
        self,
        gateway: Gateway,
        model_input: ModelInput,
        taxonomy_version: str | None,
        presentation: Presentation,
        call_context: CallContext,
        permutation: int,
        usage: Usage,
        known: RawAnswers | None,
        on_answers: Callable[[], Awaitable[None]] | None,
    ) -> None:
        if len(model_input.rendered) > (limit := gateway.config.limits.characters):
            raise TooLarge(
                f"input has {len(model_input.rendered):,} characters, "
                f'and backend "{gateway.name}" takes {limit:,}; shorten it'
            )
        self.gateway = gateway
        self.model_input = model_input
        self.call_context = call_context
        self.raw: dict[str, Answer] = dict(known.answers) if known else {}
        # The model versions that answered. There are several only if the version changed between
        # calls.
        self.models = [known.model, *known.later_models] if known else []
        self.truncated = known.truncated if known else False
        self.doubt = known.doubt if known else model_input.doubt
        self.matters = known.matters if known else {}
        self.waited = 0.0
        # How many questions this session has had answered, and what it spent on them.
        self.asked = 0
        self.spend = Spend()
        # How many answers the last decision used, including those that were already known.
        self.consulted = 0
        # The error that kept coherence from being measured, if any.
        self.optional_failure: BranchwiseError | None = None
        self._taxonomy_version = taxonomy_version
        self._presentation = presentation
        # The answers to groups and rotations, which are not stored.
        self._parts: dict[str, Answer] = {}
        self._usage = usage
        self._on_answers = on_answers
        self._seed = shuffle_seed(model_input.json, permutation)

    def raw_answers(self) -> RawAnswers:
        first, *later = self.models
        return RawAnswers(
            first,
            self._taxonomy_version,
            self.raw,
            self.truncated,
            tuple(later),
            self.doubt,
            self.matters,
        )

    def warnings(self) -> Iterator[str]:
        if self.optional_failure:
            yield f"coherence was not measured: {self.optional_failure}"
        if self.truncated:
            yield "the backend cut the input or the options, or may have; review this"
        if len(self.models) > 1:
            yield "the model changed between the calls for this decision"

    def answers(self) -> dict[str, Answer]:
        return {question: normalise(raw) for question, raw in self.raw.items()}

    async def decide(self, plan: Plan, also: Sequence[Question] = ()) -> RuleResult:
        """Ask the plan's questions, round by round, and return its result.

        The plan sees only the answers that it asked for, so it runs as it would in a new session.
        The questions in `also` are added to its first round.
        """
        answers: dict[str, Answer] = {}
        ask, rounds = plan.opening, 0
        while isinstance(ask, Ask):
            await self.ask([*ask.needed, *also] if also else ask.needed, ask.optional)
            rounds += 1
            for question in (*ask.needed, *ask.optional):
                if question.id in self.raw:
                    answers[question.id] = normalise(self.raw[question.id])
                else:
                    plan = replace(plan, measure_coherence=False)
            ask = advance(plan, answers, rounds)
        self.consulted = len(answers)
        return ask

    async def ask(self, needed: Sequence[Question], optional: Sequence[Question] = ()) -> None:
        """Ask whichever of these questions have no answer yet.

        This takes one round, and one more if a question is asked in groups. Good answers are kept
        even if this method raises.
        """
        while parts := self._missing(needed) + (extra := self._missing(optional)):
            await self._round(parts, extra)
            if not self._parts:
                return
            if any(part.id not in self._parts and part.id not in self.raw for part in extra):
                optional = ()

    def _missing(self, questions: Sequence[Question]) -> list[Question]:
        """Return the questions, or parts of questions, that still have to be asked.

        If all the parts of a question are answered, they are combined into its answer here.
        """
        presentation, missing = self._presentation, []
        for question in questions:
            if question.id in self.raw:
                continue
            if presentation.is_whole(question):
                missing.append(question)
            elif parts := presentation.missing(question, self._parts):
                missing += parts
            else:
                self.raw[question.id] = presentation.answer(question, self._parts)
        return missing

    async def _round(self, questions: list[Question], optional: Sequence[Question]) -> None:
        call_context = await self.call_context.for_round(self.gateway.name, len(questions))
        optional = () if call_context.background else optional
        calls = pack(questions, self.gateway.config.limits, self.model_input)
        started = time.perf_counter()
        try:
            if len(calls) == 1:
                await self._send(calls[0], optional, call_context)
            else:
                await self._send_together(calls, optional, call_context)
        finally:
            self.waited += time.perf_counter() - started

    async def _send_together(
        self, calls: list[list[Question]], optional: Sequence[Question], call_context: CallContext
    ) -> None:
        with first_error():
            async with asyncio.TaskGroup() as group:
                for questions in calls:
                    group.create_task(self._send(questions, optional, call_context))

    async def _send(
        self, questions: list[Question], optional: Sequence[Question], call_context: CallContext
    ) -> None:
        """Send one call, without letting an optional question cost us a needed answer.

        If the call fails and an optional question may be the cause, the needed questions are sent
        again by themselves.
        """
        needed = (
            [question for question in questions if question not in optional]
            if optional
            else questions
        )
        if len(needed) == len(questions):
            await self._call(questions, needed, call_context, retry=True)
            return
        try:
            await self._call(
                questions, needed, call_context.with_time_share(_OPTIONAL_SHARE), retry=bool(needed)
            )
        except BranchwiseError as error:
            if needed and not _may_pass_without_optional(error):
                raise
            self.optional_failure = error
            if needed:
                await self._call(needed, needed, call_context, retry=False, again=True)

    async def _call(
        self,
        questions: list[Question],
        needed: list[Question],
        call_context: CallContext,
        *,
        retry: bool,
        again: bool = False,
    ) -> None:
        usage = self._usage
        usage.calls += 1
        usage.questions += len(questions)
        call = Call(
            self.model_input,
            questions,
            self._seed,
            dict(call_context.vendor_headers) if self.gateway.backend.relay else {},
            again or bool(self.raw or self._parts),
            call_context.request_id,
        )
        reply = await self.gateway.call(
            partial(self._answer, needed), call, call_context, retry=retry
        )
        self.truncated |= reply.truncated
        self.doubt = self.doubt or reply.doubt
        self.matters = self.matters or reply.matters
        if reply.input_tokens is not None:
            usage.input_tokens = (usage.input_tokens or 0) + reply.input_tokens
        self.asked += len(questions)
        if reply.spend:
            self.spend.add(reply.spend)
            usage.cost = total_cost(usage.cost, reply.spend.cost)
        if self._on_answers:
            await self._on_answers()
        if reply.bad_answer and not reply.usable:
            raise reply.bad_answer

    async def _answer(self, needed: list[Question], call: Call) -> Reply:
        """Call the backend, then check and keep its answers.

        This runs inside `Gateway.call`, so that the gateway learns of any bad answer.
        """
        gateway, decimals = self.gateway, self.gateway.config.decimals
        reply = await gateway.backend.answer(call)
        if reply.model not in self.models:
            self.models.append(reply.model)
        for question, answer in zip(call.questions, reply.answers, strict=True):
            try:
                kept = self._parts if question.is_part else self.raw
                kept[question.id] = check(answer, decimals)
            except BadAnswer as problem:
                error = _as_error(problem, gateway.name, question)
                if question in needed or not needed:
                    reply.bad_answer, reply.usable = error, False
                else:
                    reply.bad_answer = reply.bad_answer or error
                    self.optional_failure = error
        return reply


class _FailedCheck(UpstreamError):
    """The call worked, but an answer in it failed its check."""


def _as_error(problem: BadAnswer, backend: str, question: Question) -> BranchwiseError:
    if isinstance(problem, Refusal):
        return InputRefused(f'backend "{backend}" declined to answer about the input')
    return _FailedCheck(
        f'backend "{backend}" gave a bad answer to the question "{question.id[:40]}": {problem}'
    )


def _may_pass_without_optional(error: BranchwiseError) -> bool:
    """Return whether the failed call might succeed without its optional questions."""
    if error.upstream_reply and error.upstream_reply.status in _ABOUT_THE_ACCOUNT:
        return False
    if isinstance(error, UpstreamOverloaded):
        return not error.retry_after
    return not isinstance(error, Overloaded | InputRefused | _FailedCheck)
