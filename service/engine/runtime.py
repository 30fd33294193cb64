"""A config brought to life: its classifiers loaded and its backends open."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from service.backends.gateway import Gateway, Terms
from service.backends.seam import Subject
from service.config.schema import Config
from service.engine.classifier import Classifier
from service.engine.inquiry import Inquiry
from service.errors import InvalidRequest, NotFound


@dataclass(slots=True)
class Runtime:
    config: Config
    classifiers: dict[str, Classifier]
    gateways: dict[str, Gateway]

    def classifier(self, name: str | None) -> Classifier:
        if name is None and len(self.classifiers) == 1:
            return next(iter(self.classifiers.values()))
        if name in self.classifiers:
            return self.classifiers[name]
        choices = ", ".join(self.classifiers)
        if name is None:
            raise InvalidRequest(f"there are several classifiers, so name one of: {choices}")
        raise NotFound(f'unknown classifier "{name}"; there are: {choices}')

    def inquire(
        self, classifier: Classifier, subject: Subject, terms: Terms, permutation: int = 0
    ) -> Inquiry:
        return Inquiry(self.gateways[classifier.backend_name], subject, terms, permutation)


@asynccontextmanager
async def open_runtime(config: Config) -> AsyncIterator[Runtime]:
    classifiers = {name: Classifier(name, config) for name in config.classifiers}
    async with AsyncExitStack() as stack:
        gateways: dict[str, Gateway] = {}
        for classifier in classifiers.values():
            if (name := classifier.backend_name) not in gateways:
                gateways[name] = Gateway(name, classifier.backend)
                stack.push_async_callback(gateways[name].close)
            await gateways[name].prepare(classifier.questionnaire)
        yield Runtime(config, classifiers, gateways)
