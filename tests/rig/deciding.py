from contextlib import asynccontextmanager

from service.backends.context import CallContext
from service.config.loading import load_config
from service.engine.classify import decide
from service.engine.messages import ClassifyRequest
from service.engine.runtime import open_runtime


@asynccontextmanager
async def deciding(config_path):
    """A function that decides in this process. Calls given the same terms are one batch."""
    config = load_config(config_path)
    async with open_runtime(config) as runtime:
        await runtime.prepare(*runtime.predictors.values())

        async def decide_one(text, terms=None):
            terms = terms or CallContext.within(config.deadline)
            return (await decide(runtime, ClassifyRequest(text), terms)).reply

        decide_one.runtime = runtime
        yield decide_one
