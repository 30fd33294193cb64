"""Measuring JSON without decoding it. As objects, it can take forty times the memory."""

import asyncio
from dataclasses import dataclass

import numpy as np

from service.config.schema import Config
from service.domain.inputs import MAX_NESTING
from service.errors import TooLarge

_MIN_VALUE_LIMIT = 100_000
# A character beyond the basic plane, as two escapes.
_BYTES_PER_CHARACTER = 12
# Room for a request's other fields, of which segments are the largest.
_OTHER_BYTES = 2**17
# Under a millisecond's work, after which we yield to the event loop.
_CHUNK_BYTES = 2**15
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_MARKS = bytes(set(range(256)) - set(b"[]{},"))


@dataclass(slots=True)
class Shape:
    """How much a JSON text holds. An empty array or object counts as holding one value."""

    values: int = 0
    # The values at the first two levels: a batch's items, or a request's questions.
    outer_values: int = 0
    string_bytes: int = 0
    depth: int = 0


async def measure(text: bytes | memoryview) -> Shape:
    """Exact for JSON. For anything else it covers the valid start, where a decoder would stop."""
    shape, depth, in_string, escape = Shape(), 0, False, b""
    for start in range(0, len(text), _CHUNK_BYTES):
        if start:
            await asyncio.sleep(0)
        chunk = escape + text[start : start + _CHUNK_BYTES]
        chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        chunk, escape = (chunk[:-1], b"\\") if chunk.endswith(b"\\") else (chunk, b"")
        if not chunk:
            continue
        codes = np.frombuffer(chunk, np.uint8)
        quoted = np.logical_xor.accumulate(codes == ord('"')) ^ in_string
        in_string = bool(quoted[-1])
        shape.string_bytes += int(np.count_nonzero(quoted))
        if marks := codes[~quoted].tobytes().translate(_ONE_BRACKET, _NOT_MARKS):
            codes = np.frombuffer(marks, np.uint8)
            closes = codes == ord("]")
            depths = depth + np.cumsum((codes == ord("[")).astype(np.int8) - closes)
            shape.values += int(np.count_nonzero(~closes))
            shape.outer_values += int(np.count_nonzero(~closes & (depths <= 2)))
            shape.depth, depth = max(shape.depth, int(depths.max())), int(depths[-1])
    return shape


class ShapeLimits:
    """Refuses what is too large to decode. An input that any backend would take passes."""

    def __init__(self, config: Config) -> None:
        self.characters = max(one.limits.characters for one in config.backends.values())
        self.values = max(self.characters, _MIN_VALUE_LIMIT)

    def check_values(self, shape: Shape, what: str) -> None:
        if shape.values > self.values:
            if shape.depth > MAX_NESTING + 1:
                raise TooLarge(f"{what} is nested more than {MAX_NESTING} levels deep")
            raise TooLarge(f"{what} holds more than {self.values:,} JSON values")

    def check_input(self, shape: Shape) -> None:
        self.check_values(shape, "input")
        if shape.string_bytes > self.characters * _BYTES_PER_CHARACTER + _OTHER_BYTES:
            raise TooLarge(
                f"input has more than the {self.characters:,} characters that a backend takes; "
                "shorten it"
            )
