"""HTML pages, with headers that forbid caching, framing and loading from other sites."""

from jinja2 import ChoiceLoader, PackageLoader
from litestar import Response

from audits.report.page import PAGES, TEMPLATES

_templates = PAGES.overlay(loader=ChoiceLoader([PackageLoader("service.web"), TEMPLATES]))

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}


def page(template: str, status_code: int = 200, /, **values: object) -> Response[str]:
    return html(_templates.get_template(template).render(values), status_code)


def html(text: str, status_code: int = 200) -> Response[str]:
    return Response(text, media_type="text/html", headers=_HEADERS, status_code=status_code)
