"""An input in the passages that a page shows: the turns of a conversation, and all else."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from service.domain.conversations import is_conversation, is_users, part_text
from service.domain.decisions import Input
from service.domain.inputs import part_read
from service.store.decisions import as_text


class Passage(NamedTuple):
    """A turn with its speaker's role, or else some other part of an input."""

    text: str
    role: str | None = None
    is_user: bool = False


def passages(value: object) -> Iterator[Passage]:
    """Yield the whole of an input, in order."""
    if is_conversation(value):
        yield from map(_turn, value)
    elif isinstance(value, dict | list) and _has_conversation(value):
        fields = value.items() if isinstance(value, dict) else enumerate(value, 1)
        for has_turns, run in groupby(fields, lambda field: _has_conversation(field[1])):
            if not has_turns:
                yield Passage(as_text(dict(run)))
                continue
            for name, item in run:
                yield Passage(f"{name}:")
                yield from passages(item)
    else:
        yield Passage(as_text(value))


def gist(value: Input) -> str:
    """Return the text that stands for an input in a list: of a conversation, the latest request."""
    return as_text(part_read(value) or value)


def _has_conversation(value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return is_conversation(value) or any(map(_has_conversation, items))


def _turn(turn: dict[str, Any]) -> Passage:
    others = dict(turn)
    role, content = others.pop("role", None) or others.pop("type", ""), others.pop("content", None)
    parts = content if isinstance(content, list) else [content]
    lines = [part_text(part) or as_text(part) for part in [*parts, others] if part]
    return Passage("\n".join(lines), as_text(role), is_users(turn))
