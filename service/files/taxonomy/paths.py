"""A taxonomy written as whole paths, one to a line or to a row."""

import re
from collections.abc import Sequence
from pathlib import Path

from policies.taxonomy import SEPARATOR, NodeSpec
from service.errors import SetupError
from service.files.columns import is_header
from service.files.tables import FENCE, column_name
from service.files.taxonomy.names import label_name, loose_spelling
from service.files.text import read_text

_WHOLE_PATHS = 'write each whole path, as in "billing > refund"'
# What Google and Shopify put before each path.
_IDS = re.compile(r"^\s*\d+ - "), re.compile(r"^\s*\S*\d\S*\s+:\s+")
_OTHER_NOTATIONS = {
    r"^#(?!\d)|\s#\s": 'is not a comment; a comment is a whole line that starts with "# "',
    r"[^\s>] *\t\s*[^\s>]": "has a tab between cells; name a table .tsv",
    r"[-=]>|^[^>]*[→›»][^>]*$": f"has an arrow; {_WHOLE_PATHS}",  # noqa: RUF001
    r"^[-*•]\s": f"has a bullet; {_WHOLE_PATHS}",
}


def spec_from_lines(path: Path) -> NodeSpec:
    lines = {
        number: line.rstrip()
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if line.strip() and not (re.match(r"\s*#(\s|$)", line) or FENCE.fullmatch(line.strip()))
    }
    for prefix in _IDS:
        if lines and all(map(prefix.match, lines.values())):
            lines = {number: prefix.sub("", line) for number, line in lines.items()}
    if not any(">" in line for line in lines.values()):
        lines = {number: line.replace("::", SEPARATOR) for number, line in lines.items()}
    _refuse_other_notations(path, lines)
    paths = PathCollector(path)
    for number, line in lines.items():
        paths.add(number, line.split(">"))
    return paths.root


def _refuse_other_notations(path: Path, lines: dict[int, str]) -> None:
    margin = min(map(_indent, lines.values()), default=0)
    tops = {line.split(">")[0].strip() for line in lines.values() if _indent(line) == margin}
    for index, (number, line) in enumerate(lines.items()):
        text = line.strip()
        problems = [why for pattern, why in _OTHER_NOTATIONS.items() if re.search(pattern, text)]
        # Indenting a path that is whole anyway does no harm.
        if text.split(">")[0].strip() not in tops:
            problems.append(f"is indented; {_WHOLE_PATHS}, with no indent")
        cells = [column_name(cell) for cell in re.split("[,;|]", text)]
        if index == 0 and len(cells) > 1 and is_header(cells):
            problems.append("is the header of a table; name a table .csv")
        if problems:
            raise SetupError(
                f'{path}, line {number}: "{text}" {problems[0]} '
                "(a label that is really spelled so needs a .csv, .yaml or .json file)"
            )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class PathCollector:
    """Builds a tree from whole paths. A parent needs no line of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = NodeSpec()
        self._lines: dict[tuple[str, ...], int] = {}
        self._first_spellings: dict[tuple[int, str], tuple[str, int]] = {}

    def add(self, line: int, typed: Sequence[str]) -> NodeSpec:
        names = tuple(map(label_name, typed))
        where = f'{self.path}, line {line}: "{SEPARATOR.join(names)}"'
        if not names or not all(names):
            raise SetupError(f"{where} has an empty level; name it or remove it")
        if (first := self._lines.setdefault(names, line)) != line:
            raise SetupError(f"{where} is repeated from line {first}; remove one")
        node = self.root
        for depth, name in enumerate(names, 1):
            loose = (id(node), loose_spelling(name))
            spelling, first = self._first_spellings.setdefault(loose, (name, line))
            # Two leaves may differ in case alone, but a parent is retyped on every line.
            if spelling != name and (depth < len(names) or node.children[spelling].children):
                raise SetupError(
                    f'{where} has "{name}" where line {first} has "{spelling}"; '
                    "spell them alike, or use a .yaml or .json tree if they are two labels"
                )
            node = node.children.setdefault(name, NodeSpec())
        return node
