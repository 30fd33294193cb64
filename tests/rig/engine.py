from service.backends.context import CallContext
from service.config.loading import load_config
from service.engine.classify import decide
from service.engine.messages import ClassifyRequest
from service.engine.runtime import open_runtime


async def decide_once(config_path, text):
    """One decision in this process, with no server and no store."""
    config = load_config(config_path)
    async with open_runtime(config) as runtime:
        await runtime.prepare(*runtime.predictors.values())
        return (
            await decide(runtime, ClassifyRequest(text), CallContext.within(config.deadline))
        ).reply
