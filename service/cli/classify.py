"""`branchwise classify`."""

import asyncio

import msgspec

from service.backends.gateway import Terms
from service.config.schema import Config
from service.engine.deciding import decide
from service.engine.messages import Classification, ClassifyRequest
from service.engine.runtime import open_runtime
from service.engine.segments import Segments


def classify_once(config: Config, request: ClassifyRequest) -> None:
    async def run() -> Classification:
        async with open_runtime(config) as runtime:
            terms = Terms.within(config.deadline)
            return (await decide(runtime, Segments(config), request, terms)).reply

    print(msgspec.json.format(msgspec.json.encode(asyncio.run(run()))).decode())
