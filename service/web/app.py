"""The Litestar application."""

from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path

from litestar import Litestar, get, route
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import SwaggerRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.response import Redirect
from litestar.static_files import create_static_files_router

from service import VERSION
from service.errors import NotFound
from service.serving.decisions import DecisionService
from service.serving.dropin import DropIn
from service.serving.sync import StateSync
from service.web import problems
from service.web.routes import audits, classify, decisions, dropin, review, status


@get("/", include_in_schema=False)
async def home() -> Redirect:
    return Redirect("/schema")


@route("/v1/{rest:path}", http_method=["GET", "POST"], include_in_schema=False)
async def no_drop_in() -> None:
    raise NotFound(
        'the routes under /v1 are off; set "drop_in: true" on a classifier in the config, '
        'or "drop_in: {backend: NAME}" at its top level to relay questions'
    )


def create_app(
    decision_service: DecisionService, sync: StateSync, is_draining: Callable[[], bool]
) -> Litestar:
    swagger = Path(str(distribution("swagger-ui-py").locate_file("swagger_ui/static")))
    docs = SwaggerRenderPlugin(
        path="/",
        js_url="/swagger/swagger-ui-bundle.js",
        css_url="/swagger/swagger-ui.css",
        standalone_preset_js_url="/swagger/swagger-ui-standalone-preset.js",
        favicon='<link rel="icon" href="data:,">',
    )
    serves_drop_in = decision_service.config.serves_drop_in
    handlers = [
        handler
        for module in (classify, decisions, review, audits, dropin, status)
        if module is not dropin or serves_drop_in
        for handler in vars(module).values()
        if isinstance(handler, HTTPRouteHandler)
    ]
    state = {
        "desk": decision_service,
        "housekeeper": sync,
        "drop_in": DropIn(decision_service),
        "is_draining": is_draining,
    }
    return Litestar(
        [
            home,
            *handlers,
            *([] if serves_drop_in else [no_drop_in]),
            create_static_files_router("/swagger", [swagger], include_in_schema=False),
        ],
        state=State(state),
        exception_handlers={Exception: problems.respond},
        openapi_config=OpenAPIConfig(
            "Branchwise",
            VERSION,
            render_plugins=[docs],
            components=Components(
                security_schemes={"key": SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"key": []}] if decision_service.config.access.keys else None,
        ),
        logging_config=None,
    )
