"""What a model reads of an input, which may be text, a record or a conversation."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from policies.inputs import Doubt
from service.domain.conversations import USER_ROLES, Turn, is_conversation, spoken_turns
from service.domain.decisions import Input
from service.domain.latest_request import latest_request, may_be_taken_back, request_in_context
from service.errors import TooLarge

MAX_NESTING = 32

# A classifier's `read`: the names of the fields that its model reads, or none for all of them.
Fields = Sequence[str]


def part_read(value: Input, fields: Fields = (), *, with_context: bool = False) -> Input:
    """Return the named fields of an input, with each conversation replaced by its latest request.

    The fields come in the order of their names, whatever order the caller wrote them in.
    `with_context` adds the rest of the user's words. Without it, reading the result
    again changes nothing.
    """
    request_of = request_in_context if with_context else latest_request
    read: Input = _replace_conversations(named_fields(value, fields), request_of, 1)
    return read


def doubt_about(value: Input, fields: Fields) -> Doubt | None:
    """Return what speaks against acting on `part_read`, for a model that has no context."""
    conversations: list[list[Turn]] = []
    _replace_conversations(named_fields(value, fields), conversations.append, 1)
    return "negation" if any(map(may_be_taken_back, conversations)) else None


def named_fields(value: Input, fields: Fields) -> Input:
    """Return the named fields of a record. Any other input comes back whole."""
    if not fields or isinstance(value, str) or is_conversation(value):
        return value
    return {name: found for name in fields if (found := field_of(value, name)) is not None}


def text_of(value: Input, fields: Fields = ()) -> str:
    """Return the text that a model reads of an input, without the field names of an object."""
    return whole_text(part_read(value, fields))


def whole_text(value: Input) -> str:
    """Return every value of an input as text, whether or not a model reads it."""
    return value if isinstance(value, str) else "\n".join(_scalars(value, 1))


def parts_of(value: Input) -> Iterator[str]:
    """Yield each text that a model reads of an input. An object has one for each non-null value."""
    return _scalars(part_read(value), 1)


def field_of(value: object, name: str) -> Any:
    """Return a field of an object, or None. `ticket.subject` names a field within a field."""
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    outer, _, inner = name.partition(".")
    return field_of(value.get(outer), inner) if inner else None


def why_unread(value: Input, fields: Fields) -> str:
    """Say why an input gives a model nothing to read, without quoting the input."""
    names = ", ".join(f'"{name}"' for name in fields)
    if fields and not is_conversation(value) and not part_read(value, fields):
        return f'input has none of the fields that "read" names: {names}; send one, or plain text'
    where = (
        f' in the fields that "read" names: {names}' if isinstance(value, dict) and names else ""
    )
    roles = ", ".join(f'"{role}"' for role in USER_ROLES)
    return f"input has no text{where}; of a conversation, only these roles are read: {roles}"


def _replace_conversations(
    value: object, replacement: Callable[[list[Turn]], object], depth: int
) -> Any:
    if not isinstance(value, dict | list):
        return value
    _check_depth(depth)
    if is_conversation(value):
        return replacement(spoken_turns(value))
    if isinstance(value, list):
        return [_replace_conversations(item, replacement, depth + 1) for item in value]
    # Anthropic's API puts the system prompt beside the turns.
    skipped = "system" if "system" in value and is_conversation(value.get("messages")) else None
    return {
        name: _replace_conversations(item, replacement, depth + 1)
        for name, item in value.items()
        if name != skipped
    }


def _scalars(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, dict | list):
        _check_depth(depth)
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item, depth + 1)
    elif value is not None:
        yield str(value)


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise TooLarge(f"input is nested more than {MAX_NESTING} levels deep")
