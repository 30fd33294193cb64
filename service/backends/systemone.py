"""The System One wire, which Jev, Laya and compatible servers share."""

from collections.abc import Mapping
from operator import itemgetter
from weakref import WeakKeyDictionary

import msgspec
from msgspec.json import encode

from policies.answers import BadAnswer
from policies.questions import Question, Questionnaire, YesOrNo
from service.backends.connection import Connection
from service.backends.seam import Call, Reply
from service.config.backends import BackendConfig
from service.errors import UpstreamError

MAX_MODEL_NAME = 120


class WireUsage(msgspec.Struct):
    input_tokens: float | None = None
    truncated: bool | None = None
    # Laya lists here the questions whose options became identical when it cut them.
    options: object = None


class WireReply(msgspec.Struct):
    # Each answer is decoded by itself, so that a bad one spoils no other.
    answers: dict[str, msgspec.Raw]
    model: str | None = None
    usage: WireUsage | None = None
    truncated: bool | None = None
    routing: object = None

    @property
    def input_tokens(self) -> int | None:
        tokens = self.usage and self.usage.input_tokens
        return int(min(max(tokens, 0), 2**40)) if tokens else None


class _WireAnswer(msgspec.Struct):
    type: str = "choice"
    probabilities: dict[str, float] | None = None
    noul: float | None = None
    x_tournament: object = None


_decode_reply = msgspec.json.Decoder(WireReply).decode
_decode_answer = msgspec.json.Decoder(_WireAnswer).decode


class SystemOneBackend:
    def __init__(self, name: str, config: BackendConfig) -> None:
        self.name = name
        self.config = config
        self.connection = Connection(name, config)
        self._model = encode(config.model)
        self._fragments = WeakKeyDictionary[Question, tuple[bytes, list[bytes]]]()

    async def prepare(self, questionnaire: Questionnaire) -> None:
        for question in questionnaire.at.values():
            self._fragments[question] = _fragments(question)

    async def answer(self, call: Call) -> Reply:
        body = b'{"model":%b,"state":%b,"questions":{%b}%b}' % (
            self._model,
            call.subject.json,
            b",".join([self._encode(question, call.seed) for question in call.questions]),
            self.extra_fields(call),
        )
        reply = self.decode(await self.connection.post(body, call.headers))
        return Reply(
            await self.model_version(reply),
            reply.input_tokens,
            self.was_cut(call, reply),
            [
                _probabilities(question, reply.answers.get(question.id))
                for question in call.questions
            ],
        )

    async def close(self) -> None:
        await self.connection.close()

    def decode(self, body: bytes) -> WireReply:
        try:
            return _decode_reply(body)
        except (ValueError, RecursionError):
            raise UpstreamError(
                f'backend "{self.name}" sent something other than System One answers in JSON'
            ) from None

    def extra_fields(self, call: Call) -> bytes:
        """Jev refuses a field that it doesn't know."""
        return b""

    async def model_version(self, reply: WireReply) -> str:
        return (reply.model or self.config.model)[:MAX_MODEL_NAME]

    def was_cut(self, call: Call, reply: WireReply) -> bool:
        usage = reply.usage
        return bool(reply.truncated or (usage and (usage.truncated or usage.options)))

    def _encode(self, question: Question, seed: bytes) -> bytes:
        if isinstance(question, YesOrNo):
            return encode({question.id: {"type": "noul", "instructions": question.instructions}})[
                1:-1
            ]
        if (fragments := self._fragments.get(question)) is None:
            fragments = self._fragments[question] = _fragments(question)
        head, options = fragments
        return head + b",".join(itemgetter(*question.order(seed))(options)) + b"}}"


def _fragments(question: Question) -> tuple[bytes, list[bytes]]:
    """Encoding each option once leaves only the shuffle for each call."""
    head = b'%b:{"type":"choice","instructions":%b,"criteria":{'
    return (
        head % (encode(question.id), encode(question.instructions)),
        [encode({option.key: option.description})[1:-1] for option in question.options],
    )


def _probabilities(question: Question, raw: msgspec.Raw | None) -> Mapping[str, float] | BadAnswer:
    if raw is None:
        return BadAnswer("it was not answered")
    try:
        answer = _decode_answer(raw)
    except (ValueError, RecursionError):
        return BadAnswer("it is null, or a probability in it is not a number")
    if answer.type == "refusal":
        return BadAnswer("the model refused it")
    if isinstance(question, YesOrNo):
        if answer.noul is None:
            return BadAnswer("it has no probability of yes")
        return {"yes": answer.noul, "no": 1 - answer.noul}
    if answer.type != "choice" or answer.probabilities is None:
        return BadAnswer("it has no probabilities")
    if answer.x_tournament:
        return BadAnswer(
            "it was narrowed in a tournament, so it is not one distribution; "
            "set limits.options to the server's LAYA_TOURNAMENT_GROUP"
        )
    return answer.probabilities
