"""A report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from audits.report.extents import covered
from audits.report.words import is_decimal
from audits.results import Report

TEMPLATES = PackageLoader("audits.report")

PAGES = Environment(
    loader=TEMPLATES,
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
PAGES.tests["decimal"] = is_decimal
PAGES.filters["covered"] = covered


def references(report: Report) -> list[str]:
    """The inputs that the page quotes. The report has only their references."""
    flipped = report.stability.flipped if report.stability else []
    return [*(example[0] for branch in report.branches for example in branch.examples), *flipped]


def render(report: Report, charts: Mapping[str, str], inputs: Mapping[str, str]) -> str:
    return PAGES.get_template("report.html").render(report=report, charts=charts, inputs=inputs)
