"""What calamine leaves out of an .ods sheet: its numbers' text, its merges and its formulas."""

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
# Many countries write an amount with points between its thousands.
_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}(\.\d{3})+(?![\d.])")


def read_formatting(path: Path, sheet: str) -> Formatting:
    """Return a sheet's formatting. One element of the file may stand for many equal cells."""
    formatting = Formatting()
    for rows, row in _rows(path, sheet):
        columns = range(0)
        for cell in row:
            columns = _following(columns, cell.get(f"{_TABLE}number-columns-repeated"))
            if shown := _number_as_shown(cell):
                formatting.shown.update(dict.fromkeys(product(rows, columns), shown))
            if _is_uncalculated(cell):
                formatting.uncalculated.append((rows.start, columns.start))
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


def _is_uncalculated(cell: Element) -> bool:
    """Tell a formula with no saved result. Even an empty result has a paragraph or a value."""
    has_result = len(cell) or any(name.endswith("value") for name in cell.attrib)
    return f"{_TABLE}formula" in cell.attrib and not has_result


def _number_as_shown(cell: Element) -> str | None:
    """Return a percentage, or the text of a number that is no amount and is not rounded."""
    kind = cell.get(f"{_OFFICE}value-type")
    if kind not in ("float", "percentage"):
        return None
    number, text = float(cell.attrib[f"{_OFFICE}value"]), cell.findtext(f"{_TEXT}p", "")
    if kind == "percentage":
        return as_shown(number, "0%")
    is_amount = "," in text or (number >= 1000 and _THOUSANDS.search(text))
    is_rounded = _significant_digits(text) != _significant_digits(f"{number:.15g}")
    return None if is_amount or is_rounded else text


def _significant_digits(text: str) -> str:
    return re.sub(r"\D", "", text).strip("0")
