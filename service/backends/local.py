"""The embedded backend: an option is as likely as its closest meaning is to the input."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from policies.questions import Question, Questionnaire
from policies.wording import Meaning
from service.backends.encoder import Encoder, Vectors, Window, unit
from service.backends.seam import Call, Reply, Subject
from service.config.backends import BackendConfig

# A long input takes turns with the others, this many windows at a time.
_WINDOWS_PER_TURN = 4


class LocalBackend:
    def __init__(self, config: BackendConfig) -> None:
        self._config = config
        self._encoder = Encoder(config.model)
        self._thread = ThreadPoolExecutor(1, "encoder")
        self._meanings: dict[Meaning, Vectors] = {}
        self._matrices = WeakKeyDictionary[Question, tuple[Vectors, NDArray[np.intp]]]()
        self._readings = WeakKeyDictionary[Subject, Vectors]()

    async def prepare(self, questionnaire: Questionnaire) -> None:
        meanings = (m for option in questionnaire.options.values() for m in option.meanings)
        await asyncio.get_running_loop().run_in_executor(self._thread, self._learn, meanings)

    async def answer(self, call: Call) -> Reply:
        loop = asyncio.get_running_loop()
        tokens = 0
        if (reading := self._readings.get(call.subject)) is None:
            text = call.subject.text
            windows = await loop.run_in_executor(self._thread, self._encoder.windows, text)
            tokens = sum(map(len, windows))
            reading = self._readings[call.subject] = await self._embed(windows)
        answers = await loop.run_in_executor(
            self._thread, lambda: [self._score(question, reading) for question in call.questions]
        )
        return Reply(list(answers), self._encoder.version, tokens)

    async def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def _embed(self, windows: list[Window]) -> Vectors:
        loop = asyncio.get_running_loop()
        vectors = []
        for first in range(0, len(windows), _WINDOWS_PER_TURN):
            turn = windows[first : first + _WINDOWS_PER_TURN]
            vectors += await loop.run_in_executor(self._thread, self._encoder.embed, turn)
        return np.stack(vectors)

    def _learn(self, meanings: Iterable[Meaning]) -> None:
        """A meaning's vector is the mean over the windows of its texts."""
        new = {
            meaning: [window for text in meaning for window in self._encoder.windows(text)]
            for meaning in dict.fromkeys(meanings)
            if meaning not in self._meanings
        }
        vectors = iter(self._encoder.embed([w for windows in new.values() for w in windows]))
        for meaning, windows in new.items():
            self._meanings[meaning] = unit(np.mean([next(vectors) for _ in windows], axis=0))

    def _score(self, question: Question, reading: Vectors) -> dict[str, float]:
        matrix, starts = self._matrices.get(question) or self._build_matrix(question)
        closeness = np.maximum.reduceat((matrix @ reading.T).max(axis=1), starts).astype(float)
        weights = np.exp((closeness - closeness.max()) / self._config.temperature)
        probabilities = (weights / weights.sum()).round(self._config.decimals)
        return dict(zip(question.keys, probabilities.tolist(), strict=True))

    def _build_matrix(self, question: Question) -> tuple[Vectors, NDArray[np.intp]]:
        """A row for each meaning, and the row at which each option starts."""
        rows = [self._meanings[m] for option in question.options for m in option.meanings]
        starts = np.cumsum([0, *(len(option.meanings) for option in question.options[:-1])])
        self._matrices[question] = np.stack(rows), starts
        return self._matrices[question]
