"""The store on Redis. A collection is a hash of its documents, and a sorted set of their keys."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, ConnectionError, ReadOnlyError, RedisError

from service.errors import SetupError, StoreUnavailable
from service.store.base import FORMAT, Entry, check_format

_TIMEOUT = 5
_DOCUMENTS, _KEYS = "branchwise:documents:", "branchwise:keys:"
_COLLECTIONS = "branchwise:collections"

_LIST = """
local names = {}
for _, keys in ipairs(redis.call('SMEMBERS', KEYS[1])) do
  if redis.call('EXISTS', keys) == 1 then names[#names + 1] = string.sub(keys, #ARGV[1] + 1) end
end
return names
"""
# The other scripts take a collection as two KEYS: its hash, then its sorted set.
_SCAN = """
local keys = redis.call(ARGV[1], KEYS[2], ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4])
local found = {}
for n, key in ipairs(keys) do found[n] = {key, redis.call('HGET', KEYS[1], key)} end
return found
"""
# ARGV is a count of expectations, then a key and a value for each entry. No document is empty.
# The last of the KEYS lists the collections.
_COMMIT = """
for n = 1, (#KEYS - 1) / 2 do
  local documents, keys, key, value = KEYS[2 * n - 1], KEYS[2 * n], ARGV[2 * n], ARGV[2 * n + 1]
  if n <= tonumber(ARGV[1]) then
    if (redis.call('HGET', documents, key) or '') ~= value then return 0 end
  elseif value == '' then
    redis.call('HDEL', documents, key)
    redis.call('ZREM', keys, key)
  else
    redis.call('HSET', documents, key, value)
    redis.call('ZADD', keys, 0, key)
    redis.call('SADD', KEYS[#KEYS], keys)
  end
end
return 1
"""
_TRIM = """
local aged = redis.call('ZLEXCOUNT', KEYS[2], '-', '(' .. ARGV[1])
local count = math.min(math.max(aged, redis.call('ZCARD', KEYS[2]) - ARGV[2]), tonumber(ARGV[3]))
if count <= 0 then return 0 end
for _, key in ipairs(redis.call('ZRANGE', KEYS[2], 0, count - 1)) do
  redis.call('HDEL', KEYS[1], key)
end
return redis.call('ZREMRANGEBYRANK', KEYS[2], 0, count - 1)
"""
# Redis's own clock is the only one that the whole fleet shares.
_RESERVE_RATE = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local wait = math.max((redis.call('GET', KEYS[1]) or 0) - now, 0)
if wait <= tonumber(ARGV[2]) then
  local length = wait + ARGV[1]
  redis.call('SET', KEYS[1], string.format('%.6f', now + length), 'EX', math.ceil(length) + 1)
end
return tostring(wait)
"""


class _Client(Redis):
    """Follows a failover. The address then leads to the new primary, while the connections that
    are open still lead to the old one, which refuses writes and may give stale reads."""

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        send: Callable[..., Awaitable[Any]] = super().execute_command
        try:
            return await send(*args, **options)
        except ReadOnlyError:
            await self.connection_pool.update_active_connections_for_reconnect()  # type: ignore[no-untyped-call]
            await self.connection_pool.disconnect(inuse_connections=False)
            # A replica refuses a script's first write, so nothing is done twice.
            return await send(*args, **options)


class RedisStore:
    """The store of a fleet."""

    def __init__(self, url: str) -> None:
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=64,
            timeout=_TIMEOUT,
            socket_timeout=_TIMEOUT,
            socket_connect_timeout=_TIMEOUT,
            # Once, for a pooled connection that has outlived its server.
            retry=Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
        )
        self._redis = _Client.from_pool(pool)
        self._list, self._scan, self._commit, self._trim, self._reserve_rate = map(
            self._redis.register_script, (_LIST, _SCAN, _COMMIT, _TRIM, _RESERVE_RATE)
        )

    async def open(self) -> None:
        try:
            found = await self._redis.get("branchwise:format")
        except AuthenticationError:
            raise SetupError(
                "Redis refused the password; set it in BRANCHWISE_STORE_PASSWORD"
            ) from None
        except RedisError as error:
            raise _unavailable(error) from None
        check_format("the Redis store", int(found or 0))
        if not found:
            await _ask(self._redis.set("branchwise:format", FORMAT, nx=True))

    async def get(self, collection: str, keys: Sequence[str]) -> list[bytes | None]:
        return list(await _ask(self._redis.hmget(_DOCUMENTS + collection, keys))) if keys else []

    async def scan(
        self, collection: str, after: str, before: str, limit: int, *, reverse: bool = False
    ) -> list[tuple[str, bytes]]:
        low, high = f"({after}", f"({before}"
        query = ("ZREVRANGEBYLEX", high, low) if reverse else ("ZRANGEBYLEX", low, high)
        found = await _ask(self._scan(_names(collection), [*query, limit]))
        return [(key.decode(), value) for key, value in found]

    async def count(self, collection: str) -> int:
        return int(await _ask(self._redis.zcard(_KEYS + collection)))

    async def collections(self) -> list[str]:
        return sorted(name.decode() for name in await _ask(self._list([_COLLECTIONS], [_KEYS])))

    async def commit(self, changes: Sequence[Entry], expected: Sequence[Entry] = ()) -> bool:
        names: list[str] = []
        arguments: list[str | bytes | int] = [len(expected)]
        for collection, key, value in (*expected, *changes):
            names += _names(collection)
            arguments += key, value or b""
        return bool(await _ask(self._commit([*names, _COLLECTIONS], arguments)))

    async def trim(self, collection: str, before: str, keep: int, limit: int) -> int:
        return int(await _ask(self._trim(_names(collection), [before, keep, limit])))

    async def reserve_rate(self, name: str, seconds: float, max_wait: float) -> float:
        return float(
            await _ask(self._reserve_rate([f"branchwise:pace:{name}"], [seconds, max_wait]))
        )

    async def purge_deleted(self) -> None:
        """Redis keeps deleted values in its files until it rewrites them, on its own schedule."""

    async def close(self) -> None:
        await self._redis.aclose()


def _names(collection: str) -> tuple[str, str]:
    return _DOCUMENTS + collection, _KEYS + collection


async def _ask(reply: Awaitable[Any]) -> Any:
    try:
        return await reply
    except (RedisError, OSError) as error:
        raise _unavailable(error) from None


def _unavailable(error: Exception) -> StoreUnavailable:
    """Redis's own words can quote the command, and so an input."""
    if isinstance(error, ReadOnlyError):
        return StoreUnavailable("Redis is a read-only replica; the store must be the primary")
    return StoreUnavailable(f"Redis is down, slow or full ({type(error).__name__})")
