"""What the serving processes of a fleet tell each other."""

from typing import NamedTuple

from msgspec import Struct, field

# A heartbeat older than this says nothing about what its process is doing now.
HEARTBEAT_SECONDS = 5


class ModelSeen(NamedTuple):
    """When the last call that a backend answered was sent, and which model version answered."""

    time: float
    model: str


class Heartbeat(Struct):
    """A serving process's heartbeat."""

    seen: float
    # Backends for which live requests are having to wait.
    saturated: list[str] = field(name="strained")
    # By `Gateway.key`.
    models: dict[str, ModelSeen]
