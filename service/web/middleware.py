"""Load shedding and access control, as ASGI middleware around the whole application.

Litestar's own `middleware=` runs only once a route has matched. These wrap it from outside, so
they cover unknown paths too, and a refusal costs far less than an answer.
"""

from typing import Any

from litestar.connection import ASGIConnection
from litestar.enums import ScopeType
from litestar.types import ASGIApp, HTTPScope, Receive, Scope, Send

from service.errors import BranchwiseError, Unauthenticated
from service.telemetry import metrics
from service.web.access import Authorizer, path_prefix
from service.web.admission import CLAIMS, Admission, Claims
from service.web.pages import sign_in_address
from service.web.problems import as_page, as_response
from service.web.responses import RawResponse
from service.web.sessions import COOKIE as SESSION_COOKIE
from service.web.sessions import Sessions
from service.web.viewer import AUTHORIZER, KEY_NAME, PAGE_PREFIXES, wants_page

# The path prefixes that ask a backend, and the `route` label that their refusals count under.
_DECISION_ROUTES = {"classify": "/classify", "v1": "/v1/systemone"}
# The routes of the API, among the console's prefixes, that change something.
_API_POSTS = ("/review/next", "/reports")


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
    """Refuses what the `Authorizer` does: with 401 or 403, or for a browser with a page."""

    def __init__(self, app: ASGIApp, authorizer: Authorizer, sessions: Sessions) -> None:
        self._app = app
        self._authorizer = authorizer
        self._sessions = sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        assert scope["type"] == ScopeType.HTTP  # the server has WebSockets and lifespan off
        prefix, headers = path_prefix(scope["path"]), dict(scope["headers"])
        values: Any = scope
        values[AUTHORIZER] = self._authorizer
        try:
            key = values[KEY_NAME] = await self._signed_in(scope) if b"cookie" in headers else None
            values[KEY_NAME] = self._authorizer.authorize(scope["method"], prefix, headers, key)
        except BranchwiseError as error:
            await _refuse(_refusal(error, scope), scope, receive, send)
            return
        await self._app(scope, receive, send)

    async def _signed_in(self, scope: HTTPScope) -> str | None:
        """A session can read the API, but can change things only by forms, which have a token."""
        path, prefix = scope["path"].rstrip("/"), path_prefix(scope["path"])
        is_form = prefix in PAGE_PREFIXES and path not in _API_POSTS
        if not self._authorizer.has_keys or prefix == "static":
            return None
        cookie = ASGIConnection[Any, Any, Any, Any](scope).cookies.get(SESSION_COOKIE, "")
        return await self._sessions.key_of(cookie) if is_form or scope["method"] == "GET" else None


def _refusal(error: BranchwiseError, scope: HTTPScope) -> RawResponse:
    if not wants_page(scope):
        response = as_response(error)
        if isinstance(error, Unauthenticated):
            response.headers["www-authenticate"] = 'Bearer realm="Branchwise"'
        return response
    if isinstance(error, Unauthenticated):
        return RawResponse(
            303, {"location": sign_in_address(scope), "cache-control": "no-store"}, b""
        )
    return as_page(error, scope)


async def _refuse(response: RawResponse, scope: Scope, receive: Receive, send: Send) -> None:
    if route := _DECISION_ROUTES.get(path_prefix(scope["path"])):
        metrics.series(metrics.REQUESTS, route, str(response.status)).inc()
    await response(scope, receive, send)
