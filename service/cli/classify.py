"""`branchwise classify`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from policies.rules import Rule
from service.backends.context import CallContext
from service.cli.runtime import open_cli_runtime
from service.config.schema import Config
from service.engine.classify import decide
from service.engine.messages import ClassifyRequest
from service.errors import InvalidRequest


async def classify_once(
    config: Config,
    data_dir: Path,
    text: str,
    name: str | None,
    rule: Rule | None,
    pairs: Sequence[str],
) -> None:
    if not all("=" in pair for pair in pairs):
        raise InvalidRequest("write a segment as NAME=VALUE, such as --segment tier=free")
    request = ClassifyRequest(text, name, dict(pair.split("=", 1) for pair in pairs), rule)
    async with open_cli_runtime(config, data_dir) as (runtime, _):
        await runtime.prepare(runtime.predictor(name))
        outcome = await decide(runtime, request, CallContext.within(config.deadline))
    print(msgspec.json.format(msgspec.json.encode(outcome.reply)).decode())
