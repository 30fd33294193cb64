"""In front of the application: access, turning away what we have no room for, and the short way
to `/classify`.

It is bare ASGI. A refusal that cost as much as an answer would shed no load, and the framework's
routing and rendering are a twelfth of a decision.
"""

from typing import Any, NamedTuple

import msgspec

from service.errors import BranchwiseError, Overloaded
from service.serving.decisions import DecisionService
from service.telemetry import metrics
from service.web.access import Authorizer
from service.web.admission import CLAIMS, Admission, Claims
from service.web.problems import as_response
from service.web.request_scope import attend
from service.web.routes.classify import classify_one

KEY_NAME = "branchwise.key"

# By the first part of the path: the route that a refusal is counted under.
_DECIDING = {"classify": "/classify", "v1": "/v1/systemone"}
_JSON = {"content-type": "application/json"}

_encode = msgspec.json.Encoder().encode


class _Request(NamedTuple):
    scope: Any
    receive: Any


class Door:
    def __init__(self, app: Any, decision_service: DecisionService, authorizer: Authorizer) -> None:
        self._app = app
        self._decision_service = decision_service
        self._authorizer = authorizer
        self._admission = Admission(decision_service.config)
        self._full = as_response(Overloaded(self._admission.no_place))

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        area = scope["path"].lstrip("/").partition("/")[0]
        route = _DECIDING.get(area)
        full = route and not self._admission.places
        if refusal := self._full if full else self._check_access(scope, area):
            if route:
                metrics.series(metrics.REQUESTS, route, str(refusal[0])).inc()
            await _respond(send, *refusal)
            return
        claims = scope[CLAIMS] = Claims(self._admission)
        try:
            if (scope["method"], scope["path"]) == ("POST", "/classify"):
                await _respond(send, *await self._classify(_Request(scope, receive)))
            else:
                await self._app(scope, receive, send)
        finally:
            claims.release()

    def _check_access(
        self, scope: dict[str, Any], area: str
    ) -> tuple[int, dict[str, str], bytes] | None:
        try:
            scope[KEY_NAME] = self._authorizer.admit(scope["method"], area, dict(scope["headers"]))
        except BranchwiseError as error:
            status, headers, body = as_response(error)
            if status == 401:
                scheme = "Basic" if area in ("review", "reports") else "Bearer"
                headers["www-authenticate"] = f'{scheme} realm="Branchwise"'
            return status, headers, body
        return None

    async def _classify(self, request: _Request) -> tuple[int, dict[str, str], bytes]:
        try:
            return (
                200,
                _JSON,
                _encode(await attend(self._decision_service, "/classify", request, classify_one)),
            )
        except Exception as error:
            return as_response(error)


async def _respond(send: Any, status: int, headers: dict[str, str], body: bytes) -> None:
    fields = [(name.encode(), value.encode()) for name, value in headers.items()]
    fields.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": fields})
    await send({"type": "http.response.body", "body": body})
