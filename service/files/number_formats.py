"""How a sheet shows its cells, where that changes their text: `00000` makes `00501` of 501."""

import re
from dataclasses import dataclass, field

# A token is text in quotes, an escaped character, or a symbol that stands for itself or a digit.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|([-/() .0])')
_TEXT = re.compile(r'"[^"]*"|\\.')
# Outside fixed text, these give a cell its colour, locale or padding.
_LAYOUT = re.compile(rf"({_TEXT.pattern})|\[[^]<=>]*]|[_*].")

# A cell's row and column, both counted from 0 at A1.
Position = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Formatting:
    """What a sheet shows, beyond the values of its cells."""

    # The text of each number that is formatted as a code or a percentage.
    shown: dict[Position, str] = field(default_factory=dict)
    # The first and the last position of each merged cell.
    merges: list[tuple[Position, Position]] = field(default_factory=list)
    # The formulas whose values were never saved, and which so read as empty cells or as 0.
    uncalculated: list[Position] = field(default_factory=list)


def as_shown(number: float, number_format: str) -> str | None:
    """Return a percentage with its sign, or a code as its format of zeros and fixed text shows it.

    Return None for any other format, for a negative code, or if the format would round.
    """
    pattern = _LAYOUT.sub(r"\1", number_format.split(";")[0]).lstrip("#")
    symbols = _TEXT.sub("", pattern)
    if "%" in symbols:
        return f"{number * 100:.15g}%"
    whole, _, fraction = symbols.partition(".")
    rounded = f"{number:.{fraction.count('0')}f}"
    if _TOKEN.sub("", pattern) or "0" not in whole or number < 0 or float(rounded) != number:
        return None
    places = symbols.count("0")
    digits = rounded.replace(".", "").zfill(places)
    # The first zero takes the digits for which the format has no place.
    first = len(digits) - places + 1
    filling = iter([digits[:first], *digits[first:]])
    return "".join(
        next(filling) if symbol == "0" else quoted + escaped + symbol
        for quoted, escaped, symbol in _TOKEN.findall(pattern)
    )
