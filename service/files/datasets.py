"""Inputs, with or without labels, from a table, a workbook, JSON or Rasa's nlu.yml."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from policies.renames import leaf_by_any_name
from policies.taxonomy import SEPARATOR, Node, Taxonomy, UnknownLabel, loosen
from service.domain.conversations import WHICH_ROLES, is_conversation
from service.domain.decisions import Input
from service.domain.inputs import Fields
from service.errors import SetupError
from service.files import json_rows, rasa
from service.files.columns import first_of, levels_in_data, split_path
from service.files.documents import read_yaml
from service.files.label_cells import ARROW, WRITE_PATHS, parse_collection, plain_name
from service.files.parent_labels import leaf_or_parent
from service.files.tables import Table, column_name, listed, read_table
from service.files.text import TextFile, check_size

_JSON = (".jsonl", ".ndjson", ".json")

_INPUT = ("text", "input", "utterance", "query", "message", "sentence", "messages", "conversation")
_LABEL = ("label", "gold", "intent", "category", "class")

_Found = TypeVar("_Found")


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns and sheet that a command's options name. Headings decide what is not named."""

    text: Sequence[str] = ()
    # The label has one column for each level, from the top down.
    label: Sequence[str] = ()
    # The label of rows that fit nothing.
    none: str | None = None
    sheet: str | None = None
    # The fields that the classifier reads. Columns with these names make a row an object.
    fields: Fields = ()

    def with_fields(self, fields: Fields) -> "Columns":
        return replace(self, fields=fields)

    def fields_among(self, columns: Sequence[str]) -> dict[str, str]:
        """Return the column of each field, unless another column holds the whole input."""
        if not self.fields or self.text:
            return {}
        names = [name for field in self.fields for name in (field, field.partition(".")[0])]
        found = {name: column_name(name) for name in names if column_name(name) in columns}
        whole = first_of(("text", "input"), columns)
        return {} if whole and whole not in found.values() else found

    def text_among(self, columns: Sequence[str]) -> list[str]:
        """Return the columns that hold the text, or an empty list if `columns` lacks any."""
        if fields := self.fields_among(columns):
            return [*fields.values()]
        return _all_or_none([*map(column_name, self.text)] or [first_of(_INPUT, columns)], columns)

    def label_among(self, columns: Sequence[str]) -> list[str]:
        """Return the columns that hold the label, or an empty list if `columns` lacks any."""
        if self.label:
            return _all_or_none([*map(column_name, self.label)], columns)
        single = first_of(_LABEL, columns)
        levels = [] if single in ("label", "gold") else levels_in_data(columns)
        return levels or _all_or_none([single], columns)

    def fits_nothing(self, example: "Example") -> bool:
        """Return whether a row has the `none` label, which may also be repeated on every level."""
        levels = {*map(loosen, example.label.split(SEPARATOR))}
        spellings = [{loosen(example.label)}, {loosen(example.label_alone)}, levels]
        return self.none is not None and {loosen(self.none)} in spellings


@dataclass(frozen=True, slots=True)
class Example:
    """One row of a data file: an input, and its label if it has one."""

    line: int
    input: Input
    # The label is a name or a path.
    label: str
    # The cells of the other columns, by column name.
    segments: dict[str, str]
    # If the headings suggested a path, this is the cell of the usual label column alone. It is
    # tried if the path names no label.
    label_alone: str = ""
    # A list is read as a path, though some programs mean several labels by it.
    label_is_list: bool = False
    # The position in a JSON array, whose rows may share a line.
    item: int | None = None

    @property
    def ref(self) -> str:
        return f"line {self.line}" + (f", item {self.item}" if self.item else "")

    def find(self, lookup: Callable[[str], _Found]) -> _Found:
        """Look up the label, by the first of its spellings that `lookup` knows."""
        names = split_path(self.label)
        spellings = [
            self.label,
            SEPARATOR.join(names),
            SEPARATOR.join(map(plain_name, names)),
            ARROW.sub(SEPARATOR, self.label),
            self.label_alone,
        ]
        errors = []
        for spelling in dict.fromkeys(filter(None, spellings)):
            try:
                return lookup(spelling)
            except UnknownLabel as error:
                errors.append(error)
        if self.label_is_list and len(names) > 1:
            raise UnknownLabel(f"{errors[0]}. A list is read as one path, not as several labels")
        raise errors[0]


@dataclass(frozen=True, slots=True)
class FileRow:
    """One row as the file has it, and the example that it gives or else why it gives none."""

    # The cells of a table, or the fields of a JSON object.
    typed: list[str] | dict[str, Any]
    example: Example
    problem: str | None = None
    # A problem with the label matters only to a command that uses the label.
    label_problem: str | None = None


@dataclass(frozen=True, slots=True)
class DataFile:
    """A file of rows, which are read as they are needed."""

    path: Path
    columns: Columns
    # This is None unless the file is a table.
    table: Table | None
    # This is None for a workbook and for YAML.
    text_file: TextFile | None

    @staticmethod
    def open(path: Path, columns: Columns, *, labelled: bool, any_size: bool = False) -> "DataFile":
        if not any_size:
            check_size(path)
        if path.suffix.lower() in _JSON:
            return DataFile(path, columns, None, TextFile.read(path))
        if path.suffix.lower() in (".yml", ".yaml"):
            return DataFile(path, columns, None, None)

        def is_header(names: Sequence[str]) -> bool:
            needs_label = labelled or columns.label
            return bool(
                columns.text_among(names) and (not needs_label or columns.label_among(names))
            )

        table = read_table(path, is_header, partial(_wanted, columns, labelled), columns.sheet)
        needed = [*columns.text_among(table.columns), *columns.label_among(table.columns)]
        return DataFile(
            path, columns, table.with_distinct_headings(needed).unsplit(), table.text_file
        )

    @property
    def is_from_excel(self) -> bool:
        return not self.text_file.is_plain_utf8 if self.text_file else bool(self.table)

    def __iter__(self) -> Iterator[FileRow]:
        if self.table:
            names = self.table.columns
            text, label = self.columns.text_among(names), self.columns.label_among(names)
            for row in self.table.all_rows():
                yield self._row(row.line, None, row.typed, row.cells, text, label, row.problem)
        elif self.text_file:
            yield from self._json_rows(self.text_file)
        elif rasa.is_nlu(document := read_yaml(self.path)):
            for line, intent, example in rasa.examples_in(self.path, document):
                yield FileRow(
                    {"text": example, "intent": intent}, Example(line, example, intent, {})
                )
        else:
            raise SetupError(f'{self.path}: YAML data must be Rasa\'s, with intents under "nlu"')

    def _json_rows(self, file: TextFile) -> Iterator[FileRow]:
        for row in json_rows.rows_in(file):
            fields = {column_name(name): value for name, value in row.fields.items()}
            text, label = self.columns.text_among([*fields]), self.columns.label_among([*fields])
            problem = row.problem
            if not (text or problem):
                wanted = _wanted(self.columns, False, [*fields])
                problem = f"it has {listed(row.fields)}; it needs {wanted}"
            yield self._row(row.line, row.item, row.fields, fields, text, label, problem)

    def _row(
        self,
        line: int,
        item: int | None,
        typed: list[str] | dict[str, Any],
        fields: dict[str, Any],
        text: list[str],
        label: list[str],
        problem: str | None,
    ) -> FileRow:
        values = [fields[name] for name in text]
        value = values[0] if len(values) == 1 else "\n".join(filter(None, map(_cell, values)))
        if named := self.columns.fields_among([*fields]):
            value = {
                name: fields[column] for name, column in named.items() if _cell(fields[column])
            }
        if not (isinstance(value, str | dict | None) or is_conversation(value)):
            value = ""
            problem = (
                f'"{text[0]}" must be a string or an object, or turns {WHICH_ROLES}; '
                "put any other value in quotes"
            )
        label_values = [parse_collection(fields[name]) for name in label]
        levels = [*map(_label_text, label_values)]
        while levels and not levels[-1]:
            levels.pop()
        alone = first_of(_LABEL, label) if len(label) > 1 and not self.columns.label else ""
        if not (all(levels) or alone):
            problem = f'"{label[levels.index("")]}" is empty above a level that is not; fill it in'
        used = {*text, *label[-1:]}
        others = {name: other for name, other in fields.items() if name not in used}
        if isinstance(others.get("segments"), dict):
            others |= others.pop("segments")
        segments = {name: cell for name, other in others.items() if (cell := _cell(other))}
        value = value if value and (not isinstance(value, str) or value.strip()) else ""
        example = Example(
            line,
            value,
            SEPARATOR.join(levels),
            segments,
            label_alone=_cell(fields.get(alone)),
            label_is_list=any(isinstance(level, list) and len(level) > 1 for level in label_values),
            item=item,
        )
        return FileRow(typed, example, problem, _nesting_problem(label_values))


def read_examples(path: Path, *, labelled: bool, columns: Columns = Columns()) -> list[Example]:
    """Read every row of a data file. Each must have a text, and also a label if `labelled`."""
    examples = read_rows(DataFile.open(path, columns, labelled=labelled), labelled=labelled)
    for example in examples:
        if not example.input or (labelled and not example.label):
            empty = "label" if example.input else "text"
            raise SetupError(
                f'{path}, {example.ref}: "{empty}" is empty or missing; '
                "fill it in or remove the row"
            )
    return examples


def read_rows(file: DataFile, *, labelled: bool) -> list[Example]:
    """Read every row as `read_examples` does, but allow a text or a label to be empty."""
    examples, path = [], file.path
    for row in file:
        problem = row.problem or (row.label_problem if labelled else None)
        if labelled and not file.columns.label and (rival := _rival_label(row.example)):
            problem = f'either "label" or "{rival}" could be the truth; rename one, or use --label'
        if problem:
            raise SetupError(f"{path}, {row.example.ref}: {problem}")
        examples.append(row.example)
    if not examples:
        raise SetupError(f"{path}: the file has no rows")
    return examples


def read_labelled_or_none(
    path: Path, taxonomy: Taxonomy, columns: Columns, *, allow_parents: bool = False
) -> list[tuple[Example, Node | None]]:
    """Return each row with the node that its label names, or None if it fits no label."""
    pairs = []
    lookup = partial(leaf_or_parent if allow_parents else leaf_by_any_name, taxonomy)
    known: dict[tuple[str, str], Node | None] = {}
    for example in read_examples(path, labelled=True, columns=columns):
        if (key := (example.label, example.label_alone)) not in known:
            try:
                known[key] = None if columns.fits_nothing(example) else example.find(lookup)
            except UnknownLabel as error:
                raise SetupError(f"{path}, {example.ref}: {error}") from None
        pairs.append((example, known[key]))
    return pairs


def _all_or_none(wanted: list[str], columns: Sequence[str]) -> list[str]:
    return wanted if all(name and name in columns for name in wanted) else []


def _rival_label(example: Example) -> str:
    """Return the name of another column that may hold the true label, or an empty string.

    In a file that `classify` has routed, "label" is the model's answer and "input_label" is the
    label that the row came with.
    """
    if {"input_label", "probability", "action"} <= example.segments.keys():
        return "input_label"
    return first_of(["gold"], [*example.segments])


def _wanted(columns: Columns, labelled: bool, present: Sequence[str]) -> str:
    """Say, for an error message, which columns are missing and which options name others."""
    missing = {}
    if not columns.text_among(present):
        missing["--text"] = columns.text or columns.fields or ["text"]
    if (labelled or columns.label) and not columns.label_among(present):
        missing["--label"] = columns.label or ["label"]
    names = [
        name for wanted in missing.values() for name in wanted if column_name(name) not in present
    ]
    return f"{listed(names)}. In a command, name a column with {' or '.join(missing)}"


def _nesting_problem(levels: list[object]) -> str | None:
    for level in filter(_is_nested, levels):
        return (
            f"the label {str(level)[:80]} looks like a path or several labels, in a nested form; "
            f"keep the names of one label, and {WRITE_PATHS}"
        )
    return None


def _is_nested(label: object) -> bool:
    """Return whether a label is nested in a way that has no clear meaning.

    A list that holds only another list is not such a case: it is read as one path.
    """
    if isinstance(label, list) and len(label) == 1:
        return _is_nested(label[0])
    items = label if isinstance(label, list) else [label]
    return any(isinstance(item, dict | list | set | tuple) for item in items)


def _label_text(label: object) -> str:
    """Return a label as a name or a path, or an empty string if its nesting is unclear.

    Empty levels at the end of a list are dropped, as they are in a row of level columns.
    """
    if _is_nested(label):
        return ""
    if isinstance(label, list):
        names = [*map(_label_text, label)]
        while names and not names[-1]:
            names.pop()
        return SEPARATOR.join(names)
    return _cell(label)


def _cell(value: object) -> str:
    """Return a JSON value as the text of a table cell. A list is written as a path."""
    if isinstance(value, list):
        return SEPARATOR.join(map(_cell, value))
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else msgspec.json.encode(value).decode()
