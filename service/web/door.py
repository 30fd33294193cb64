"""In front of the application: access, and turning away what we have no room for.

It is bare ASGI, since a refusal that cost as much as an answer would shed no load.
"""

from typing import Any

from service.errors import BranchwiseError, Overloaded
from service.telemetry import metrics
from service.web.access import Guard
from service.web.problems import as_response

KEY_NAME = "branchwise.key"

# By the first part of the path: the route that a refusal is counted under.
_DECIDING = {"classify": "/classify", "v1": "/v1/systemone"}


class Door:
    def __init__(self, app: Any, guard: Guard, max_requests: int) -> None:
        self._app = app
        self._guard = guard
        self._room = max_requests
        self._full = _messages(
            Overloaded(f"{max_requests:,} requests are in progress, which is max_requests"), ""
        )

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        area = scope["path"].lstrip("/").partition("/")[0]
        route = _DECIDING.get(area)
        if route and not self._room:
            await _refuse(send, self._full, route)
            return
        try:
            scope[KEY_NAME] = self._guard.admit(scope["method"], area, dict(scope["headers"]))
        except BranchwiseError as error:
            await _refuse(send, _messages(error, area), route)
            return
        self._room -= bool(route)
        try:
            await self._app(scope, receive, send)
        finally:
            self._room += bool(route)


def _messages(error: BranchwiseError, area: str) -> tuple[dict[str, Any], dict[str, Any]]:
    status, headers, body = as_response(error)
    if status == 401:
        for_people = area in ("review", "reports")
        headers["www-authenticate"] = f'{"Basic" if for_people else "Bearer"} realm="Branchwise"'
    headers["content-length"] = str(len(body))
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    return (
        {"type": "http.response.start", "status": status, "headers": encoded},
        {"type": "http.response.body", "body": body},
    )


async def _refuse(send: Any, messages: tuple[dict[str, Any], ...], route: str | None) -> None:
    if route:
        metrics.series(metrics.REQUESTS, route, str(messages[0]["status"])).inc()
    for message in messages:
        await send(message)
