from contextlib import asynccontextmanager

from service.backends.context import CallContext
from service.config.loading import load_config
from service.engine.messages import ClassifyRequest
from service.engine.results import build_response
from service.engine.runtime import open_runtime
from service.engine.snapshot import load_snapshot


@asynccontextmanager
async def deciding(config_path):
    """A function that decides in this process. Calls given the same context are one batch."""
    async with open_runtime(load_snapshot(load_config(config_path))) as runtime:
        await runtime.prepare(*runtime.snapshot.predictors.values())

        async def decide(text, call_context=None):
            call_context = call_context or CallContext.within(runtime.config.deadline)
            return build_response("", await runtime.predict(ClassifyRequest(text), call_context), 3)

        decide.runtime = runtime
        yield decide


async def decide_once(config_path, text):
    """One decision in this process, with no server and no store."""
    async with deciding(config_path) as decide:
        return await decide(text)
