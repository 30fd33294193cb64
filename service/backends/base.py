"""What every backend offers: an input and a batch of questions in, raw answers out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from audits.spend import Spend
from policies.answers import Answer, BadAnswer, Masses
from policies.inputs import Doubt
from policies.questions import Question, Questionnaire, Seed
from policies.taxonomy import Node
from policies.wording import estimate_tokens
from service.domain.decisions import Input
from service.domain.inputs import Fields, doubt_about, part_read, whole_text, why_unread
from service.errors import BranchwiseError, HttpReply, InvalidRequest

MAX_MODEL_NAME = 120
# The tokens that Jev bills for every request, apart from its content.
REQUEST_TOKENS = 267
# A longer input is encoded anew for each use, so that it is in memory only once while it waits.
_KEPT_BYTES = 4096
_BYTES_PER_TOKEN = 3


class ModelInput:
    """A validated input. Backends may cache data about it for as long as this object lives."""

    def __init__(self, value: Input, doubt: Doubt | None = None) -> None:
        self.value = value
        # A reason not to act on any answer, which only the input that this is a part of shows.
        self.doubt = doubt
        self.text = whole_text(value)
        if _is_blank(self.text):
            raise InvalidRequest("input is blank")
        try:
            encoded = msgspec.json.encode(value)
        except UnicodeEncodeError:
            raise InvalidRequest(
                "input holds a lone surrogate, which is not Unicode text"
            ) from None
        self._json = encoded if len(encoded) <= _KEPT_BYTES else None
        # The input as a model reads it.
        self.rendered = (
            value if isinstance(value, str) else msgspec.json.format(encoded, indent=0).decode()
        )
        # None stands for this input itself, which would otherwise outlive its request in a cycle.
        self._parts: dict[tuple[tuple[str, ...], bool], ModelInput | None] = {}

    def part(self, fields: Fields, *, with_context: bool = False) -> "ModelInput":
        """Return what a classifier with this `read` is given. Raise if that is nothing."""
        if (key := (tuple(fields), with_context)) not in self._parts:
            read = part_read(self.value, fields, with_context=with_context)
            is_whole = read is self.value or (not fields and read == self.value)
            if not is_whole and _is_blank(whole_text(read)):
                raise InvalidRequest(why_unread(self.value, fields))
            doubt = None if is_whole or with_context else doubt_about(self.value, fields)
            self._parts[key] = None if is_whole else ModelInput(read, doubt)
        return self._parts[key] or self

    @property
    def json(self) -> bytes:
        return self._json or msgspec.json.encode(self.value)

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.rendered)


def _is_blank(text: str) -> bool:
    return not any(map(str.isprintable, filterfalse(str.isspace, text)))


class UpstreamRequest(Protocol):
    """What the gateway needs to know of anything that it sends."""

    headers: dict[str, str]
    # True for every call of a decision except the first.
    follows_up: bool

    @property
    def input_json(self) -> bytes:
        """The input, encoded as JSON."""

    @property
    def size(self) -> int:
        """The number of questions in the request."""

    @property
    def tokens(self) -> int:
        """A high estimate of the number of tokens in the request."""


@dataclass(slots=True)
class UpstreamResponse:
    """What the gateway needs to know of any response, for metrics and the breaker."""

    # The model version that answered. It is empty if the caller chose the model, since that says
    # nothing about the version of the backend's configured model.
    model: str
    input_tokens: int | None
    # The tokens that the model wrote, its reasoning included, if the backend counts them.
    output_tokens: int | None = field(default=None, kw_only=True)
    # True if the backend did not read all that it was sent.
    truncated: bool
    # What was wrong with an answer that failed its check.
    bad_answer: BranchwiseError | None = field(default=None, kw_only=True)
    # The number of answers whose stated choice is not their most probable option.
    contradictions: int = field(default=0, kw_only=True)
    # False if bad answers leave the caller without an answer that it needs.
    usable: bool = field(default=True, kw_only=True)
    # What the call spent, unless nobody bills it. The gateway fills this in.
    spend: Spend | None = field(default=None, kw_only=True)


@dataclass(slots=True)
class Call:
    """One request to a backend: an input, and the questions to answer about it."""

    model_input: ModelInput
    questions: Sequence[Question]
    # The seed decides the order in which each question's options are shown.
    seed: Seed
    headers: dict[str, str]
    follows_up: bool
    # The id of the request that the call serves.
    request_id: int

    @property
    def input_json(self) -> bytes:
        return self.model_input.json

    @property
    def size(self) -> int:
        return len(self.questions)

    @property
    def tokens(self) -> int:
        asked = sum(question.tokens for question in self.questions)
        return REQUEST_TOKENS + self.model_input.tokens + asked


@dataclass(slots=True)
class Reply(UpstreamResponse):
    """A backend's unchecked answers to a `Call`."""

    # For each question of the call: its probabilities, or why there are none.
    answers: Sequence[Answer | BadAnswer]
    # Why the backend thinks that no answer about this input should be acted on.
    doubt: Doubt | None = None
    # If the input is ambiguous: the probability of each leaf that a part of it points to, by path.
    matters: dict[str, float] = field(default_factory=dict)


def token_count(reported: float | None) -> int | None:
    """Return an upstream's token count, clamped to the range that a counter can take."""
    return int(min(max(reported, 0), 2**40)) if reported else None


@dataclass(slots=True)
class RelayRequest:
    """A System One request that a caller wrote, which is passed on through the gateway."""

    body: bytes
    input_json: bytes
    size: int
    headers: dict[str, str] = field(default_factory=dict)
    follows_up: bool = False
    # How many bytes of the body are images, which take far fewer tokens than text of that size.
    attached_bytes: int = 0

    @property
    def tokens(self) -> int:
        return REQUEST_TOKENS + (len(self.body) - self.attached_bytes) // _BYTES_PER_TOKEN


@dataclass(slots=True)
class RelayResponse(UpstreamResponse):
    """The upstream's reply, for the caller to receive unchanged."""

    reply: HttpReply


class Relay(Protocol):
    """Passes System One requests on to a backend, for the drop-in."""

    async def send(self, request: RelayRequest) -> RelayResponse:
        """Send the request upstream. Pass this method to `Gateway.call`.

        If the upstream refuses the request itself, that reply is returned and not raised.
        """

    async def models(self) -> bytes:
        """Return the body of the upstream's `GET /v1/models`."""


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """What a model learns from, besides the taxonomy's own text and examples."""

    unlabelled: Sequence[Input] = ()
    # Each input with its leaf, or with None where no label fits.
    labelled: Sequence[tuple[Input, Node | None]] = ()
    # Each input with a teacher's likeliest leaves, or with none where it said that no label fits.
    taught: Sequence[tuple[Input, Masses]] = ()


# Is told how many texts a training has read, and how many there are.
OnRead = Callable[[int, int], None]


class Learner(Protocol):
    """Trains and loads the weights with which a backend answers a questionnaire."""

    async def version(self) -> str:
        """Return the version of the base model that the weights are trained on top of."""

    async def train(
        self, questionnaire: Questionnaire, data: TrainingSet, on_read: OnRead | None = None
    ) -> bytes: ...

    async def load(self, questionnaire: Questionnaire, weights: bytes) -> bool:
        """Load the weights, and return False if they were trained on another base version."""

    async def vectors(self, values: Sequence[Input]) -> NDArray[np.float32]:
        """Return a unit vector for each of one or more inputs. Alike inputs have close vectors."""

    async def nearest(self, value: Input, texts: Sequence[str]) -> list[tuple[str, float]]:
        """Return each text with its cosine similarity to the input, the most similar first."""

    async def warnings(self, questionnaire: Questionnaire) -> list[str]:
        """Return warnings about the taxonomy's texts that would make a poor model."""


class Backend(Protocol):
    """A model that answers questions. Its class is called with a name and a `BackendConfig`."""

    @property
    def relay(self) -> Relay | None:
        """The backend's relay, or None if the backend does not speak System One."""

    @property
    def learner(self) -> Learner | None:
        """The backend's learner, or None if the backend is not trained for each classifier."""

    async def answer(self, call: Call) -> Reply: ...

    async def close(self) -> None: ...
