"""A backend's settings, and the defaults that each kind supplies."""

from pathlib import Path
from typing import Any, Literal, Self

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
from service.config.values import Seconds, Section, Variable, beside_config

BackendKind = Literal["jev", "laya", "systemone", "local"]

JEV_URL = "https://api.typesafe.ai/v1/systemone"

_DEFAULTS: dict[str, dict[str, Any]] = {
    "systemone": {},
    "jev": {
        "url": JEV_URL,
        "limits": {"questions": 1000, "tokens": 64_000, "question_tokens": 32_000},
    },
    "laya": {
        # Any other name makes laya-serve pick a checkpoint for each input, so versions would mix.
        "model": "english",
        "decimals": 4,
        "keys": "names",
        "concurrency": 8,
        "limits": {
            "options": 100,
            "total_options": 512,
            "option_tokens": 48,
            "question_tokens": 8192,
            "characters": 50_000,
        },
    },
    "local": {
        "model": "Xenova/all-MiniLM-L6-v2",
        "decimals": 6,
        "concurrency": 256,
        "limits": {"options": 2048, "questions": 1000},
    },
}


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
    kind: BackendKind
    url: str | None = None
    model: str = Field("jev-latest", min_length=1)
    api_key_env: Variable | None = None
    limits: Limits = Limits()
    decimals: int = Field(2, ge=1, le=15)
    keys: Keys = "opaque"
    retries: int = Field(2, ge=0, le=10)
    concurrency: PositiveInt = 1024
    queue: NonNegativeInt = 1024
    rate: Rate | None = None
    temperature: float = Field(0.05, ge=0.001)

    @model_validator(mode="before")
    @classmethod
    def _apply_kind(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict) or str(data.get("kind")) not in _DEFAULTS:
            return data
        defaults = _DEFAULTS[data["kind"]]
        merged = data | {key: value for key, value in defaults.items() if data.get(key) is None}
        if isinstance(data.get("limits"), dict):
            merged["limits"] = defaults.get("limits", {}) | data["limits"]
        if data["kind"] == "local" and isinstance(merged["model"], str):
            folder = beside_config(Path(merged["model"]), info)
            if folder.is_dir() or merged["model"].startswith((".", "/", "~")):
                merged["model"] = str(folder.resolve())
        return merged

    @field_validator("url")
    @classmethod
    def _check_url(cls, text: str) -> str:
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
        return str(url.copy_with(path="/v1/systemone") if url.path == "/" else url)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.kind != "local" and not self.url:
            raise ValueError(f'kind "{self.kind}" has no default url; add one')
        idle = {"url", "api_key_env", "rate"} if self.kind == "local" else {"temperature"}
        if unused := sorted(idle & self.model_fields_set):
            raise ValueError(f'kind "{self.kind}" has no use for "{unused[0]}"; remove it')
        return self
