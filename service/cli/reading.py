"""The store, for a command that only reads it and can do without."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from service.config.schema import Config
from service.errors import SetupError, StoreUnavailable
from service.store.base import FORMAT, Store
from service.store.opening import DATABASE, find_store

_WAIT_SECONDS = 2


@asynccontextmanager
async def untouched_store(config: Config, data_dir: Path) -> AsyncIterator[Store]:
    """It is neither set up nor migrated. `StoreUnavailable` says why it can't be read."""
    if not config.store and not (data_dir / DATABASE).exists():
        raise StoreUnavailable(f"{data_dir} holds no store yet")
    store = find_store(config, data_dir)
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            if 0 < await store.format() < FORMAT:
                raise StoreUnavailable("the store has an older format until `serve` opens it")
        yield store
    except (SetupError, TimeoutError) as error:
        raise StoreUnavailable(str(error) or "the store did not answer") from None
    finally:
        await store.close()
