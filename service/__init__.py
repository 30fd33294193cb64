"""Everything that touches the world: files, HTTP, backends, the store, jobs and telemetry."""

import gc
from importlib.metadata import version

VERSION = version("branchwise")

# At Python's default of 700, collecting takes a sixth of a process's start, and runs several times
# a request. It is set here because a spawned child does its imports before any other code runs.
gc.set_threshold(50_000)
