"""Load shedding and access control, as ASGI middleware around the whole application.

Litestar's own `middleware=` runs only once a route has matched. These wrap it from outside, so
they cover unknown paths too, and a refusal costs far less than an answer.
"""

from litestar.enums import ScopeType
from litestar.types import ASGIApp, Receive, Scope, Send

from service.errors import BranchwiseError, Unauthenticated
from service.telemetry import metrics
from service.web.access import Authorizer, path_prefix
from service.web.admission import CLAIMS, Admission, Claims
from service.web.problems import as_response
from service.web.responses import RawResponse

# Where the ASGI scope holds the name of the caller's key, or None if it needed none.
KEY_NAME = "branchwise.key"

# The path prefixes that ask a backend, and the `route` label that their refusals count under.
_DECISION_ROUTES = {"classify": "/classify", "v1": "/v1/systemone"}
# The path prefixes that people open in a browser, which prompts for a key only under Basic.
_PAGES = ("review", "reports")


class LoadShedMiddleware:
    """Refuses a request for a decision, unread, while `max_requests` are in progress.

    Every other request gets its `Claims`, which are released once the reply has been sent.
    """

    def __init__(self, app: ASGIApp, admission: Admission) -> None:
        self._app = app
        self._admission = admission
        self._overloaded = as_response(admission.full_error())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._admission.is_full and path_prefix(scope["path"]) in _DECISION_ROUTES:
            await _refuse(self._overloaded, scope, receive, send)
            return
        claims = scope[CLAIMS] = Claims(self._admission)  # type: ignore[literal-required]
        try:
            await self._app(scope, receive, send)
        finally:
            claims.release()


class AuthMiddleware:
    """Answers 401 or 403 to a request that the `Authorizer` refuses."""

    def __init__(self, app: ASGIApp, authorizer: Authorizer) -> None:
        self._app = app
        self._authorizer = authorizer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        assert scope["type"] == ScopeType.HTTP  # the server has WebSockets and lifespan off
        prefix = path_prefix(scope["path"])
        try:
            key = self._authorizer.authorize(scope["method"], prefix, dict(scope["headers"]))
        except BranchwiseError as error:
            response = as_response(error)
            if isinstance(error, Unauthenticated):
                scheme = "Basic" if prefix in _PAGES else "Bearer"
                response.headers["www-authenticate"] = f'{scheme} realm="Branchwise"'
            await _refuse(response, scope, receive, send)
            return
        scope[KEY_NAME] = key  # type: ignore[literal-required]
        await self._app(scope, receive, send)


async def _refuse(response: RawResponse, scope: Scope, receive: Receive, send: Send) -> None:
    if route := _DECISION_ROUTES.get(path_prefix(scope["path"])):
        metrics.series(metrics.REQUESTS, route, str(response.status)).inc()
    await response(scope, receive, send)
