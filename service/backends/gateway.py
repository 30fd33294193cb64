"""Everything that surrounds a call to any backend: the queue, retries and telemetry."""

import asyncio
import random
import time
from dataclasses import dataclass

from opentelemetry.trace import INVALID_SPAN, Span

from policies.questions import Questionnaire
from service.backends.laya import LayaBackend
from service.backends.seam import Backend, Call, Reply
from service.backends.systemone import SystemOneBackend
from service.config.backends import BackendConfig
from service.errors import BranchwiseError, UpstreamOverloaded, UpstreamUnavailable
from service.telemetry import metrics, tracing

_FIRST_BACKOFF = 0.2


@dataclass(slots=True)
class Terms:
    """What all the calls for one request share."""

    # On the event loop's clock.
    deadline: float
    span: Span = INVALID_SPAN

    @classmethod
    def within(cls, seconds: float, span: Span = INVALID_SPAN) -> "Terms":
        return cls(asyncio.get_running_loop().time() + seconds, span)

    def remaining(self) -> float:
        return self.deadline - asyncio.get_running_loop().time()


class Gateway:
    def __init__(self, name: str, config: BackendConfig) -> None:
        self.name = name
        self.config = config
        self._backend = _open(name, config)
        self._slots = asyncio.Semaphore(config.concurrency)
        self._metrics = metrics.UpstreamSeries(name)

    async def prepare(self, questionnaire: Questionnaire) -> None:
        await self._backend.prepare(questionnaire)

    async def close(self) -> None:
        await self._backend.close()

    async def call(self, call: Call, terms: Terms, *, retry: bool = True) -> Reply:
        """Retry what may pass, unless the wait would outlast the deadline."""
        for attempt in range(self.config.retries if retry else 0):
            try:
                return await self._attempt(call, terms)
            except (UpstreamUnavailable, UpstreamOverloaded) as error:
                wait = (error.retry_after or 0) + random.uniform(0, _FIRST_BACKOFF * 2**attempt)
                if wait >= terms.remaining():
                    raise
            await asyncio.sleep(wait)
        return await self._attempt(call, terms)

    async def _attempt(self, call: Call, terms: Terms) -> Reply:
        async with self._slots:
            span = tracing.start_call(terms.span, self.name, len(call.questions), call.headers)
            started, outcome = time.perf_counter(), "abandoned"
            try:
                reply = await self._backend.answer(call)
                outcome = "ok"
            except BranchwiseError as error:
                outcome = "overloaded" if isinstance(error, UpstreamOverloaded) else "error"
                raise
            else:
                self._metrics.answered(len(call.questions), reply.input_tokens, reply.cut)
                span.set_attribute("gen_ai.response.model", reply.model)
                return reply
            finally:
                self._metrics.called(outcome, time.perf_counter() - started)
                tracing.end(span, error=None if outcome == "ok" else outcome)


def _open(name: str, config: BackendConfig) -> Backend:
    if config.kind == "local":
        from service.backends.local import LocalBackend  # onnxruntime is 40 MB that others spare

        return LocalBackend(config)
    return (LayaBackend if config.kind == "laya" else SystemOneBackend)(name, config)
