"""A connection to a fleet's Redis that follows a failover."""

import os
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis, Sentinel, SentinelConnectionPool
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError, ReadOnlyError

from service.config.redis_url import Sentinels, sentinels_of

_TIMEOUT = 5
# Short, so that one Sentinel that is down leaves time to ask the next.
_SENTINEL_TIMEOUT = 0.5


class _Client(Redis):
    """After a failover the address leads to the new primary, while the connections that are open
    still lead to the old one, which refuses writes and may give stale reads."""

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        send: Callable[..., Awaitable[Any]] = super().execute_command
        try:
            return await send(*args, **options)
        except ReadOnlyError:
            await self.connection_pool.update_active_connections_for_reconnect()  # type: ignore[no-untyped-call]
            await self.connection_pool.disconnect(inuse_connections=False)
            # A replica refuses a script's first write, so nothing is done twice.
            return await send(*args, **options)


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Each new connection asks the Sentinels for the primary. Callers wait for a free one."""

    async def aclose(self) -> None:
        await super().aclose()
        for sentinel in self.sentinel_manager.sentinels:
            await sentinel.aclose()


def connect(url: str) -> Redis:
    options: dict[str, Any] = {
        "max_connections": 64,
        "timeout": _TIMEOUT,
        "socket_timeout": _TIMEOUT,
        "socket_connect_timeout": _TIMEOUT,
        # Once, for a pooled connection that has outlived its server.
        "retry": Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
    }
    url = with_passwords(url)
    if sentinels := sentinels_of(url):
        return _Client.from_pool(_sentinel_pool(sentinels, options))
    return _Client.from_pool(BlockingConnectionPool.from_url(url, **options))


def with_passwords(url: str) -> str:
    """The URL with the environment's secrets in it, in the form that pydocket reads too."""
    parts = urlsplit(url)
    if password := os.environ.get("BRANCHWISE_STORE_PASSWORD"):
        login = f"{parts.username or ''}:{quote(password, safe='')}"
        parts = parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}")
    if (password := os.environ.get("BRANCHWISE_SENTINEL_PASSWORD")) and sentinels_of(url):
        query = [*parse_qsl(parts.query), ("sentinel_password", password)]
        parts = parts._replace(query=urlencode(query))
    return parts.geturl()


def _sentinel_pool(sentinels: Sentinels, options: dict[str, Any]) -> _SentinelPool:
    server: dict[str, Any] = {**parse_url(sentinels.server_url)}
    del server["host"]
    # Only `rediss` has a connection class, and the pool has its own for that.
    server["ssl"] = server.pop("connection_class", None) is not None
    asking = {
        **{name: value for name, value in server.items() if name.startswith("ssl")},
        "username": server.pop("sentinel_username", None),
        "password": server.pop("sentinel_password", None),
        "socket_timeout": _SENTINEL_TIMEOUT,
        "socket_connect_timeout": _SENTINEL_TIMEOUT,
        "retry": Retry(NoBackoff(), 0),
    }
    manager = Sentinel(sentinels.addresses, sentinel_kwargs=asking)
    return _SentinelPool(sentinels.name, manager, **(options | server))  # type: ignore[no-untyped-call]
