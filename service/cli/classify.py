"""`branchwise classify`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from policies.rules import Rule
from service.backends.context import CallContext
from service.cli.runtime import open_cli_runtime
from service.config.schema import Config
from service.domain.ids import new_id
from service.engine.messages import ClassifyRequest
from service.engine.results import build_response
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
        await runtime.prepare(runtime.snapshot.predictor(name))
        prediction = await runtime.predict(request, CallContext.within(config.deadline))
    reply = build_response(new_id(), prediction, request.top_k)
    print(msgspec.json.format(msgspec.json.encode(reply)).decode())
