"""A taxonomy written as a YAML or JSON tree."""

from collections.abc import Iterator
from pathlib import Path

from policies.taxonomy import MAX_DEPTH, SEPARATOR, Outline
from service.errors import SetupError
from service.files.documents import Document, place

_FIELDS = ("description", "children", "examples")


def outline_from_tree(path: Path, document: Document) -> Outline:
    if not isinstance(document, dict | list):
        raise SetupError(f"{path}: a taxonomy is a mapping or a list of labels")
    return Outline(children=_Tree(path).children(document, ()))


class _Tree:
    def __init__(self, path: Path) -> None:
        self.path = path

    def children(self, document: Document, trail: tuple[str, ...]) -> dict[str, Outline]:
        children: dict[str, Outline] = {}
        for typed, body in self._entries(document, trail):
            name, here = typed.strip(), (*trail, typed)
            if not name:
                raise self._error(here, "a label has no name; name it or remove it")
            if len(here) > MAX_DEPTH:
                raise self._error(
                    here, f"the tree is more than {MAX_DEPTH} levels deep; flatten it"
                )
            if name in children:
                raise self._error(here, "the name is repeated under one parent; merge or rename it")
            children[name] = self._node(body, here)
        return children

    def _entries(
        self, document: Document, trail: tuple[str, ...]
    ) -> Iterator[tuple[str, Document]]:
        if isinstance(document, dict):
            yield from document.items()
        elif isinstance(document, list):
            for item in document:
                if isinstance(item, dict) and _is_named_node(item):
                    fields = dict(item)
                    yield str(fields.pop("name")), fields
                elif isinstance(item, dict):
                    yield from item.items()
                elif isinstance(item, list):
                    raise self._error(trail, "a list inside a list has no name; give it one")
                else:
                    yield self._text(item, trail), None
        elif document is not None:
            raise self._error(trail, "children must be a list or a mapping, such as [a, b]")

    def _node(self, body: Document, trail: tuple[str, ...]) -> Outline:
        if not isinstance(body, dict | list):
            return Outline(self._description(body, trail))
        if isinstance(body, list) or body.keys().isdisjoint(_FIELDS):
            return Outline(children=self.children(body, trail))
        if stray := next((key for key in body if key not in _FIELDS), None):
            raise self._error(
                (*trail, stray),
                f'unknown key beside {", ".join(_FIELDS)}; a label goes under "children"',
            )
        examples = body.get("examples") or []
        texts = examples if isinstance(examples, list) else [examples]
        return Outline(
            self._description(body.get("description"), trail),
            [text for item in texts if (text := self._text(item, trail).strip())],
            self.children(body.get("children"), trail),
        )

    def _description(self, value: Document, trail: tuple[str, ...]) -> str | None:
        return None if value is None else " ".join(self._text(value, trail).split()) or None

    def _text(self, value: object, trail: tuple[str, ...]) -> str:
        if isinstance(value, dict | list):
            raise self._error(trail, "expected text; put quotes around text that has a colon")
        # JSON's true, false and null are the only values that are not text already.
        return value if isinstance(value, str) else "null" if value is None else str(value).lower()

    def _error(self, trail: tuple[str, ...], problem: str) -> SetupError:
        where = place(self.path, trail[-1] if trail else None)
        return SetupError(f'{where}: at "{SEPARATOR.join(trail)}": {problem}')


def _is_named_node(item: dict[str, Document]) -> bool:
    """`{name: billing, children: […]}`, as opposed to `{billing: […]}`."""
    return isinstance(item.get("name"), str)
