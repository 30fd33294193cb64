"""Everything that touches the world: files, HTTP, backends, the store, jobs and telemetry."""

from importlib.metadata import version

VERSION = version("branchwise")
