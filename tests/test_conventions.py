"""Rules about the source that the linters don't hold."""

import ast
import re
import sys
import tomllib
from importlib.metadata import distributions

from tests.rig.files import ROOT

PACKAGES = ("policies", "audits", "service")


def source_nodes():
    for package in PACKAGES:
        for path in sorted((ROOT / package).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_text())):
                yield path.relative_to(ROOT).as_posix(), node


def test_every_public_class_has_a_docstring():
    undocumented = [
        f"{path}: {node.name}"
        for path, node in source_nodes()
        if isinstance(node, ast.ClassDef)
        if not (node.name.startswith("_") or ast.get_docstring(node))
    ]
    assert undocumented == []


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def providers():
    """By module, the distribution that installs it. Several can share a top-level name."""
    found = {}
    for distribution in distributions():
        name = canonical(distribution.name)
        for line in (distribution.read_text("RECORD") or "").splitlines():
            if match := re.match(r"([\w/]+?)(/__init__)?\.(py|[\w.-]*so),", line):
                found[match[1].replace("/", ".")] = name
    return found


def imported_names():
    for _, node in source_nodes():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_project_declares_everything_that_it_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    installed, needed = providers(), set()
    for name in imported_names():
        if name.partition(".")[0] not in {*PACKAGES, *sys.stdlib_module_names}:
            while name not in installed and "." in name:
                name = name.rpartition(".")[0]
            needed.add(installed.get(name, name))
    assert {"aiohttp", "opentelemetry-api", "opentelemetry-sdk"} <= needed
    assert needed - set(map(canonical, project["dependencies"])) == set()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
