"""What a model makes of a message: its logits, and any reason not to act on them.

The constants were chosen on model-written messages, on CLINC150's validation file, and on a quarter
of the complaints' training file.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from policies.inputs import Doubt
from service.embedded.encoder import Encoder, Vectors, Window
from service.embedded.message import Message
from service.embedded.model import Model, ngrams, pooled

# A text is taken to be in the training texts' language if this share of its n-grams occur in them.
_FAMILIAR = 0.7
# These are thresholds on the detector's score. A part below `_SURE_REQUEST` is surely a request, a
# text above `_NO_REQUEST` asks for nothing, and a part or a reply above `_SURE_NO_REQUEST` is
# surely not a request.
_SURE_REQUEST, _NO_REQUEST, _SURE_NO_REQUEST = 0.4, 0.5, 0.6
# A text denies its problem where its "not" raises the detector's score by this much.
_DENIAL = 0.15
# The parts of a text share this allowance for error. A long text always wanders, so each of its
# parts must be surer of a label: 60% with 3 parts, and 90% with 12.
_ALLOWANCE = 1.2
# A part is about another matter only if its cosine to that label is higher by this much than its
# cosine to the whole text's label. A text of several windows touches on related labels in passing,
# so it takes the second margin.
_CLOSER_BY, _CLOSER_BY_IF_LONG = 0.1, 0.25
# A fragment is often just a detail of one request, so it takes a wider margin still.
_CLOSER_BY_IF_FRAGMENT = 0.35


@dataclass(frozen=True, slots=True)
class Interpretation:
    """What one model makes of one input."""

    vectors: Vectors
    logits: list[float]
    tokens: int
    doubt: Doubt | None
    # Where the input is ambiguous: the column and probability of each leaf that it is about.
    matters: dict[int, float]


@dataclass(frozen=True, slots=True)
class _Part:
    """A sentence or clause that confidently points to a leaf."""

    column: int
    # The part's cosine to each leaf's centroid.
    cosines: Vectors
    no_request_score: float


class Reader:
    """Judges one message, as a whole and by its parts."""

    def __init__(self, message: Message, vectors: Vectors, model: Model, encoder: Encoder) -> None:
        """`vectors` has a row for each of the message's `all_windows`."""
        self._message, self._model, self._encoder = message, model, encoder
        self._vector_of = dict(zip(map(bytes, message.all_windows), vectors, strict=True))
        self._vectors = vectors[: len(message.windows)]
        self._whole = pooled(self._vectors, model.centroids, model.focus)
        self._logits = model.logits(self._whole, ngrams(*message.windows))
        self._best = int(self._logits.argmax())

    def read(self) -> Interpretation:
        doubt, matters = self._doubt(), {}
        if doubt == "ambiguous":
            probabilities = _softmax(self._logits)
            matters = {leaf: float(probabilities[leaf]) for leaf in (self._best, *self._rivals)}
        tokens = sum(map(len, self._message.windows))
        return Interpretation(self._vectors, self._logits.tolist(), tokens, doubt, matters)

    def _doubt(self) -> Doubt | None:
        if not self._is_legible():
            return "unreadable"
        if self._best == len(self._model.centroids):
            return "out_of_scope"
        if self._model.is_far(self._whole) and self._model.is_far(self._vectors):
            # An off-topic input may be rejected without review, so any sign of another language is
            # enough to call it unreadable instead.
            is_legible = self._encoder.vocabulary.has_words_of(self._message.text, strictly=True)
            return "out_of_scope" if is_legible else "unreadable"
        if self._refuses_label() or self._denies_problem():
            return "negation"
        if self._rivals:
            return "ambiguous"
        # A reply's subject line names the old request, even above thanks for its answer.
        reply = self._message.reply
        if reply and self._asks_for_nothing(reply, _SURE_NO_REQUEST):
            return "out_of_scope"
        return "out_of_scope" if self._asks_for_nothing(self._message, _NO_REQUEST) else None

    def _is_legible(self) -> bool:
        vocabulary, message = self._encoder.vocabulary, self._message
        return vocabulary.has_script_of(message.text) and (
            vocabulary.has_words_of(message.text)
            or self._model.familiarity(message.windows[0]) >= _FAMILIAR
        )

    def _refuses_label(self) -> bool:
        """Return whether the text refuses the very thing that its best label stands for."""
        refused = self._message.refused
        if not refused or self._model.refuses[self._best]:
            return False
        if len(self._vectors) > 1:
            # A long text often refuses something on the side, and even that has some best label.
            part = self._as_part(refused)
            return part is not None and part.column == self._best
        return int(self._logits_of(refused).argmax()) == self._best

    def _denies_problem(self) -> bool:
        """Return whether the text says that a problem is absent.

        "It is not broken" asks for less than "it is broken", and so is a denial. "It did not come"
        also has a "not", but still reports a problem.
        """
        affirmed = self._message.affirmed
        if not affirmed or self._is_exempt(self._best):
            return False
        score = self._no_request_score(self._message.windows[0])
        return score - self._no_request_score(affirmed) >= _DENIAL

    def _asks_for_nothing(self, message: Message, threshold: float) -> bool:
        """Return whether neither the whole text nor any of its parts is a request.

        The parts are checked too, since thanks may outweigh a request in the whole text.
        """
        return (
            not self._is_exempt(self._best)
            and min(map(self._no_request_score, message.windows)) > threshold
            and all(
                part.no_request_score >= _SURE_REQUEST for part in self._sure_parts(message.parts)
            )
        )

    @cached_property
    def _rivals(self) -> set[int]:
        """The other leaves that parts, fragments or asides point to."""
        margin = _CLOSER_BY_IF_LONG if len(self._vectors) > 1 else _CLOSER_BY
        fragments = self._sure_parts(self._message.fragments)
        of_fragments = self._rivals_in(fragments, _CLOSER_BY_IF_FRAGMENT)
        of_parts = self._rivals_in(self._sure_parts(self._message.parts), margin)
        return of_parts | of_fragments | self._rivals_by_asides()

    def _rivals_by_asides(self) -> set[int]:
        """Return the leaf that would win in place of the best, if the asides were read too."""
        window = self._message.with_asides
        column = int(self._logits_of(window).argmax()) if window else self._best
        return {column} - {self._best, len(self._model.centroids)}

    def _rivals_in(self, parts: list[_Part], margin: float) -> set[int]:
        """Return the other leaves that these point to. Thanks and settled matters point to none."""
        return {
            part.column
            for part in parts
            if part.no_request_score <= _SURE_NO_REQUEST
            and part.cosines[part.column] - part.cosines[self._best]
            > margin * self._encoder.closeness
        }

    def _sure_parts(self, windows: list[Window]) -> list[_Part]:
        parts = (self._as_part(window, among=len(windows)) for window in windows)
        return [*filter(None, parts)]

    def _as_part(self, window: Window, among: int = 1) -> _Part | None:
        """Return what one of `among` pieces of the text points to, or None if it is unsure."""
        model, probabilities = self._model, _softmax(self._logits_of(window))
        column = int(probabilities.argmax())
        is_sure = probabilities[column] >= max(1 - _ALLOWANCE / among, 0.5)
        if is_sure and column < len(model.centroids):
            cosines = model.centroids @ self._vector_of[bytes(window)]
            if cosines[column] >= model.floors[column]:
                return _Part(column, cosines, self._no_request_score(window))
        return None

    def _is_exempt(self, column: int) -> bool:
        return bool(self._model.detector and self._model.detector.exempt[column])

    def _logits_of(self, window: Window) -> Vectors:
        return self._model.logits(self._vector_of[bytes(window)], ngrams(window))

    def _no_request_score(self, window: Window) -> float:
        detector = self._model.detector
        return detector.score(self._vector_of[bytes(window)], ngrams(window)) if detector else 0


def _softmax(logits: Vectors) -> Vectors:
    weights = np.exp(logits - logits.max())
    probabilities: Vectors = weights / weights.sum()
    return probabilities
