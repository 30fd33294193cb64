"""What surrounds a live request: its deadline, its span, its count, and its caller's patience."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from service.backends.context import CallContext
from service.errors import BranchwiseError, DeadlineExceeded, HungUp
from service.serving.decisions import DecisionService
from service.telemetry import logs, metrics, tracing
from service.web.admission import Claims, claims_of, is_small
from service.web.bodies import AnyRequest, Incoming, receive_body

_Result = TypeVar("_Result")

# Most requests are over by then, and so never pay for a task that watches the connection.
_WATCH_AFTER = 0.25


def decision_service_of(request: AnyRequest) -> DecisionService:
    decision_service: DecisionService = request.app.state["desk"]
    return decision_service


async def attend(
    decision_service: DecisionService,
    route: str,
    request: Incoming,
    work: Callable[[DecisionService, bytes, CallContext, Claims], Awaitable[_Result]],
) -> _Result:
    status = 500
    span = tracing.start_request(route, request.scope["headers"])
    call_context = CallContext.within(decision_service.config.deadline, span)
    try:
        with DisconnectWatcher(request, call_context) as watchdog:
            body = await receive_body(request, call_context.deadline, watchdog.body_read.set)
            claims = claims_of(request.scope)
            claims.take_place(small=is_small(body) and route != "/classify/batch")
            result = await work(decision_service, body, call_context, claims)
        status = getattr(result, "status_code", None) or 200
        return result
    except BranchwiseError as error:
        status = error.status
        log_failure(error, call_context)
        raise
    finally:
        metrics.series(metrics.REQUESTS, route, str(status)).inc()
        span.set_attribute("http.response.status_code", status)
        tracing.end(span, error=str(status) if status >= 500 else None)


def log_failure(error: BranchwiseError, call_context: CallContext) -> None:
    if error.status >= 500:
        trace_id = tracing.trace_id(call_context.span)
        logs.event("failure", "error", status=error.status, detail=str(error), trace_id=trace_id)


class DisconnectWatcher:
    """Cancels the work inside it, upstream calls included, if the body is late or the caller
    goes away."""

    def __init__(self, request: Incoming, call_context: CallContext) -> None:
        self.body_read = asyncio.Event()
        self._request = request
        self._call_context = call_context
        self._watcher: asyncio.Task[None] | None = None
        self._error: BranchwiseError | None = None

    def __enter__(self) -> "DisconnectWatcher":
        task = asyncio.current_task()
        assert task
        self._task = task
        self._timer = task.get_loop().call_later(_WATCH_AFTER, self._start_watching)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()
        if self._error and self._task.uncancel() == 0:
            raise self._error from None

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        try:
            async with asyncio.timeout_at(self._call_context.deadline):
                await self.body_read.wait()
            await self._request.receive()  # after the body, this can only be the end
            self._error = HungUp("the caller closed the connection")
        except TimeoutError:
            self._error = DeadlineExceeded("the body did not arrive before the deadline")
        self._task.cancel()
