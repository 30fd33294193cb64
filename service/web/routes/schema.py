"""The OpenAPI schema, and Swagger UI served from our own files."""

import copy
from http import HTTPStatus
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from litestar import Router, get
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin, SwaggerRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.response import Redirect
from litestar.static_files import create_static_files_router

from service import VERSION
from service.config.operations import Access
from service.web.access import is_public, path_prefix, role_for
from service.web.bodies import AnyRequest
from service.web.problems import MEDIA_TYPE


def router() -> Router:
    @get("/")
    async def home() -> Redirect:
        return Redirect("/schema")

    swagger = Path(str(distribution("swagger-ui-py").locate_file("swagger_ui/static")))
    files = create_static_files_router("/swagger", [swagger], include_in_schema=False)
    return Router("/", route_handlers=[home, files], include_in_schema=False)


def openapi_config(access: Access) -> OpenAPIConfig:
    class _Swagger(SwaggerRenderPlugin):
        def render(self, request: AnyRequest, openapi_schema: dict[str, Any]) -> bytes:
            return super().render(request, _with_roles(openapi_schema, access))

    class _Json(JsonRenderPlugin):
        def render(self, request: AnyRequest, openapi_schema: dict[str, Any]) -> bytes:
            return super().render(request, _with_roles(openapi_schema, access))

    swagger_ui = _Swagger(
        path="/",
        js_url="/swagger/swagger-ui-bundle.js",
        css_url="/swagger/swagger-ui.css",
        standalone_preset_js_url="/swagger/swagger-ui-standalone-preset.js",
        favicon='<link rel="icon" href="data:,">',
    )
    return OpenAPIConfig(
        "Branchwise",
        VERSION,
        render_plugins=[swagger_ui, _Json()],
        components=Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")}),
    )


def _with_roles(schema: dict[str, Any], access: Access) -> dict[str, Any]:
    """Access is checked in middleware, of which the routes' own descriptions know nothing."""
    schema = copy.deepcopy(schema)
    problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for path, operations in schema["paths"].items():
        if not (role := role_for(path_prefix(path))):
            continue
        for operation in operations.values():
            needs = f"Where the config has keys, this needs the role `{role}`."
            operation["description"] = f"{operation.get('description', '')}\n\n{needs}".strip()
            operation["x-role"] = role
            if access.keys and not is_public(access, role):
                operation["security"] = [{"key": [role]}]
            for status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                response = {"description": status.phrase, "content": problem}
                operation["responses"][str(status.value)] = response
    return schema
