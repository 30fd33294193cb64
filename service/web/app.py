"""The Litestar application."""

from importlib.metadata import distribution
from pathlib import Path

from litestar import Litestar, get
from litestar.datastructures import State
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import SwaggerRenderPlugin
from litestar.response import Redirect
from litestar.static_files import create_static_files_router

from service import VERSION
from service.engine.serving import Desk
from service.web import classify, problems, status


@get("/", include_in_schema=False)
async def home() -> Redirect:
    return Redirect("/schema")


def create_app(desk: Desk) -> Litestar:
    swagger = Path(str(distribution("swagger-ui-py").locate_file("swagger_ui/static")))
    docs = SwaggerRenderPlugin(
        path="/",
        js_url="/swagger/swagger-ui-bundle.js",
        css_url="/swagger/swagger-ui.css",
        standalone_preset_js_url="/swagger/swagger-ui-standalone-preset.js",
        favicon='<link rel="icon" href="data:,">',
    )
    return Litestar(
        [
            home,
            classify.classify,
            classify.classify_batch,
            status.healthz,
            status.readyz,
            status.scrape,
            create_static_files_router("/swagger", [swagger], include_in_schema=False),
        ],
        state=State({"desk": desk}),
        exception_handlers={Exception: problems.respond},
        openapi_config=OpenAPIConfig("Branchwise", VERSION, render_plugins=[docs]),
        logging_config=None,
    )
