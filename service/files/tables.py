"""Delimited tables as people save them: any separator, a title on top, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from service.errors import SetupError
from service.files.text import MAX_BYTES, read_text

_SEPARATORS = ",\t;|"
_ROWS_ABOVE_HEADER = 30

csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of one table row, and its line in the file."""

    line: int
    cells: dict[str, str]
    # Whether it has text to the right of the last heading.
    overhangs: bool


@dataclass(frozen=True, slots=True)
class Table:
    """A delimited file's headings, and the rows under them."""

    columns: list[str]
    rows: list[Row]
    header_line: int
    # How many cells are filled on each line above the header.
    title_widths: list[int]


def column_name(heading: str) -> str:
    """`Parent ID`, `parent_id` and `parent-id` are one name."""
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool], expected: str) -> Table:
    """Read the rows under the first line that `is_header` accepts."""
    text = read_text(path)
    headers = [
        (line, columns, separator)
        for separator in _SEPARATORS
        for line, columns in _first_lines(text, separator)
        if is_header(columns)
    ]
    if not headers:
        raise SetupError(f"{path}: found no header row; it needs {expected}")
    # A title can look like a header, but the real one has the most columns.
    line, columns, separator = max(headers, key=lambda found: (sum(map(bool, found[1])), -found[0]))
    if repeated := next((name for name in columns if name and columns.count(name) > 1), None):
        raise SetupError(f'{path}, line {line}: column "{repeated}" is repeated; rename one')
    rows = [
        _row(path, number, columns, cells)
        for number, cells in _records(path, text, separator, after=line)
        if any(cells) and not _repeats(columns, cells)
    ]
    titles = islice(_first_lines(text, separator), line - 1)
    widths = [sum(map(bool, cells)) for _, cells in titles]
    return Table([name for name in columns if name], rows, line, widths)


def _first_lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(islice(io.StringIO(text), _ROWS_ABOVE_HEADER), 1):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        yield number, [column_name(cell) for cell in cells]


def _records(path: Path, text: str, separator: str, after: int) -> Iterator[tuple[int, list[str]]]:
    # Tab-separated files rarely quote, so there a stray quote within a line is only text.
    bare = separator == "\t" and _has_stray_quotes(text)
    reader = csv.reader(
        islice(io.StringIO(text), after, None),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if bare else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    line = after + 1
    try:
        for cells in reader:
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                raise SetupError(
                    f"{path}, line {line}: a quote here pairs with one on line "
                    f"{after + reader.line_num}, and would swallow the rows between; "
                    "remove it, or save the file as CSV"
                )
            yield line, [cell.strip() for cell in cells]
            line = after + reader.line_num + 1
    except csv.Error:
        raise SetupError(
            f"{path}, line {line}: a quoted cell is not closed where it should be; "
            'put the whole cell in quotes, and write a quote inside it as ""'
        ) from None


def _has_stray_quotes(text: str) -> bool:
    try:
        for _ in csv.reader(io.StringIO(text), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return True
    return False


def _repeats(columns: list[str], cells: list[str]) -> bool:
    """Files joined end to end repeat their header."""
    return len(cells) == len(columns) > 1 and all(
        column_name(cell) == name for cell, name in zip(cells, columns, strict=True)
    )


def _row(path: Path, line: int, columns: list[str], cells: list[str]) -> Row:
    if any(cells[len(columns) :]):
        raise SetupError(
            f"{path}, line {line}: {len(cells)} cells under {len(columns)} columns; "
            "put quotes around a cell that holds the separator"
        )
    cells += [""] * (len(columns) - len(cells))
    named = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
    return Row(line, named, overhangs=any(cells[columns.index(next(reversed(named))) + 1 :]))
