"""What jobs do: a module with a `run` for each task."""
