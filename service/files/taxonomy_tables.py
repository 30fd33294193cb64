"""A taxonomy written as a table: a row for each node, or a column for each level."""

import re
from collections.abc import Sequence
from pathlib import Path

from policies.taxonomy import SEPARATOR, Outline
from service.errors import SetupError
from service.files.tables import Row, Table, read_table

_ID = ("id", "unique_id", "node_id", "category_id", "code", "key")
_PARENT = ("parent", "parent_id", "parent_code", "parent_key", "parent_name")
_NAME = ("name", "label", "title", "category", "category_name")
_NOT_LEVELS = (*_ID, "description", "note", "notes", "comment", "comments")
_NUMBERED_LEVEL = re.compile(r"(?:level|tier|lvl|l|category|cat|depth)_?(\d+)")
_NAMED_LEVEL = re.compile(
    r"(?:sub_?)*(?:area|branch|category|child|class|coarse|department|domain|fine|group|intent"
    r"|label|leaf|parent|section|topic|type)"
)
_EXPECTED = 'columns "id", "parent" and "name", or a column for each level: "level 1", "level 2", …'


def outline_from_table(path: Path) -> Outline:
    table = read_table(path, _is_header, _EXPECTED)
    return _from_links(path, table) if _has_links(table.columns) else _from_levels(path, table)


def _is_header(columns: Sequence[str]) -> bool:
    return _has_links(columns) or bool(_levels(columns))


def _first(names: Sequence[str], columns: Sequence[str]) -> str:
    return next((name for name in names if name in columns), "")


def _has_links(columns: Sequence[str]) -> bool:
    # Without ids, "parent, label" is a table of two levels, and "parent, name" links by name.
    names = _NAME if _first(_ID, columns) else ("name",)
    return bool(_first(_PARENT, columns) and _first(names, columns))


def _levels(columns: Sequence[str]) -> list[str]:
    numbered = {
        int(match[1]): name for name in columns if (match := _NUMBERED_LEVEL.fullmatch(name))
    }
    if numbered:
        return [numbered[number] for number in sorted(numbered)]
    levels = [name for name in columns if name and name not in _NOT_LEVELS]
    # Any row of labels could pass for a header if one known word were enough.
    return levels if all(_NAMED_LEVEL.fullmatch(name) for name in levels) else []


def _from_links(path: Path, table: Table) -> Outline:
    name_column, parent_column = _first(_NAME, table.columns), _first(_PARENT, table.columns)
    id_column = _first(_ID, table.columns) or name_column

    def error(row: Row, problem: str) -> SetupError:
        return SetupError(f"{path}, line {row.line}: {problem}")

    rows: dict[str, Row] = {}
    for row in table.rows:
        key = row.cells[id_column]
        if not key or not row.cells[name_column]:
            raise error(row, f'the "{name_column if key else id_column}" cell is empty; fill it in')
        if key in rows:
            raise error(row, f'id "{key}" is repeated from line {rows[key].line}; change one')
        rows[key] = row

    root = Outline()
    nodes = {key: Outline(row.cells.get("description") or None) for key, row in rows.items()}
    for key, row in rows.items():
        name, parent = row.cells[name_column], row.cells[parent_column]
        if parent and parent not in nodes:
            remedy = "add a row with that id, or leave the cell empty for a top-level label"
            raise error(row, f'unknown parent "{parent}" of "{name}"; {remedy}')
        siblings = (nodes[parent] if parent else root).children
        if name in siblings:
            raise error(row, f'"{name}" is repeated under one parent; merge or rename it')
        siblings[name] = nodes[key]

    reached = [root]
    for node in reached:
        reached += node.children.values()
    rooted = set(map(id, reached))
    if stranded := next((key for key, node in nodes.items() if id(node) not in rooted), None):
        trail: dict[str, None] = {}
        while stranded not in trail:
            trail[stranded] = None
            stranded = rows[stranded].cells[parent_column]
        cycle = [*list(trail)[list(trail).index(stranded) :][:10], stranded]
        remedy = "give one of them another parent, or none"
        raise error(rows[stranded], f"the parents form a cycle ({' → '.join(cycle)}); {remedy}")
    return root


def _from_levels(path: Path, table: Table) -> Outline:
    levels = _levels(table.columns)
    paths = PathCollector(path)
    above: list[str] = []
    for row in table.rows:
        names = [row.cells[level] for level in levels]
        while names and not names[-1]:
            names.pop()
        # Merged cells export as blanks under the first of their rows.
        blanks = next((depth for depth, name in enumerate(names) if name), 0)
        names[: min(blanks, len(above))] = above[:blanks]
        paths.add(row.line, names, row.cells.get("description") or None)
        above = names
    return paths.root


class PathCollector:
    """Builds a tree from whole paths. A parent needs no line of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = Outline()
        self._lines: dict[tuple[str, ...], int] = {}

    def add(self, line: int, names: Sequence[str], description: str | None = None) -> None:
        where = f'{self.path}, line {line}: "{SEPARATOR.join(names)}"'
        if not names or not all(names):
            raise SetupError(f"{where} has an empty level; name it or remove it")
        if (first := self._lines.setdefault(tuple(names), line)) != line:
            raise SetupError(f"{where} is repeated from line {first}; remove one")
        node = self.root
        for name in names:
            node = node.children.setdefault(name, Outline())
        node.description = description
