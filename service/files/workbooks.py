"""The sheets of a workbook, with each cell as text."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from service.errors import SetupError
from service.files import excel, opendocument
from service.files.number_formats import Formatting
from service.files.text import MAX_BYTES, check_size

SUFFIXES = (*excel.SUFFIXES, ".ods")

# A workbook is read whole, and takes many times its size in memory.
_MOST_BYTES = 64 * 2**20


def read_sheets(path: Path) -> dict[str, CalamineSheet]:
    """Return the sheets that are visible and not empty, by name."""
    check_size(path, _MOST_BYTES)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                    raise SetupError(
                        f"{path}: it unpacks to over {MAX_BYTES >> 20} MiB; save it as CSV"
                    )
        with CalamineWorkbook.from_path(path) as workbook:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
            merged = path.suffix.lower() in excel.SUFFIXES
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=merged) for name in names
            }
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise SetupError(f"{path}: the workbook can't be read ({error}); save it as CSV") from None
    return {name: sheet for name, sheet in sheets.items() if sheet.height}


def read_formatting(path: Path, sheet: CalamineSheet) -> Formatting:
    """Return a sheet's formatting. Without it a code would lose its zeros, so a failure raises."""
    try:
        if path.suffix.lower() in excel.SUFFIXES:
            return excel.read_formatting(path, sheet)
        return opendocument.read_formatting(path, sheet.name)
    # The readers of formats are stricter than calamine, and raise errors of many kinds.
    except Exception as error:
        raise SetupError(
            f"{path}: its number formats can't be read ({error}), so a number that shows as 00501 "
            "would be 501; save it as CSV or as a new .xlsx file"
        ) from None


def check_calculated(path: Path, formatting: Formatting, header_line: int) -> None:
    """Raise if a formula under the header has no saved value."""
    for row, column in formatting.uncalculated:
        if row >= header_line:
            raise SetupError(
                f"{path}, line {row + 1}: the formula in column {column + 1} has no saved value, "
                "as when a program wrote the file; recalculate it in a spreadsheet, and save it"
            )


def rows_of(sheet: CalamineSheet, formatting: Formatting) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's cells, with the row number that the spreadsheet shows.

    A merged cell's text is repeated in each of its rows.
    """
    _, margin = sheet.start or (0, 0)
    merges = _merges_down(formatting, margin)
    # For each column, this holds the last row and the text of its latest merged cell.
    carried: dict[int, tuple[int, str]] = {}
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, row in enumerate(rows):
        cells = [
            formatting.shown.get((index, column)) or _as_text(cell)
            for column, cell in enumerate(row, margin)
        ]
        for column, (last, text) in carried.items():
            if index <= last:
                cells[column] = text
        for column, last in merges.get(index, ()):
            if 0 <= column < len(cells):
                carried[column] = last, cells[column]
        yield index + 1, cells


def _merges_down(formatting: Formatting, margin: int) -> dict[int, list[tuple[int, int]]]:
    """Return the merged cells by their first row, each as its column and its last row.

    Columns are counted from `margin`, the first that is read.
    """
    merges = defaultdict(list)
    for (first, column), (last, _) in formatting.merges:
        merges[first].append((column - margin, last))
    return merges


def _as_text(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.0f}" if value.is_integer() else f"{value:.15g}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).replace("\r\n", "\n")
