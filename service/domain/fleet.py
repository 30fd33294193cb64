"""What the serving processes of a fleet tell each other."""

from msgspec import Struct, field

# A process that has been silent for longer is taken to have stopped.
HEARTBEAT_SECONDS = 5


class Heartbeat(Struct):
    """A serving process's heartbeat."""

    seen: float
    # Backends for which live requests are having to wait.
    saturated: list[str] = field(name="strained")
    # By backend: when it last answered, and with which model version.
    models: dict[str, tuple[float, str]]
