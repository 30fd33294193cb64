"""A backend's settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import httpx
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from policies.wording import Keys
from service.config.kinds import KINDS, Capabilities
from service.config.values import Seconds, Section, Variable, beside_config

if TYPE_CHECKING:
    BackendKind = str
else:
    BackendKind = Literal[*KINDS]

Pooling = Literal["mean", "cls", "max", "last"]


class Limits(Section):
    """What one call may hold. `None` is no limit."""

    options: int = Field(255, ge=2)
    questions: PositiveInt = 64
    total_options: PositiveInt | None = None
    tokens: PositiveInt | None = None
    # The input together with the longest question.
    question_tokens: PositiveInt | None = None
    # The backend cuts a longer option without saying so.
    option_tokens: PositiveInt | None = None
    characters: PositiveInt = 100_000


class Rate(Section):
    """What the whole fleet may send in any one period."""

    requests: PositiveInt | None = None
    tokens: PositiveInt | None = None
    per: Seconds = 1


class BackendConfig(Section):
    """One entry of `backends`, with the defaults of its kind filled in."""

    kind: BackendKind
    url: str | None = None
    model: str = Field(min_length=1)
    api_key_env: Variable | None = None
    limits: Limits = Limits()
    decimals: int = Field(2, ge=1, le=15)
    keys: Keys = "opaque"
    retries: int = Field(2, ge=0, le=10)
    concurrency: PositiveInt = 1024
    queue: NonNegativeInt = 1024
    rate: Rate | None = None
    # Unset, these are fitted, or read from the encoder's files.
    temperature: float | None = Field(None, ge=0.001)
    pooling: Pooling | None = None
    prefix: str | None = Field(None, max_length=200)

    @property
    def capabilities(self) -> Capabilities:
        return KINDS[self.kind]

    def has_same_model(self, other: "BackendConfig") -> bool:
        same_name = (self.kind, self.model) == (other.kind, other.model)
        return same_name and (self.capabilities.global_model_names or self.url == other.url)

    @model_validator(mode="before")
    @classmethod
    def _apply_kind(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict) or str(data.get("kind")) not in KINDS:
            return data
        capabilities = KINDS[data["kind"]]
        defaults = capabilities.defaults
        merged = data | {key: value for key, value in defaults.items() if data.get(key) is None}
        if isinstance(data.get("limits"), dict):
            merged["limits"] = defaults.get("limits", {}) | data["limits"]
        if capabilities.model_folder and isinstance(merged["model"], str):
            folder = beside_config(Path(merged["model"]), info)
            if folder.is_dir() or merged["model"].startswith((".", "/", "~")):
                merged["model"] = str(folder.resolve())
        return merged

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
        path = kind.default_path if kind and url.path == "/" else None
        return str(url.copy_with(path=path) if path else url)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.capabilities.remote and not self.url:
            raise ValueError(f'kind "{self.kind}" has no default url; add one')
        useless = set() if self.capabilities.remote else {"url", "api_key_env", "rate"}
        if not self.capabilities.learns:
            useless |= {"temperature", "pooling", "prefix"}
        if unused := sorted(useless & self.model_fields_set):
            raise ValueError(f'kind "{self.kind}" has no use for "{unused[0]}"; remove it')
        return self
