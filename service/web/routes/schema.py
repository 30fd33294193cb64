"""The OpenAPI schema, and Swagger UI served from our own files."""

from importlib.metadata import distribution
from pathlib import Path

from litestar import Router, get
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import SwaggerRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.response import Redirect
from litestar.static_files import create_static_files_router

from service import VERSION


def router() -> Router:
    @get("/")
    async def home() -> Redirect:
        return Redirect("/schema")

    swagger = Path(str(distribution("swagger-ui-py").locate_file("swagger_ui/static")))
    files = create_static_files_router("/swagger", [swagger], include_in_schema=False)
    return Router("/", route_handlers=[home, files], include_in_schema=False)


def openapi_config(*, needs_key: bool) -> OpenAPIConfig:
    swagger_ui = SwaggerRenderPlugin(
        path="/",
        js_url="/swagger/swagger-ui-bundle.js",
        css_url="/swagger/swagger-ui.css",
        standalone_preset_js_url="/swagger/swagger-ui-standalone-preset.js",
        favicon='<link rel="icon" href="data:,">',
    )
    return OpenAPIConfig(
        "Branchwise",
        VERSION,
        render_plugins=[swagger_ui],
        components=Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")}),
        security=[{"key": []}] if needs_key else None,
    )
