"""Defaults that suit one server program, or one family of models."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import httpx

Server = Literal[
    "openai",
    "anthropic",
    "gemini",
    "deepseek",
    "groq",
    "together",
    "vllm",
    "sglang",
    "llama.cpp",
    "ollama",
]
Defaults = Mapping[str, Any]

_OLLAMA_PORT = 11434
_AZURE_HOST = r"\.(openai|cognitiveservices|services\.ai)\.azure\.com"
_GEMINI_HOST = r"^generativelanguage\.googleapis\.com"
# Each pattern is searched for in a URL's host and path. Azure's newer hosts also serve other
# makers' APIs, under other paths.
_HOSTED: Mapping[Server, str] = {
    "openai": (
        r"^([\w-]+\.)*api\.openai\.com/|^[^/]*\.openai\.azure\.com/"
        rf"|^[^/]*{_AZURE_HOST}/(openai|(v1/?)?$)"
    ),
    "anthropic": r"^api\.anthropic\.com/",
    "gemini": rf"{_GEMINI_HOST}/",
    "deepseek": r"^api\.deepseek\.com/",
    "groq": r"^api\.groq\.com/",
}
# These hosts serve OpenAI's API under another path than /v1.
_BASE_PATHS = {rf"{_AZURE_HOST}$": "/openai/v1", rf"{_GEMINI_HOST}$": "/v1beta/openai"}

_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
# This is Ollama's default context length. Ollama truncates a longer prompt, and an unknown server
# may too.
_SMALL_CONTEXT = {"question_tokens": 4096}
_UNKNOWN_SERVER: Defaults = {"limits": _SMALL_CONTEXT}
_OPENAI_LOGPROBS: Defaults = {
    "top_logprobs": 5,
    "extra_body": {"max_tokens": None, "max_completion_tokens": 16},
}

# The defaults by kind and server. Those of the kind `openai` are for `probabilities: logprobs`. A
# `model` of None means that the config must name the model, since the server checks it.
SERVERS: Mapping[str, Mapping[Server | None, Defaults]] = {
    "openai": {
        None: _UNKNOWN_SERVER,
        "openai": _OPENAI_LOGPROBS,
        "anthropic": _UNKNOWN_SERVER,
        "gemini": _UNKNOWN_SERVER,
        "deepseek": _UNKNOWN_SERVER,
        "groq": _UNKNOWN_SERVER,
        # Together takes the length of the list in `logprobs`.
        "together": {"extra_body": {"logprobs": 20}},
        "vllm": {"extra_body": _NO_THINKING},
        # SGLang scales its logprobs by the temperature, and takes that from the model's files
        # unless the request has one.
        "sglang": {"extra_body": {**_NO_THINKING, "temperature": 1}},
        "llama.cpp": {"top_logprobs": 50, "concurrency": 16, "extra_body": _NO_THINKING},
        "ollama": {
            "concurrency": 16,
            "limits": _SMALL_CONTEXT,
            "extra_body": {"reasoning_effort": "none"},
        },
    },
    "systemone": {
        "vllm": {"model": None, "limits": {"options": 26}},
        "llama.cpp": {},
        "ollama": {"model": None, "limits": {"options": 26}},
    },
}

# A gateway puts a prefix such as "openai/" before a model's name, and a fine-tune has "ft:".
_NAME_START = r"(^|[/:])"

# The defaults by kind, and by a pattern that is searched for in the model's name.
_MODELS: Mapping[str, Mapping[str, Defaults]] = {
    "openai": {
        # These models give logprobs only when they don't reason. Older models refuse the field.
        rf"{_NAME_START}gpt-[5-9]": {"extra_body": {"reasoning_effort": "none"}},
        # OpenAI's limits hold behind a gateway too.
        r"[/:]gpt-[5-9]": _OPENAI_LOGPROBS,
    },
    "systemone": {
        r"nimble": {"joins_questions": True, "limits": {"options": 26}},
        r"(?<![a-z])clef": {"joins_questions": True, "sorts_options": True},
        r"tev1": {"limits": {"options": 24}},
    },
}

# These servers are asked to state their probabilities by default. DeepSeek is reported to list only
# the logprobs 0 and -9999, which would read as certainty.
STATED_BY_DEFAULT: tuple[Server, ...] = ("deepseek",)

# The tables below replace those above under `probabilities: stated`.

# A model's reasoning counts against the limit on its reply, and unused tokens cost nothing.
_ROOM_TO_REASON = 4096
_STATED: Defaults = {
    "decimals": 2,
    "limits": {"options": 500, "reserved_tokens": 2048},
    "extra_body": {"max_tokens": _ROOM_TO_REASON},
}
_OPENAI_LENGTH = {"max_tokens": None, "max_completion_tokens": _ROOM_TO_REASON}
# Only some of these providers' models take a schema, and all take this.
_JSON_MODE: Defaults = {"extra_body": {"response_format": {"type": "json_object"}}}
# A stated answer is sampled, so a temperature of 0 keeps it steady. Only servers that are known to
# take a temperature get one, since the newer models of OpenAI and Anthropic refuse it.
_SHORT_AND_STEADY = {"max_tokens": 512, "temperature": 0}
_SELF_HOSTED: Defaults = {"bounded_schema": True, "extra_body": _SHORT_AND_STEADY | _NO_THINKING}
# A small model can't make several probabilities add up: SmolLM2-135M gives each option 0.9.
_SMALL_MODELS: Defaults = {"top_options": 1, "concurrency": 16}

_STATED_SERVERS: Mapping[Server | None, Defaults] = {
    # Ollama's small context would leave no room for hundreds of options.
    None: {"limits": {"question_tokens": 32_768}},
    "openai": {"extra_body": _OPENAI_LENGTH},
    "deepseek": _JSON_MODE,
    "groq": _JSON_MODE,
    "vllm": _SELF_HOSTED,
    "sglang": _SELF_HOSTED,
    "llama.cpp": {**_SELF_HOSTED, **_SMALL_MODELS},
    "ollama": {
        **_SMALL_MODELS,
        "bounded_schema": True,
        "limits": _SMALL_CONTEXT,
        "extra_body": {**_SHORT_AND_STEADY, "reasoning_effort": "none"},
    },
}

# Each model reasons as little as it is known to allow. A later pattern overrides an earlier one.
_STATED_MODELS: Mapping[str, Defaults] = {
    rf"{_NAME_START}gpt-4": {"extra_body": {"temperature": 0}},
    rf"{_NAME_START}(o[1-9]\b|gpt-[5-9])": {"extra_body": _OPENAI_LENGTH},
    rf"{_NAME_START}(o[1-9]\b|gpt-[5-9])(?!.*-(pro|chat)\b)": {
        "extra_body": {"reasoning_effort": "low"}
    },
    rf"{_NAME_START}(gpt-5\.\d|gpt-6-luna)(?!.*-(pro|chat|codex)\b)": {
        "extra_body": {"reasoning_effort": "none"}
    },
    r"gpt-oss": {"extra_body": {"max_tokens": _ROOM_TO_REASON, "reasoning_effort": "low"}},
    # The Lite models already reason less than this by default.
    rf"{_NAME_START}gemini-(?!.*lite)": {"extra_body": {"reasoning_effort": "low"}},
}


def server_at(url: str) -> Server | None:
    """Return the server program that this URL suggests, or None if the URL doesn't tell."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        return None
    for server, pattern in _HOSTED.items():
        if re.search(pattern, address.host + address.path):
            return server
    return "ollama" if address.port == _OLLAMA_PORT else None


def base_path(host: str) -> str | None:
    """Return the path under which this host serves OpenAI's API, if that is not /v1."""
    return next((path for pattern, path in _BASE_PATHS.items() if re.search(pattern, host)), None)


def profiles(kind: str, server: Any, model: str, *, is_stated: bool) -> Iterator[Defaults]:
    """Yield the defaults that apply to this server and model, the most general first."""
    servers, models = SERVERS.get(kind, {}), _MODELS.get(kind, {})
    if is_stated:
        yield _STATED
        servers, models = _STATED_SERVERS, _STATED_MODELS
    yield from (defaults for name, defaults in servers.items() if name == server)
    for pattern, defaults in models.items():
        if re.search(pattern, model, re.IGNORECASE):
            yield defaults
