"""What calamine leaves out of a sheet in one of Excel's files: number formats and formulas."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet

from service.files.number_formats import Formatting, Position, as_shown

_XLSX_SUFFIXES = (".xlsx", ".xlsm")
# An .xlsx file's styles match this if they use `0.00`, a percentage or a custom format with a zero.
_TELLING_FORMAT = re.compile(rb'numFmtId="(?:2|9|10)"|formatCode="[^"]*0')
# An .xlsb file's styles match this if a cell format (record 47, of 16 bytes) has any number format
# but the built-in ones for plain amounts, dates and text.
_TELLING_BINARY_FORMAT = re.compile(rb"(?s)\x2f\x10..(?![\x00\x01\x03-\x08\x0b-\x31]\x00)")

# Each number of a sheet, with its position and its format.
_Numbers = Iterator[tuple[Position, float, str]]


def read_formatting(path: Path, sheet: CalamineSheet) -> Formatting:
    cells = (cell for row in sheet.iter_rows() for cell in row)
    has_numbers = any(type(cell) in (int, float) for cell in cells)
    numbers = _READERS[path.suffix.lower()](path, sheet.name) if has_numbers else ()
    shown = {
        position: text
        for position, number, number_format in numbers
        if (text := as_shown(number, number_format))
    }
    return Formatting(shown, sheet.merged_cell_ranges, [*_uncalculated(path, sheet)])


def _uncalculated(path: Path, sheet: CalamineSheet) -> Iterator[Position]:
    """Yield each formula that a program has left for a spreadsheet to run, with no value or a 0."""
    if path.suffix.lower() not in _XLSX_SUFFIXES or not _awaits_calculation(path):
        return
    values = sheet.to_python(skip_empty_area=False)
    for (row, column), cell in _xlsx_cells(path, sheet.name, data_only=False):
        has_value = row < len(values) and column < len(values[row]) and values[row][column]
        if cell.data_type == "f" and not has_value:
            yield row, column


def _awaits_calculation(path: Path) -> bool:
    """Tell whether a formula has no value at all, or the workbook asks for all to be run."""
    asks = b'fullCalcOnLoad="1"' in _part(path, "workbook")
    formula = b"</f>" if asks else b"</f></c>"
    with zipfile.ZipFile(path) as archive:
        sheets = (name for name in archive.namelist() if Path(name).parent.name == "worksheets")
        return any(formula in archive.read(name) for name in sheets)


def _xlsx_numbers(path: Path, sheet: str) -> _Numbers:
    if _TELLING_FORMAT.search(_part(path, "styles")):
        for position, cell in _xlsx_cells(path, sheet, data_only=True):
            if type(cell.value) in (int, float):
                yield position, cell.value, cell.number_format


def _xlsx_cells(path: Path, sheet: str, *, data_only: bool) -> Iterator[tuple[Position, Any]]:
    """Yield the filled cells. Openpyxl is slow, so callers first check that they may matter."""
    import openpyxl  # imported lazily: it would slow the start of every command

    # Openpyxl warns of features that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        cells = openpyxl.load_workbook(file, read_only=True, data_only=data_only)[sheet]
        cells.reset_dimensions()  # Some programs write a wrong size.
        for row in cells.iter_rows():
            for cell in row:
                if cell.value is not None:
                    yield (cell.row - 1, cell.column - 1), cell


def _xls_numbers(path: Path, sheet: str) -> _Numbers:
    import xlrd  # imported lazily, as openpyxl is

    # Xlrd's log would go to standard output.
    with xlrd.open_workbook(path, io.StringIO(), formatting_info=True, on_demand=True) as book:
        for row, cells in enumerate(book.sheet_by_name(sheet).get_rows()):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_NUMBER:
                    number_format = book.format_map[book.xf_list[cell.xf_index].format_key]
                    yield (row, column), cell.value, number_format.format_str or ""


def _xlsb_numbers(path: Path, _sheet: str) -> _Numbers:
    # No maintained library says which cell of an .xlsb file has which format.
    if _TELLING_BINARY_FORMAT.search(_part(path, "styles")):
        raise ValueError("an .xlsb file may have only plain ones")
    return iter(())


def _part(path: Path, stem: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = (name for name in archive.namelist() if Path(name).stem == stem)
        return b"".join(map(archive.read, names))


_READERS: dict[str, Callable[[Path, str], _Numbers]] = {
    **dict.fromkeys(_XLSX_SUFFIXES, _xlsx_numbers),
    ".xlsb": _xlsb_numbers,
    ".xls": _xls_numbers,
}
SUFFIXES = tuple(_READERS)
