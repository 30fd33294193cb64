"""What calamine leaves out of an .ods sheet: how its numbers are shown, and its merged cells."""

import re
import zipfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from service.files.number_formats import Formatting, as_shown

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
# All but digits and the separators that follow them is fixed text.
_FIXED_TEXT = re.compile(r"[^\d.,]\D*")


def read_formatting(path: Path, sheet: str) -> Formatting:
    """Return a sheet's formatting. One element of the file may stand for many equal cells."""
    formatting = Formatting()
    for rows, row in _rows(path, sheet):
        columns = range(0)
        for cell in row:
            columns = _following(columns, cell.get(f"{_TABLE}number-columns-repeated"))
            if shown := _number_as_shown(cell):
                formatting.shown.update(dict.fromkeys(product(rows, columns), shown))
            if height := cell.get(f"{_TABLE}number-rows-spanned"):
                last_row = rows.start + int(height) - 1
                formatting.merges.append(((rows.start, columns.start), (last_row, columns.start)))
    return formatting


def _rows(path: Path, sheet: str) -> Iterator[tuple[range, Element]]:
    """Yield each row element of a sheet, with the indices of the rows that it stands for."""
    name, rows = None, range(0)
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, events=("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                name = element.get(f"{_TABLE}name")
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                if name == sheet:
                    rows = _following(rows, element.get(f"{_TABLE}number-rows-repeated"))
                    yield rows, element
                element.clear()


def _following(before: range, repeats: str | None) -> range:
    return range(before.stop, before.stop + int(repeats or 1))


def _number_as_shown(cell: Element) -> str | None:
    """Return a percentage or a code as `as_shown` does. A code's text implies its format."""
    kind, value = cell.get(f"{_OFFICE}value-type"), cell.get(f"{_OFFICE}value", "")
    if kind == "percentage":
        return as_shown(float(value), "0%")
    if kind != "float":
        return None
    text = cell.findtext(f"{_TEXT}p", "")
    number_format = _FIXED_TEXT.sub(r'"\g<0>"', re.sub(r"\d", "0", text))
    return text if as_shown(float(value), number_format) == text else None
