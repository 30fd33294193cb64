"""YAML and JSON as mappings, lists and text, so that `no` and `010` stay what was typed."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self, TypeAlias

from ruamel import yaml
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from service.errors import SetupError
from service.files.text import read_text

Document: TypeAlias = "dict[str, Document] | list[Document] | str | None"

MAX_NESTING = 100
MAX_VALUES = 2_000_000

_NULLS = {"", "~", "null", "Null", "NULL"}


class Located(str):
    """Text that remembers its line."""

    line: int

    @classmethod
    def of(cls, node: yaml.Node) -> Self:
        text = cls(node.value)
        text.line = node.start_mark.line + 1
        return text


def place(path: Path, text: object) -> str:
    return f"{path}, line {text.line}" if isinstance(text, Located) else str(path)


def read_yaml(path: Path) -> Document:
    try:
        root = yaml.YAML(typ="base", pure=True).compose(read_text(path))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except YAMLError as error:
        raise SetupError(f"{path}: not valid YAML: {error}") from None
    except RecursionError:
        raise SetupError(f"{path}: nested more than {MAX_NESTING} levels deep") from None
    return None if root is None else _YamlWalk(path).convert(root, ())


def read_json(path: Path) -> Document:
    try:
        document: Document = json.loads(
            read_text(path),
            object_pairs_hook=lambda pairs: _mapping(path, pairs),
            parse_int=str,
            parse_float=str,
        )
    except json.JSONDecodeError as error:
        raise SetupError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise SetupError(f"{path}: nested more than {MAX_NESTING} levels deep") from None
    return document


class _YamlWalk:
    """Aliases can make a small file endless or enormous, so the walk keeps count."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values = 0

    def convert(self, node: yaml.Node, parents: tuple[yaml.Node, ...]) -> Document:
        self.values += 1
        where = f"{self.path}, line {node.start_mark.line + 1}"
        if node in parents:
            raise SetupError(f"{where}: an alias makes a cycle here; remove it")
        if len(parents) > MAX_NESTING:
            raise SetupError(f"{where}: nested more than {MAX_NESTING} levels deep")
        if self.values > MAX_VALUES:
            raise SetupError(f"{where}: more than {MAX_VALUES:,} values, with aliases expanded")
        parents = (*parents, node)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, parents) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return Located.of(node)
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise SetupError(f"{where}: a key must be text; put it in quotes")
        return _mapping(
            self.path,
            (
                (Located.of(key), None if _is_null(value) else self.convert(value, parents))
                for key, value in node.value
            ),
        )


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS


def _mapping(path: Path, pairs: Iterable[tuple[str, Document]]) -> dict[str, Document]:
    mapping: dict[str, Document] = {}
    for key, value in pairs:
        if key in mapping:
            raise SetupError(f'{place(path, key)}: key "{key}" is repeated; merge or rename it')
        mapping[key] = value
    return mapping
