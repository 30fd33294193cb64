"""The `local` backend: a sentence encoder in the process."""
