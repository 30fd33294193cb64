import asyncio
import json
import time
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from service.errors import Overloaded
from service.serving import shapes
from service.web.capacity import Capacity

TEXT = st.text('\\"[]{},a ', max_size=6)
JSON = st.recursive(
    st.none() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=20
)


def depths(value, depth=1):
    """Of every value inside this one. An empty container counts as holding one."""
    if isinstance(value, list | dict):
        for item in (value.values() if isinstance(value, dict) else value) or [None]:
            yield depth
            yield from depths(item, depth + 1)


@given(JSON, st.integers(1, 40))
def test_a_shape_is_that_of_the_decoded_value_wherever_chunks_end(value, chunk):
    with patch.object(shapes, "_CHUNK_BYTES", chunk):
        shape = asyncio.run(shapes.measure(json.dumps(value).encode()))
    found = list(depths(value))
    assert (shape.values, shape.outer_values, shape.depth) == (
        len(found),
        sum(depth <= 2 for depth in found),
        max(found, default=0),
    )


async def test_a_small_claim_passes_large_ones_and_abandoned_claims_leave_nothing_behind():
    capacity, later = Capacity(100, "things"), time.monotonic() + 60
    held = await capacity.take(1000, later)
    before, after, patient = [asyncio.create_task(capacity.take(40, later)) for _ in range(3)]
    with pytest.raises(Overloaded, match="things"):
        await capacity.take(40, time.monotonic() + 0.01)
    capacity.release(await capacity.take(10, later))
    assert not patient.done()
    before.cancel()
    capacity.release(held)
    after.cancel()
    capacity.release(await patient)
    assert capacity.grow(0, 50) == 50
    with pytest.raises(Overloaded):
        capacity.grow(50, 51)
