"""A backend's settings."""

import re
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import httpx
from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from policies.wording import Keys
from service.config.kinds import DEFAULT_ENCODER, DEFAULT_ENCODER_REVISION, KINDS, Capabilities
from service.config.profiles import (
    SERVERS,
    STATED_BY_DEFAULT,
    Defaults,
    Server,
    base_path,
    profiles,
    server_at,
)
from service.config.values import Seconds, Section, Variable, beside_config
from service.files.documents import typed

if TYPE_CHECKING:
    BackendKind = str
else:
    BackendKind = Literal[*KINDS]

Pooling = Literal["mean", "cls", "max", "last"]

# Each option needs a letter. I is left out, since a refusal such as "I can't" begins with it.
MOST_LETTERED_OPTIONS = 25

_WIRE = {
    "joins_questions",
    "sorts_options",
    "probabilities",
    "top_logprobs",
    "top_options",
    "bounded_schema",
    "extra_body",
}
# The settings that only one value of `probabilities` has a use for.
_METHOD_SETTINGS = {
    "top_logprobs": "logprobs",
    "min_letter_mass": "logprobs",
    "top_options": "stated",
    "bounded_schema": "stated",
}
_OWN_FIELDS = {"model", "messages", "logprobs", "top_logprobs", "stream", "input", "questions"}
_KIND_SETTINGS = {name for kind in KINDS.values() for name in kind.settings}


class CallLimits(Section):
    """The limits on what one call may hold. `None` means no limit."""

    options: int = Field(255, ge=2)
    questions: PositiveInt = 64
    total_options: PositiveInt | None = None
    tokens: PositiveInt | None = None
    # The most tokens in the input and the longest question together.
    question_tokens: PositiveInt | None = None
    # The part of `question_tokens`, up to half, that a question must leave for the input and the
    # reply. A question that would leave less is too wide.
    reserved_tokens: PositiveInt = 1
    # The backend silently truncates an option with more tokens than this.
    option_tokens: PositiveInt | None = None
    characters: PositiveInt = 100_000


class Rate(Section):
    """What the whole fleet may send in any one period."""

    requests: PositiveInt | None = None
    tokens: PositiveInt | None = None
    per: Seconds = 1


class Price(Section):
    """What a million tokens cost, in any one currency."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(0, ge=0, allow_inf_nan=False)

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class BackendConfig(Section):
    """One entry of `backends`, with the defaults of its kind filled in."""

    kind: BackendKind
    url: str | None = None
    model: str = Field(min_length=1)
    # The commit of an encoder on Hugging Face.
    revision: str | None = None
    server: Server | None = None
    api_key_env: Variable | None = None
    limits: CallLimits = CallLimits()
    decimals: int = Field(2, ge=1, le=15)
    keys: Keys = "opaque"
    retries: int = Field(2, ge=0, le=10)
    concurrency: PositiveInt = 1024
    queue: NonNegativeInt = 1024
    rate: Rate | None = None
    price: Price | None = None
    # True if the model reads all of a call's questions together. Each question then gets a separate
    # call.
    joins_questions: bool = False
    # True if the server sorts options by key. Each key then begins with the position in which its
    # option is to be shown.
    sorts_options: bool = False
    # Where a chat model's probabilities come from: its logprobs, or numbers that it writes.
    probabilities: Literal["logprobs", "stated"] = "logprobs"
    top_logprobs: int = Field(20, ge=2, le=1000)
    # An answer with less probability than this on the options' letters is refused.
    min_letter_mass: float = Field(0.5, gt=0, le=1)
    # The most options that a model is asked to state a probability for.
    top_options: int = Field(5, ge=1, le=20)
    # True if the reply's schema also bounds its numbers and its length, which some servers refuse.
    bounded_schema: bool = False
    # Extra fields for the body of each request. A null value removes that field.
    extra_body: Annotated[dict[str, JsonValue], BeforeValidator(typed)] = Field(
        default_factory=dict
    )
    # If these are unset, the temperature is fitted, and the pooling and prefix are read from the
    # encoder's files.
    temperature: float | None = Field(None, ge=0.001)
    pooling: Pooling | None = None
    prefix: str | None = Field(None, max_length=200)

    @property
    def capabilities(self) -> Capabilities:
        return KINDS[self.kind]

    @property
    def is_hosted(self) -> bool:
        """Whether `url` is the kind's default, or the same on a regional host of its provider."""
        default = self.capabilities.defaults.get("url")
        if self.url and self.capabilities.regional_hosts:
            return default in (self.url, re.sub(r"^https://[a-z]+\.", "https://", self.url))
        return self.url == default

    @property
    def is_chat(self) -> bool:
        return "probabilities" in self.capabilities.settings

    @property
    def is_stated(self) -> bool:
        return self.probabilities == "stated"

    @property
    def wire_settings(self) -> dict[str, Any]:
        """The settings in `_WIRE` that differ from their defaults. Each changes the answers."""
        return self.model_dump(include=_WIRE, exclude_defaults=True)

    @property
    def gate_identity(self) -> tuple[Any, ...]:
        """What identifies this backend in the variant of a gate that asks it a question."""
        return self.url, self.model, self.wire_settings

    def has_same_model(self, other: "BackendConfig") -> bool:
        same_name = (self.kind, self.model) == (other.kind, other.model)
        same_place = self.capabilities.global_model_names or self.url == other.url
        return same_name and same_place and self.revision == other.revision

    @model_validator(mode="before")
    @classmethod
    def _apply_kind(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict) or str(data.get("kind")) not in KINDS:
            return data
        capabilities = KINDS[data["kind"]]
        merged = _with_defaults(data, capabilities)
        if capabilities.model_folder and isinstance(merged.get("model"), str):
            folder = beside_config(Path(merged["model"]), info)
            if folder.is_dir() or merged["model"].startswith((".", "/", "~")):
                merged["model"] = str(folder.resolve())
            elif merged["model"] == DEFAULT_ENCODER:
                merged.setdefault("revision", DEFAULT_ENCODER_REVISION)
        return merged

    @field_validator("revision")
    @classmethod
    def _check_revision(cls, revision: str, info: ValidationInfo) -> str:
        if Path(info.data.get("model", "")).is_absolute():
            raise ValueError("a model in a folder has no revision; remove it")
        if not re.fullmatch("[0-9a-f]{40}", revision):
            raise ValueError("write a commit's whole hash of 40 digits; a branch or tag can move")
        return revision

    @field_validator("url")
    @classmethod
    def _check_url(cls, text: str, info: ValidationInfo) -> str:
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL as error:
            raise ValueError(str(error)) from None
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("write a whole URL, such as http://127.0.0.1:8080/v1/systemone")
        if (url.port or 0) > 65535:
            raise ValueError("a port is at most 65535")
        if url.userinfo:
            raise ValueError("secrets come from the environment only; use api_key_env")
        kind = KINDS.get(info.data.get("kind", ""))
        is_bare = url.path in ("/", "/v1", "/v1/")
        if kind and kind.route and is_bare and (base := base_path(url.host)):
            return str(url.copy_with(path=base + kind.route))
        if kind and kind.default_path and is_bare:
            return str(url.copy_with(path=kind.default_path))
        if kind and kind.route:
            path = url.path.rstrip("/").removesuffix(kind.route) + kind.route
            return str(url.copy_with(path=path))
        return str(url)

    @field_validator("extra_body")
    @classmethod
    def _check_extra_body(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        # Together takes a number in `logprobs`, in place of OpenAI's `true`.
        length = fields.get("logprobs")
        allowed = {"logprobs"} if type(length) is int and length > 0 else set()
        if taken := sorted(fields.keys() & _OWN_FIELDS - allowed):
            raise ValueError(f'Branchwise writes "{taken[0]}" itself; remove it')
        return fields

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.capabilities.remote and not self.url:
            raise ValueError(f'kind "{self.kind}" has no default url; add one')
        useless = set() if self.capabilities.remote else {"url", "api_key_env", "rate", "price"}
        useless |= _KIND_SETTINGS.difference(self.capabilities.settings)
        if unused := sorted(useless & self.model_fields_set):
            raise ValueError(f'kind "{self.kind}" has no use for "{unused[0]}"; remove it')
        if self.server and self.server not in SERVERS[self.kind]:
            raise ValueError(f'server "{self.server}" does not speak "{self.kind}"; check the kind')
        if self.is_chat:
            self._check_chat()
        return self

    def _check_chat(self) -> None:
        for setting, method in _METHOD_SETTINGS.items():
            if setting in self.model_fields_set and method != self.probabilities:
                raise ValueError(f'"{setting}" is only for "probabilities: {method}"; remove it')
        if self.limits.questions > 1:
            raise ValueError("a chat server takes one question a call; remove limits.questions")
        if self.limits.options > MOST_LETTERED_OPTIONS and not self.is_stated:
            raise ValueError(
                f"logprobs cover at most {MOST_LETTERED_OPTIONS} options; remove limits.options, "
                'and wider nodes are asked in groups, or set "probabilities: stated"'
            )


def _with_defaults(data: dict[str, Any], capabilities: Capabilities) -> dict[str, Any]:
    """Return the settings with defaults filled in.

    The kind's defaults are overridden by the server's, then the model's, then the given settings.
    """
    kind, given = data["kind"], {key: value for key, value in data.items() if value is not None}
    server = server_at(str(given.get("url", capabilities.defaults.get("url"))))
    if server and server in SERVERS.get(kind, {}):
        given.setdefault("server", server)
    if given.get("server") in STATED_BY_DEFAULT and "probabilities" in capabilities.settings:
        given.setdefault("probabilities", "stated")
    is_stated = "probabilities" in capabilities.settings and given.get("probabilities") == "stated"
    model = str(given.get("model"))
    profile_defaults = profiles(kind, given.get("server"), model, is_stated=is_stated)
    merged = reduce(_overlay, [*profile_defaults, given], dict(capabilities.defaults))
    return (
        _overlay(merged, {"limits": {"questions": 1}}) if merged.get("joins_questions") else merged
    )


def _overlay(below: dict[str, Any], above: Defaults) -> dict[str, Any]:
    def value(key: str) -> Any:
        both = isinstance(below.get(key), dict) and isinstance(above[key], dict)
        return below[key] | above[key] if both else above[key]

    return below | {key: value(key) for key in above}
