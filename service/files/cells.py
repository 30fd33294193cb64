"""Keeping a spreadsheet from running a cell, in a way that reading undoes exactly."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]\d+([.,]\d+)?")


def escape(cell: str) -> str:
    """A leading apostrophe makes it text. One that would be taken for that gets another."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape(cell[1:]) == cell else cell
