"""Background work. It never runs in a serving process, and its progress lives in the store."""

# Before pydocket, which imports OpenTelemetry.
import service.telemetry.propagators  # noqa: F401
