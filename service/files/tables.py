"""Tables as people save them: a workbook or any separator, a title on top, empty rows."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, islice, takewhile
from pathlib import Path
from statistics import median_high

from python_calamine import CalamineSheet

from service.errors import SetupError
from service.files import workbooks
from service.files.cells import unescape
from service.files.delimited import NO_SEPARATOR, SEPARATORS, Records, read_records, split_each
from service.files.doubts import warn
from service.files.markdown import FENCE, outside_fence
from service.files.number_formats import Formatting
from service.files.text import TextFile

_ROWS_ABOVE_HEADER = 30
_HEADINGS_SHOWN = 20
# A table in Markdown has a rule under its header.
_RULE = re.compile(r":?-+:?")


class NoHeader(SetupError):
    """No row has the headings that were looked for."""


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of one table row, and its line in the file."""

    line: int
    # The cells by column name, without the spaces around them.
    cells: dict[str, str]
    # The cells as they stand in the file.
    typed: list[str]
    # Whether the row has text to the right of the last heading.
    overhangs: bool
    # The reason why the cells can't be trusted, or None if they can.
    problem: str | None


@dataclass(frozen=True, slots=True)
class _Layout:
    """One way to read a file: a sheet, or a separator."""

    sheet: str
    separator: str
    # The first lines with their numbers, each split into cells by itself.
    top: list[tuple[int, list[str]]]
    records_after: Callable[[int], Records]
    # This is None for a sheet of a workbook.
    text_file: TextFile | None = None


@dataclass(frozen=True, slots=True)
class Table:
    """A table's headings. Its rows are read lazily, and can be read more than once."""

    path: Path
    # The headings as they stand in the file. `columns` has them as `column_name` spells them.
    headings: list[str]
    header_line: int
    _layout: _Layout

    @property
    def columns(self) -> list[str]:
        return [name for name in map(column_name, self.headings) if name]

    @property
    def separator(self) -> str:
        return self._layout.separator

    @property
    def text_file(self) -> TextFile | None:
        return self._layout.text_file

    @property
    def title_widths(self) -> list[int]:
        """The number of filled cells on each line above the header, or 0 down to any fence."""
        titles = takewhile(
            lambda numbered_line: numbered_line[0] < self.header_line, self._layout.top
        )
        fence_line = self._fence_line
        return [_width(cells) if line > fence_line else 0 for line, cells in titles]

    @property
    def _fence_line(self) -> int:
        """The line on which a Markdown fence opens above the header, or 0."""
        fences = (line for line, cells in self._layout.top if _is_fence(cells))
        return max((line for line in fences if line < self.header_line), default=0)

    def with_distinct_headings(self, needed: Collection[str]) -> "Table":
        """Return the table with repeated headings numbered. Raise if a needed one is repeated."""
        headings, taken = [], set(self.columns)
        seen = set[str]()
        for heading in self.headings:
            if (name := column_name(heading)) in seen and name:
                if name in needed:
                    where = f"{self.path}, line {self.header_line}"
                    raise SetupError(f'{where}: column "{name}" is repeated; rename one')
                number = next(n for n in count(2) if f"{name}_{n}" not in taken)
                taken.add(f"{name}_{number}")
                heading = f"{heading.strip()} {number}"
            seen.add(name)
            headings.append(heading)
        return replace(self, headings=headings)

    def unsplit(self) -> "Table":
        """Return the table with no separator if it is a text file of one column.

        A comma in such a file is then part of the text.
        """
        if self.headings[1:] or not self.text_file:
            return self
        records = partial(read_records, self.text_file, NO_SEPARATOR)
        return replace(self, _layout=replace(self._layout, records_after=records))

    def rows(self) -> Iterator[Row]:
        """Yield the rows, and raise at the first row that has a problem."""
        for row in self.all_rows():
            if row.problem:
                raise SetupError(f"{self.path}, line {row.line}: {row.problem}")
            yield row

    def all_rows(self) -> Iterator[Row]:
        """Yield even the rows with problems. Skip empty rows, repeated headers and Markdown."""
        names = [*map(column_name, self.headings)]
        rule_line = self.header_line + 1 if self.separator == "|" else None
        is_fenced, has_closed = bool(self._fence_line), False
        for line, typed, problem in self._layout.records_after(self.header_line):
            cells = [unescape(cell).strip() for cell in typed]
            if not any(cells) or _repeats(names, cells):
                continue
            if _is_fence(cells):
                has_closed = is_fenced and not has_closed
            elif has_closed:
                raise outside_fence(self.path, line)
            elif not _is_rule(cells, under_header=line == rule_line):
                yield _row(line, names, cells, [*map(unescape, typed)], problem)


def column_name(heading: str) -> str:
    """Normalise a heading, so that `Parent ID`, `parent_id` and `parent-id` are one name."""
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def read_table(
    path: Path,
    is_header: Callable[[Sequence[str]], bool],
    expected: Callable[[Sequence[str]], str],
    sheet: str | None = None,
) -> Table:
    """Return the table under the line that `is_header` accepts.

    In a workbook, the table comes from the only sheet that has such a line. If no line is accepted,
    `expected` is given the columns that were found, and says what is wanted for the error message.
    """
    layouts = _layouts(path, sheet)
    lines = [(layout, line, cells) for layout in layouts for line, cells in layout.top]
    # A title can look like a header, but the real header has the most columns.
    lines.sort(key=lambda candidate: (-_width(candidate[2]), candidate[1]))
    headers = [candidate for candidate in lines if is_header([*map(column_name, candidate[2])])]
    if not headers:
        likely = _likely_header(lines[0][0]) if lines else []
        seen = f"It seems to have {listed(likely)}" if lines else "It is empty"
        needed = expected([*map(column_name, likely)])
        raise NoHeader(f"{path}: found no header row that fits. {seen}; it needs {needed}")
    if len(sheets := {layout.sheet for layout, *_ in headers}) > 1:
        raise SetupError(
            f"{path}: the sheets {listed(sorted(sheets))} each have such a table; "
            "choose one with --sheet, or save it as a file of its own"
        )
    layout, line, headings = headers[0]
    if others := [other.sheet for other in layouts if other.sheet != layout.sheet]:
        warn(f"{path}: sheets without the right columns were left out: {listed(others)}.")
    return Table(path, [*map(unescape, headings)], line, layout)


def listed(headings: Iterable[str]) -> str:
    names = [f'"{heading.strip()[:40]}"' for heading in headings if heading.strip()]
    return ", ".join(names[:_HEADINGS_SHOWN]) + (", …" if names[_HEADINGS_SHOWN:] else "")


def _likely_header(layout: _Layout) -> list[str]:
    """Guess the header for an error message: the first line that is as wide as most lines.

    That rule passes over a title, and does not favour a row with a stray separator.
    """
    usual = median_high([width for _, cells in layout.top if (width := _width(cells))] or [0])
    return next(cells for _, cells in layout.top if _width(cells) >= usual)


def _layouts(path: Path, only: str | None) -> list[_Layout]:
    """Return the ways to read a file: one for each sheet, or one for each possible separator."""
    if path.suffix.lower() in workbooks.SUFFIXES:
        sheets = workbooks.read_sheets(path)
        if only and not any(name.casefold() == only.casefold() for name in sheets):
            raise SetupError(f'{path}: there is no sheet "{only}"; it has {listed(sheets)}')
        return [
            _sheet_layout(path, sheet)
            for name, sheet in sheets.items()
            if name.casefold() == (only or name).casefold()
        ]
    file = TextFile.read(path)
    top = [*islice(file.lines(), _ROWS_ABOVE_HEADER)]
    return [
        _Layout(
            "", separator, split_each(top, separator), partial(read_records, file, separator), file
        )
        for separator in SEPARATORS
    ]


def _sheet_layout(path: Path, sheet: CalamineSheet) -> _Layout:
    # Formats are slow to read, so they are read only for the chosen sheet, and only once.
    formatting = cache(partial(workbooks.read_formatting, path, sheet))

    def records_after(header_line: int) -> Records:
        workbooks.check_calculated(path, formatting(), header_line)
        rows = islice(workbooks.rows_of(sheet, formatting()), header_line, None)
        return ((line, cells, None) for line, cells in rows)

    top = [*islice(workbooks.rows_of(sheet, Formatting()), _ROWS_ABOVE_HEADER)]
    return _Layout(sheet.name, ",", top, records_after)


def _width(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _repeats(columns: list[str], cells: list[str]) -> bool:
    """Return whether a row repeats the header, perhaps with a byte order mark.

    This happens when files are joined end to end.
    """
    return len(cells) == len(columns) > 1 and all(
        column_name(cell.lstrip("\ufeff")) == name
        for cell, name in zip(cells, columns, strict=True)
    )


def _is_fence(cells: list[str]) -> bool:
    return _width(cells) == 1 and bool(FENCE.fullmatch("".join(cells).strip()))


def _is_rule(cells: list[str], *, under_header: bool) -> bool:
    """Return whether a row is the rule of a Markdown table.

    Under the header a rule may be as short as `|-|`, but elsewhere a short dash is a cell's value.
    """
    filled = [*filter(None, cells)]
    is_long = len(filled) > 1 and all("---" in cell for cell in filled)
    return (under_header or is_long) and all(map(_RULE.fullmatch, filled))


def _row(
    line: int, columns: list[str], cells: list[str], typed: list[str], problem: str | None
) -> Row:
    if not problem and any(cells[len(columns) :]):
        problem = (
            f"{len(cells)} cells under {len(columns)} columns; "
            "put quotes around a cell that holds the separator"
        )
    cells += [""] * (len(columns) - len(cells))
    named = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
    overhangs = any(cells[columns.index(next(reversed(named))) + 1 :])
    return Row(line, named, typed, overhangs, problem)
