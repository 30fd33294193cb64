"""The embedded backend: an option is as likely as its closest prototype is to the input."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from policies.questions import Question, Questionnaire
from policies.wording import Prototype
from service.backends.base import Call, ModelInput, Reply
from service.backends.local.batcher import Batcher
from service.backends.local.encoder import Encoder, Vectors, unit
from service.backends.semaphore import FairSemaphore
from service.config.backends import BackendConfig
from service.errors import UpstreamUnavailable
from service.telemetry import logs

# Below these sizes, the work takes less time than handing it to a thread.
_QUICK_CHARACTERS = 1000
_QUICK_PRODUCTS = 1000
# How many long inputs are held as tokens at once, each for another request. The rest wait as text.
_LONG_INPUTS = 16
_TEXTS_AT_ONCE = 64

_Result = TypeVar("_Result")


class LocalBackend:
    """Answers questions with a sentence encoder, which reads each input once."""

    relay = None

    def __init__(self, name: str, config: BackendConfig) -> None:
        self._config = config
        self._thread = ThreadPoolExecutor(1, "encoder")
        self._tokenizer_thread = ThreadPoolExecutor(1, "tokenizer")
        self._long_inputs = FairSemaphore(_LONG_INPUTS, reserved=_LONG_INPUTS)
        self._batcher = Batcher(lambda windows: self._encoder.embed(windows), self._thread)
        self._prototypes: dict[Prototype, Vectors] = {}
        self._matrices = WeakKeyDictionary[Question, tuple[Vectors, NDArray[np.intp]]]()
        self._vectors = WeakKeyDictionary[ModelInput, Vectors]()

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._config.model)

    async def prepare(self, questionnaire: Questionnaire) -> None:
        """A few texts at a time, since during a reload live requests need the encoder too."""
        run = partial(asyncio.get_running_loop().run_in_executor, self._thread)
        await run(lambda: self._encoder)
        options = questionnaire.options.values()
        prototypes = dict.fromkeys(one for option in options for one in option.prototypes)
        new = [prototype for prototype in prototypes if prototype not in self._prototypes]
        texts = [text for prototype in new for text in prototype]
        embedded: list[Vectors] = []
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            embedded += await run(self._embed_texts, texts[first : first + _TEXTS_AT_ONCE])
        vectors = iter(embedded)
        for prototype in new:
            # The mean over the windows of its texts.
            windows = np.concatenate([next(vectors) for _ in prototype])
            self._prototypes[prototype] = unit(windows.mean(axis=0))

    async def answer(self, call: Call) -> Reply:
        try:
            return await self._answer(call)
        except Exception as error:  # neither library has an error type of its own to catch
            logs.crash(error)
            raise UpstreamUnavailable(
                f"the embedded model failed ({type(error).__name__})"
            ) from None

    async def close(self) -> None:
        self._tokenizer_thread.shutdown(cancel_futures=True)
        self._thread.shutdown(cancel_futures=True)

    async def _answer(self, call: Call) -> Reply:
        tokens = 0
        if (vectors := self._vectors.get(call.model_input)) is None:
            vectors, tokens = await self._embed_input(call.model_input.text, call.request_id)
            self._vectors[call.model_input] = vectors
        rows = sum(len(option.prototypes) for q in call.questions for option in q.options)
        answers = await _run(
            lambda: [self._score(question, vectors) for question in call.questions],
            rows * len(vectors) < _QUICK_PRODUCTS,
        )
        return Reply(self._encoder.version, tokens, False, list(answers))

    async def _embed_input(self, text: str, request_id: int) -> tuple[Vectors, int]:
        """A vector for each window of the text, and how many tokens they hold."""
        if len(text) < _QUICK_CHARACTERS:
            windows = self._encoder.windows(text)
            return await self._batcher.embed(windows, request_id), sum(map(len, windows))
        await self._long_inputs.acquire(request_id)
        try:
            windows = await asyncio.get_running_loop().run_in_executor(
                self._tokenizer_thread, self._encoder.windows, text
            )
            return await self._batcher.embed(windows, request_id), sum(map(len, windows))
        finally:
            self._long_inputs.release(request_id)

    def _embed_texts(self, texts: list[str]) -> list[Vectors]:
        """For each, a vector for each of its windows."""
        windows = [self._encoder.windows(text) for text in texts]
        vectors = self._encoder.embed([window for own in windows for window in own])
        return np.split(vectors, np.cumsum([len(own) for own in windows[:-1]], dtype=int))

    def _score(self, question: Question, vectors: Vectors) -> dict[str, float]:
        matrix, starts = self._matrices.get(question) or self._build_matrix(question)
        closeness = np.maximum.reduceat((matrix @ vectors.T).max(axis=1), starts).astype(float)
        weights = np.exp((closeness - closeness.max()) / self._config.temperature)
        probabilities = (weights / weights.sum()).round(self._config.decimals)
        return dict(zip(question.keys, probabilities.tolist(), strict=True))

    def _build_matrix(self, question: Question) -> tuple[Vectors, NDArray[np.intp]]:
        """A row for each prototype, and the row at which each option starts."""
        rows = [self._prototypes[p] for option in question.options for p in option.prototypes]
        starts = np.cumsum([0, *(len(option.prototypes) for option in question.options[:-1])])
        self._matrices[question] = np.stack(rows), starts
        return self._matrices[question]


async def _run(work: Callable[[], _Result], quick: bool) -> _Result:
    return work() if quick else await asyncio.to_thread(work)
