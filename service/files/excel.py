"""The formatting of a sheet in one of Excel's files. Calamine reads no number formats."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from python_calamine import CalamineSheet

from service.files.number_formats import Formatting, Position, as_shown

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
    return Formatting(shown, sheet.merged_cell_ranges)


def _xlsx_numbers(path: Path, sheet: str) -> _Numbers:
    # Openpyxl is slow, so it reads only a workbook whose formats may matter.
    if not _TELLING_FORMAT.search(_styles(path)):
        return
    import openpyxl  # imported lazily: it would slow the start of every command

    # Openpyxl warns of features that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        cells = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()  # Some programs write a wrong size.
        for row in cells.iter_rows():
            for cell in row:
                if type(cell.value) in (int, float):
                    yield (cell.row - 1, cell.column - 1), cell.value, cell.number_format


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
    if _TELLING_BINARY_FORMAT.search(_styles(path)):
        raise ValueError("an .xlsb file may have only plain ones")
    return iter(())


def _styles(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = (name for name in archive.namelist() if Path(name).stem == "styles")
        return b"".join(map(archive.read, names))


_READERS: dict[str, Callable[[Path, str], _Numbers]] = {
    ".xlsx": _xlsx_numbers,
    ".xlsm": _xlsx_numbers,
    ".xlsb": _xlsb_numbers,
    ".xls": _xls_numbers,
}
SUFFIXES = tuple(_READERS)
