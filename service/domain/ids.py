"""Ids that sort by time, so that the order of keys is the order of events."""

import os
import re
import time

_ID = re.compile(r"[0-9a-f]{32}")
_RANDOM_DIGITS = 19
# Drawn many at a time, since each system call hands the GIL to another thread.
_random_parts: list[str] = []


def new_id() -> str:
    if not _random_parts:
        digits = os.urandom(_RANDOM_DIGITS * 64).hex()
        starts = range(0, len(digits), _RANDOM_DIGITS)
        _random_parts.extend([digits[start : start + _RANDOM_DIGITS] for start in starts])
    return f"{time.time_ns() // 1000:013x}{_random_parts.pop()}"


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def key_at(moment: float) -> str:
    """Sorts after the ids made before this moment, and before the others."""
    return f"{min(max(int(moment * 1e6), 0), 16**13 - 1):013x}"


def time_of(key: str) -> float:
    return int(key[:13], 16) / 1e6
