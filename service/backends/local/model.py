"""A trained model: a linear classifier over an encoder's vector and the text's n-grams."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.backends.local.encoder import Vectors, Window

Array = NDArray[Any]

_TOKEN_BITS = 24
_START = 2**_TOKEN_BITS - 1


def ngrams(window: Window) -> list[int]:
    """A number for each token and each pair of neighbours. The first token is also a pair."""
    pairs = ((first + 1) << _TOKEN_BITS | second for first, second in pairwise([_START, *window]))
    return sorted({*window, *pairs})


@dataclass(frozen=True, slots=True)
class Model:
    """Its columns are the taxonomy's leaves in order, then "none of these" if it saw any."""

    encoder: str
    # A row for each column.
    weights: Vectors
    biases: Vectors
    # The n-grams, sorted. Each has weights only for the columns whose texts held it.
    ngrams: Array
    ngram_starts: Array
    ngram_columns: Array
    ngram_weights: Vectors
    # For each leaf, the direction of its texts.
    centroids: Vectors
    # An input that is less close to every centroid than its floor is off topic.
    floors: Vectors
    # For each leaf: whether its own texts refuse things, as those of "cancel" may.
    refuses: Array
    # How far the best logit may be above the mean. Beyond that, all are scaled down.
    greatest_lead: float

    def logits(self, vectors: Vectors, windows: Sequence[Window]) -> Vectors:
        """Each column scores as in the window that suits it best."""
        logits = vectors @ self.weights.T + self.biases
        for row, window in zip(logits, windows, strict=True) if len(self.ngrams) else ():
            own = ngrams(window)
            spans = [np.arange(*self.ngram_starts[at : at + 2]) for at in self._places(own)]
            if spans:
                known = np.concatenate(spans)
                added = np.bincount(self.ngram_columns[known], self.ngram_weights[known], len(row))
                row += added / np.sqrt(len(own))
        best: Vectors = logits[0] if len(logits) == 1 else logits.max(axis=0)
        if self.greatest_lead == inf:
            return best
        lead = float(best.max() - best.mean())
        return best * (self.greatest_lead / lead) if lead > self.greatest_lead else best

    def is_far(self, vectors: Vectors) -> bool:
        return bool((vectors @ self.centroids.T < self.floors).all())

    def familiarity(self, window: Window) -> float:
        """The share of a text's n-grams that its training texts held."""
        own = ngrams(window)
        return len(self._places(own)) / len(own) if own and len(self.ngrams) else 0

    def to_bytes(self) -> bytes:
        """NumPy's own format, with nothing pickled."""
        arrays = {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}
        halved: dict[str, Any] = {
            name: own.astype(np.float16) if own.dtype == np.float32 else own
            for name, own in arrays.items()
        }
        with io.BytesIO() as buffer:
            np.savez(buffer, allow_pickle=False, **halved)
            return buffer.getvalue()

    @staticmethod
    def from_bytes(content: bytes) -> "Model":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return Model(**{name: _restore(own) for name, own in arrays.items()})

    def _places(self, own: list[int]) -> list[int]:
        places = self.ngrams.searchsorted(own).clip(max=len(self.ngrams) - 1)
        found: list[int] = places[self.ngrams[places] == own].tolist()
        return found


def _restore(array: Array) -> Any:
    if not array.ndim:
        return array.item()
    return array.astype(np.float32) if array.dtype == np.float16 else array
