"""A config brought to life: its classifiers and pipelines loaded, and its backends open."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from policies.taxonomy import Taxonomy
from service.backends.base import Input, ModelInput
from service.backends.context import CallContext
from service.backends.gateway import Gateway
from service.config.schema import Config
from service.engine.chain import Chain
from service.engine.classifier import Classifier
from service.engine.context import DecisionContext
from service.engine.gates import Gates
from service.engine.prediction import Prediction, predict
from service.errors import InvalidRequest, NotFound, SetupError
from service.files.datasets import read_examples
from service.files.taxonomy.loading import load_taxonomy
from service.store.base import Store
from service.store.layout import POLICY_STATES, PolicyState, RawAnswers
from service.store.resilient import ResilientStore

# Whatever `/classify` can be asked for by name.
Predictor = Classifier | Gates | Chain


def read_taxonomies(config: Config) -> dict[str, Taxonomy]:
    """By classifier. Probe files are checked too, so that a fault in one shows at the start."""
    probes = [one.probes for one in config.classifiers.values()]
    for path in filter(None, probes + [one.probes for one in config.pipelines.values()]):
        read_examples(path, labelled=False)
    return {
        name: load_taxonomy(settings.taxonomy, settings.examples)
        for name, settings in config.classifiers.items()
    }


def load_predictors(
    config: Config, taxonomies: Mapping[str, Taxonomy] | None = None
) -> dict[str, Predictor]:
    """Given the taxonomies, this reads no file."""
    taxonomies = read_taxonomies(config) if taxonomies is None else taxonomies
    classifiers = {name: Classifier(name, config, taxonomies[name]) for name in config.classifiers}
    pipelines = {
        name: (Gates if pipeline.all else Chain)(name, config, classifiers)
        for name, pipeline in config.pipelines.items()
    }
    _check_drop_ins(classifiers)
    return {**classifiers, **pipelines}


def _check_drop_ins(classifiers: dict[str, Classifier]) -> None:
    owners: dict[frozenset[str], str] = {}
    for name, classifier in classifiers.items():
        if classifier.config.drop_in:
            labels = frozenset(map(classifier.taxonomy.label, classifier.taxonomy.leaves))
            if owners.setdefault(labels, name) != name:
                raise SetupError(
                    f'classifiers "{owners[labels]}" and "{name}" have the same labels, '
                    "so only one of them can have drop_in"
                )


def setup_key(predictor: Predictor) -> str:
    return f"{predictor.name}/{predictor.versions.setup}"


def edition_key(predictor: Predictor) -> str:
    return f"{predictor.name}/{predictor.versions.edition}"


def policy_state_key(predictor: Predictor) -> str:
    return f"{edition_key(predictor)}/{predictor.versions.variant}"


async def predict_any(predictor: Predictor, context: DecisionContext) -> Prediction:
    return await (
        predict(predictor, context)
        if isinstance(predictor, Classifier)
        else predictor.predict(context)
    )


class Runtime:
    def __init__(self, config: Config, predictors: dict[str, Predictor]) -> None:
        self.config = config
        self.predictors = predictors
        self.gateways: dict[str, Gateway] = {}
        self._prepared: dict[Classifier, asyncio.Future[None]] = {}

    def predictor(self, name: str | None) -> Predictor:
        if name is None and len(self.predictors) == 1:
            return next(iter(self.predictors.values()))
        if name in self.predictors:
            return self.predictors[name]
        choices = ", ".join(self.predictors)
        if name is None:
            raise InvalidRequest(
                f'there are several classifiers, so set "classifier" (in a command, --classifier) '
                f"to one of: {choices}"
            )
        raise NotFound(f'unknown classifier "{name[:128]}"; there are: {choices}')

    async def prepare(self, *predictors: Predictor) -> None:
        """Load whatever these need, once, or again if that failed. A worker with no job so never
        loads a model."""
        for classifier in [one for predictor in predictors for one in predictor.classifiers]:
            loading = self._prepared.get(classifier)
            if not loading or (loading.done() and (loading.cancelled() or loading.exception())):
                backend = self.gateways[classifier.backend_name].backend
                preparing = backend.prepare(classifier.questionnaire)
                loading = self._prepared[classifier] = asyncio.ensure_future(preparing)
            # Others may be waiting for the same load, so one that gives up must not cancel it.
            await asyncio.shield(loading)

    def context(
        self,
        value: Input,
        segments: Mapping[str, str],
        call_context: CallContext,
        permutation: int = 0,
        known: Mapping[str, RawAnswers] | None = None,
    ) -> DecisionContext:
        return DecisionContext(
            self.gateways, ModelInput(value), segments, call_context, permutation, known
        )

    def adopt(self, name: str, policy_state: PolicyState | None) -> None:
        """Put in force what labels have established."""
        if policy_state and isinstance(predictor := self.predictors[name], Classifier):
            predictor.learned_policies = policy_state.learned_policies

    async def adopt_stored(self, store: Store) -> None:
        found = await POLICY_STATES.get_all(
            store, [policy_state_key(one) for one in self.predictors.values()]
        )
        for name, policy_state in zip(self.predictors, found, strict=True):
            self.adopt(name, policy_state)


@asynccontextmanager
async def open_runtime(
    config: Config,
    resilient_store: ResilientStore | None = None,
    taxonomies: Mapping[str, Taxonomy] | None = None,
) -> AsyncIterator[Runtime]:
    runtime = Runtime(config, load_predictors(config, taxonomies))
    async with AsyncExitStack() as stack:
        for name in backends_in_use(config):
            gateway = runtime.gateways[name] = Gateway(name, config.backends[name], resilient_store)
            stack.push_async_callback(gateway.backend.close)
        yield runtime


def backends_in_use(config: Config) -> list[str]:
    gates = [gate for pipeline in config.pipelines.values() for gate in pipeline.all if gate.ask]
    given = [one.backend for one in config.classifiers.values()] + [gate.backend for gate in gates]
    named = map(config.backend_name, given)
    return list(dict.fromkeys([*named, *filter(None, [config.relay_backend])]))
