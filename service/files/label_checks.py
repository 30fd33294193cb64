"""Checks of the labels from which a taxonomy will be made, when no taxonomy explains them yet.

A label that is almost surely a mistake is refused. A label that could be a real name is kept, with
a warning.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from policies.taxonomy import SEPARATOR, loosen
from service.errors import SetupError
from service.files.columns import split_path
from service.files.datasets import Example
from service.files.doubts import warn
from service.files.label_cells import (
    ARROW,
    WRITE_PATHS,
    apparent_paths,
    is_placeholder,
    plain_name,
    some,
)

_BETWEEN_LABELS = re.compile(r"[,;|#\n]")
# Real names, such as "TV/Audio", also join other names with these.
_MAYBE_BETWEEN_LABELS = re.compile(r"[,;|#\n/&+]|\band\b")
# PostgreSQL, Java and R write lists in this form, with no quotes around the names.
_UNQUOTED_LIST = re.compile(r"c?[\[({][^\[\](){},]*,[^\[\](){}]*[\])}]")
_KEEP_ONE = "keep one label on each row"
_IF_REAL = "A label that is really spelled so needs a taxonomy file that you write"
_LINES_SHOWN = 3

# This maps each label, as it was typed, to the rows that have it.
_RowsByLabel = dict[str, list[Example]]


def check_labels(path: Path, rows: Sequence[Example]) -> None:
    labels = _by_label(rows)
    _check_lists(path, labels)
    _check_unquoted_lists(path, labels)
    _check_joined_labels(path, labels)
    _check_paths(path, labels)
    _check_comparisons(path, labels)
    _check_placeholders(path, labels)
    for alike in _look_alikes(labels):
        warn(
            f"{path}: these look alike, but were kept apart: {_places(alike, labels)}. "
            "If they are one label, spell them alike."
        )


def _check_lists(path: Path, labels: _RowsByLabel) -> None:
    """Refuse lists that seem to hold several labels, and warn that the rest were read as paths.

    Some programs mean a path by a list, and others mean several labels.
    """
    lists = {
        label: [*map(loosen, split_path(label))]
        for label, rows in labels.items()
        if any(row.label_is_list for row in rows)
    }
    tops = {loosen(split_path(label)[0]) for label in labels}
    if several := [label for label, (top, *below) in lists.items() if tops & {*below} - {top}]:
        raise SetupError(
            f"{path}: these lists seem to hold several labels, since a later name also comes "
            f"first on other rows: {_places(several, labels, between=', ')}; {_KEEP_ONE}, or "
            'write a path as the text "A > B"'
        )
    if paths := [label for label, names in lists.items() if len(names) > 1]:
        warn(
            f"{path}: lists were read as paths: {_places(paths, labels)}. "
            f"If they hold several labels, {_KEEP_ONE}."
        )


def _check_unquoted_lists(path: Path, labels: _RowsByLabel) -> None:
    """Refuse labels that look like lists without quotes, such as `{a,b}`.

    A name may contain a comma, so such a list can't be split safely. An interval such as `(0, inf]`
    is allowed, and is recognised by having no other letters.
    """
    lists = [
        label
        for label in labels
        if _UNQUOTED_LIST.fullmatch(label) and any(map(str.isalpha, label.replace("inf", "")))
    ]
    if lists:
        raise SetupError(
            f"{path}: these look like lists: {_places(lists, labels)}; {_KEEP_ONE}, and "
            f"{WRITE_PATHS}. {_IF_REAL}"
        )


def _check_joined_labels(path: Path, labels: _RowsByLabel) -> None:
    paths = [[*map(loosen, split_path(label))] for label in labels]
    known = {">".join(names[:depth]) for names in paths for depth in range(1, len(names) + 1)}

    def known_parts(label: str, joiner: re.Pattern[str]) -> list[bool]:
        """Return whether each part is a label by itself, or a sibling of the first part."""
        first, *others = [_loose_path(part) for part in joiner.split(label)]
        parent = first.rpartition(">")[0]
        others_known = [part in known or f"{parent}>{part}" in known for part in others if part]
        return [first in known, *others_known] if others_known else [False]

    def parts_of(name: str) -> set[str]:
        parts = {*filter(None, map(loosen, _BETWEEN_LABELS.split(name)))}
        return parts if len(parts) > 1 else set()

    # A tag that no row has alone can still be recognised, because it recurs beside other tags.
    # Names with a bar are skipped, since a bar suggests a path.
    leaf_names = {names[-1] for names in paths if "|" not in names[-1]}
    uses = Counter(part for name in leaf_names for part in parts_of(name))
    several, doubtful = [], []
    for label in labels:
        are_known = known_parts(label, _BETWEEN_LABELS)
        recurs = any(uses[part] > 1 for part in parts_of(split_path(label)[-1]))
        if all(are_known):
            several.append(label)
        elif recurs or any(are_known) or all(known_parts(label, _MAYBE_BETWEEN_LABELS)):
            doubtful.append(label)
    if doubtful:
        warn(
            f"{path}: these may be several labels, but each was read as one: "
            f"{_places(doubtful, labels)}. If they are several, {_KEEP_ONE}."
        )
    if several:
        raise SetupError(
            f"{path}: these seem to be several labels, since each part is a label too: "
            f"{_places(several, labels)}; {_KEEP_ONE}. {_IF_REAL}"
        )


def _check_paths(path: Path, labels: _RowsByLabel) -> None:
    flat = [label for label in labels if len(split_path(label)) == 1]
    if paths := apparent_paths(flat, ARROW):
        raise SetupError(
            f"{path}: these look like paths: {_places(paths, labels)}; {WRITE_PATHS}. {_IF_REAL}"
        )
    if paths := apparent_paths(flat):
        warn(
            f"{path}: these look like paths, but each was kept as one name: "
            f"{_places(paths, labels)}. If they are paths, {WRITE_PATHS}."
        )


def _check_comparisons(path: Path, labels: _RowsByLabel) -> None:
    """Warn where `>` may mean "more than": before an amount, or beside a label that has `<`."""
    amount = r">\s*[=$€£\d]" if any("<" in label for label in labels) else r">\s*[=$€£]"
    if compared := [label for label in labels if re.search(amount, label)]:
        warn(
            f"{path}: these were read as paths, though they look like comparisons: "
            f'{_places(compared, labels)}. If so, write "over" in place of ">".'
        )


def _check_placeholders(path: Path, labels: _RowsByLabel) -> None:
    rows_by_name: _RowsByLabel = defaultdict(list)
    for label, rows in labels.items():
        for name in filter(is_placeholder, split_path(label)):
            rows_by_name[name] += rows
    if rows_by_name:
        warn(
            f"{path}: these look like missing values, but were kept as labels: "
            f"{_places(rows_by_name, rows_by_name)}. Empty those cells, or name one with --none."
        )


def _look_alikes(labels: _RowsByLabel) -> list[list[str]]:
    """Group the labels that stay apart, yet differ only in punctuation or leading zeros."""
    groups: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for label in labels:
        names = [loosen(plain_name(name)) for name in split_path(label)]
        bare = tuple(re.sub(r"\b0+(?=\d)|(?<!\d)\W|\W(?!\d)", "", name) or name for name in names)
        groups[bare].setdefault(">".join(names), label)
    return [[*group.values()] for group in groups.values() if len(group) > 1]


def _loose_path(label: str) -> str:
    return ">".join(map(loosen, split_path(label)))


def _by_label(rows: Sequence[Example]) -> _RowsByLabel:
    labels = defaultdict(list)
    for row in rows:
        labels[row.label].append(row)
    return labels


def _places(chosen: Iterable[str], labels: _RowsByLabel, between: str = SEPARATOR) -> str:
    """List the first few chosen labels with their line numbers, for a message."""

    def place(label: str) -> str:
        lines = [str(line) for line in sorted({row.line for row in labels[label]})]
        shown = ", ".join(lines[:_LINES_SHOWN]) + (", …" if lines[_LINES_SHOWN:] else "")
        return f'"{label.replace(SEPARATOR, between)}" on line{"s" if lines[1:] else ""} {shown}'

    return some(map(place, chosen))
