"""Inputs, with or without labels, from CSV, TSV or JSON Lines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from policies.renames import leaf_by_any_name
from policies.taxonomy import SEPARATOR, Node, Taxonomy, UnknownLabel, loosen
from service.errors import SetupError
from service.files.tables import column_name, read_table
from service.files.text import read_text

_INPUT = ("text", "input", "utterance", "query", "message", "sentence")
_LABEL = ("label", "gold", "intent", "category", "class")


@dataclass(frozen=True, slots=True)
class Example:
    """One row of a data file: an input, and its label if it has one."""

    line: int
    input: str | dict[str, Any]
    label: str
    # The other columns.
    segments: dict[str, str]

    @property
    def ref(self) -> str:
        return f"line {self.line}"


def read_examples(path: Path, *, labelled: bool) -> list[Example]:
    examples = []
    for line, fields in _records(path, labelled):
        where = f"{path}, line {line}"
        if labelled and {"label", "gold"} <= fields.keys():
            raise SetupError(
                f'{where}: either "label" or "gold" could be the truth; rename the other'
            )
        value = fields.pop(_column(_INPUT, list(fields)), None)
        label = _cell(fields.pop(_column(_LABEL, list(fields)), None))
        if not isinstance(value, str | dict | None):
            raise SetupError(f'{where}: "text" must be a string or an object; put it in quotes')
        if not (value.strip() if isinstance(value, str) else value) or value is None:
            raise SetupError(f'{where}: "text" is empty or missing; fill it in or remove the row')
        if labelled and not label:
            raise SetupError(f'{where}: "label" is empty or missing; fill it in or remove the row')
        if isinstance(fields.get("segments"), dict):
            fields |= fields.pop("segments")
        segments = {name: cell for name, other in fields.items() if (cell := _cell(other))}
        examples.append(Example(line, value, label, segments))
    if not examples:
        raise SetupError(f"{path}: the file has no rows")
    return examples


def read_labelled(path: Path, taxonomy: Taxonomy) -> list[tuple[Example, Node]]:
    return [(row, leaf) for row, leaf in read_labelled_or_none(path, taxonomy, None) if leaf]


def read_labelled_or_none(
    path: Path, taxonomy: Taxonomy, none: str | None
) -> list[tuple[Example, Node | None]]:
    """`none` is the label of rows that fit no leaf."""
    pairs, find = [], cache(partial(leaf_by_any_name, taxonomy))
    for example in read_examples(path, labelled=True):
        fits_nothing = none is not None and loosen(example.label) == loosen(none)
        try:
            pairs.append((example, None if fits_nothing else find(example.label)))
        except UnknownLabel as error:
            raise SetupError(f"{path}, line {example.line}: {error}") from None
    return pairs


def _column(names: Sequence[str], columns: Sequence[str]) -> str:
    return next((name for name in names if name in columns), "")


def _records(path: Path, labelled: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return _json_lines(path)

    def is_header(columns: Sequence[str]) -> bool:
        return bool(_column(_INPUT, columns) and (not labelled or _column(_LABEL, columns)))

    expected = 'columns "text" and "label"' if labelled else 'a column "text"'
    return ((row.line, row.cells) for row in read_table(path, is_header, expected).rows)


def _json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            fields = msgspec.json.decode(line, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise SetupError(
                f"{path}, line {number}: {error}; write JSON Lines, with one object on each line"
            ) from None
        yield number, {column_name(name): value for name, value in fields.items()}


def _cell(value: object) -> str:
    """A JSON value as a table would hold it. A list is a label's path."""
    if isinstance(value, list):
        return SEPARATOR.join(map(_cell, value))
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else msgspec.json.encode(value).decode()
