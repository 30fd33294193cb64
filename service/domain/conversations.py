"""Recognising a conversation, as OpenAI's and Anthropic's APIs write one."""

from typing import Any, NamedTuple, TypeGuard

USER_ROLES = ("user", "human", "customer", "visitor", "end-user", "end_user", "client")
_ASSISTANT_ROLES = (
    "assistant",
    "agent",
    "bot",
    "ai",
    "model",
    "support",
    "operator",
    "staff",
    "admin",
)
# These roles instruct the assistant or report to it, and the user never sees their turns.
_UNSEEN = frozenset({"system", "developer", "tool", "function"})
# Any other role could be either side's, and a wrong guess would leave the request out.
_KNOWN_ROLES = {*USER_ROLES, *_ASSISTANT_ROLES, *_UNSEEN}
_CHAT_ONLY_ROLES = {*USER_ROLES, *_UNSEEN, "assistant"}
WHICH_ROLES = 'whose roles are "user" for the one who asks, and "assistant" for whoever answers'
_TEXT_PARTS = ("text", "input_text", "output_text")


class Turn(NamedTuple):
    """What the user, or whoever answers them, said at one point of a conversation."""

    is_user: bool
    text: str


def is_conversation(value: object) -> TypeGuard[list[dict[str, Any]]]:
    """Tell whether a value is a list of turns. A tool's call may have a `type` and no role."""
    return (
        isinstance(value, list)
        and all(map(_is_turn, value))
        # A list of other things with a role, such as a team's members, has no such item.
        and any("content" in item and _role(item) in _CHAT_ONLY_ROLES for item in value)
    )


def spoken_turns(conversation: list[dict[str, Any]]) -> list[Turn]:
    """Return the turns that have text, without those of the system and of tools."""
    return [
        Turn(is_users(item), text)
        for item in conversation
        if _role(item) not in _UNSEEN and (text := _text(item.get("content")))
    ]


def is_users(item: dict[str, Any]) -> bool:
    return _role(item) in USER_ROLES


def part_text(part: object) -> str | None:
    """Return the text of a part of a turn's content, or None for an image or a tool's result."""
    if isinstance(part, dict) and part.get("type", "text") in _TEXT_PARTS:
        part = part.get("text")
    return part if isinstance(part, str) else None


def _is_turn(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    return _role(item) in _KNOWN_ROLES if "role" in item else "type" in item


def _role(item: dict[str, Any]) -> str:
    role = item.get("role")
    return role.lower() if isinstance(role, str) else ""


def _text(content: object) -> str:
    parts = content if isinstance(content, list) else [content]
    return "\n".join(filter(None, map(part_text, parts))).strip()
