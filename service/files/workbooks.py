"""The sheets of a workbook, with each cell as text."""

import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from service.errors import SetupError
from service.files.text import MAX_BYTES, check_size

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

# A workbook is read whole, and takes many times its size in memory.
_MOST_BYTES = 64 * 2**20


def read_sheets(path: Path) -> dict[str, CalamineSheet]:
    """Those that are visible and not empty, by name."""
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
                one.name
                for one in workbook.sheets_metadata
                if one.visible == SheetVisibleEnum.Visible
            ]
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names
            }
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise SetupError(f"{path}: the workbook can't be read ({error}); save it as CSV") from None
    return {name: sheet for name, sheet in sheets.items() if sheet.height}


def rows_of(sheet: CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    """Each with the number that the spreadsheet shows."""
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, [*map(_as_shown, row)]


def _as_shown(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value).replace("\r\n", "\n")
