"""The kinds of backend. A new kind is one entry in `KINDS`, and the class that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

JEV_URL = "https://api.typesafe.ai/v1/systemone"
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_ENCODER_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_JEV_MODEL = "jev-latest"
_SYSTEM_ONE_PATH = "/v1/systemone"


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a kind of backend is and can do. Other code asks this, and never compares `kind`."""

    # The `Backend` class, as "module:name". It is imported only by a process that opens it.
    implementation: str
    # This kind's default values for the fields of `BackendConfig`.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # True if the backend is reached over HTTP, and so has a `url`, a key and a `rate`. Otherwise it
    # runs in the process.
    remote: bool = True
    # This path is added to a `url` that has none.
    default_path: str | None = None
    # This route is added to a `url` with any other path, which is then treated as a base URL, as in
    # OpenAI's SDK.
    route: str | None = None
    # The fields of `BackendConfig` that this kind takes, among those that only some kinds take.
    settings: tuple[str, ...] = ()
    # OpenTelemetry's `gen_ai.operation.name`, and `gen_ai.provider.name` where no `server` is set.
    operation: str = "decide"
    provider: str = "typesafe"
    # True if the backend answers questions that don't come from a taxonomy, such as a gate's `ask`.
    free_questions: bool = True
    # True if the class has a `relay`, so that the drop-in can pass System One requests on to it.
    relays: bool = False
    # True if the class has a `learner`: it is trained for each classifier, and detects off-topic
    # inputs.
    learns: bool = False
    # True if `model` may name a folder that holds a sentence encoder.
    model_folder: bool = False
    # The environment variable that holds the key, unless `api_key_env` names another. The default
    # `url` requires a key.
    key_variable: str | None = None
    # True if the key in `key_variable` is sent only to the default `url`, because that variable is
    # often set for other programs.
    key_is_hosted_only: bool = False
    # True if the default `url` also has regional forms, such as eu.api.openai.com.
    regional_hosts: bool = False
    # True if a model's name means the same weights on every server of this kind.
    global_model_names: bool = True
    # True if the model reads the options as a list, so that their order can matter.
    reads_order: bool = True
    # True if the model can tell a conversation's latest request from the messages before it. A
    # small encoder blends them, so it gets the request alone.
    reads_context: bool = True
    # True if one question about all the leaves is more accurate than a question for each level.
    prefers_flat: bool = False
    # Whether `pooled` is the default where coherence is measured on every request.
    prefers_pooled: bool = False
    # True if more questions in a call take no more time. The whole tree is then asked at once if it
    # fits.
    parallel_questions: bool = False
    # How many inputs a command sends at once by default. More would only queue.
    parallel_inputs: int = 8
    # The vendor, if its terms are reported to forbid training a model on its answers.
    may_forbid_training: str | None = None


KINDS: Mapping[str, Capabilities] = {
    "jev": Capabilities(
        implementation="service.backends.systemone:SystemOneBackend",
        defaults={
            "url": JEV_URL,
            "model": _JEV_MODEL,
            "limits": {"questions": 1000, "tokens": 64_000, "question_tokens": 32_000},
        },
        default_path=_SYSTEM_ONE_PATH,
        relays=True,
        settings=("joins_questions", "sorts_options"),
        key_variable="TYPESAFE_API_KEY",
        may_forbid_training="TypeSafe",
        prefers_flat=True,
        parallel_questions=True,
    ),
    "laya": Capabilities(
        implementation="service.backends.laya:LayaBackend",
        defaults={
            # With any other name laya-serve picks a checkpoint for each input, and versions mix.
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
        default_path=_SYSTEM_ONE_PATH,
        relays=True,
        provider="laya",
        reads_context=False,
        key_variable="LAYA_API_KEY",
        parallel_inputs=1,
    ),
    "systemone": Capabilities(
        implementation="service.backends.systemone:SystemOneBackend",
        defaults={"model": _JEV_MODEL},
        default_path=_SYSTEM_ONE_PATH,
        relays=True,
        settings=("server", "joins_questions", "sorts_options"),
        provider="systemone",
        global_model_names=False,
    ),
    "openai": Capabilities(
        implementation="service.backends.chat:ChatBackend",
        prefers_pooled=True,
        defaults={
            "url": "https://api.openai.com/v1/chat/completions",
            "decimals": 6,
            "concurrency": 64,
            # Most servers list the logprobs of at most 20 tokens.
            "limits": {"options": 20, "questions": 1},
        },
        default_path="/v1/chat/completions",
        route="/chat/completions",
        settings=(
            "server",
            "probabilities",
            "top_logprobs",
            "min_letter_mass",
            "top_options",
            "bounded_schema",
            "extra_body",
        ),
        operation="chat",
        provider="openai_compatible",
        key_variable="OPENAI_API_KEY",
        key_is_hosted_only=True,
        regional_hosts=True,
        global_model_names=False,
        parallel_inputs=2,
    ),
    "openai-decisions": Capabilities(
        implementation="service.backends.openai_decisions:DecisionsBackend",
        defaults={
            "url": "https://api.openai.com/v1/decisions",
            "model": "gpt-6-luna",
            "limits": {"questions": 400},
        },
        default_path="/v1/decisions",
        route="/decisions",
        settings=("extra_body",),
        provider="openai",
        key_variable="OPENAI_API_KEY",
        key_is_hosted_only=True,
        regional_hosts=True,
    ),
    "local": Capabilities(
        implementation="service.embedded.backend:LocalBackend",
        defaults={
            "model": DEFAULT_ENCODER,
            "decimals": 6,
            "concurrency": 256,
            "limits": {"options": 2048, "questions": 1000},
        },
        remote=False,
        settings=("revision", "temperature", "pooling", "prefix"),
        provider="branchwise",
        free_questions=False,
        learns=True,
        reads_order=False,
        reads_context=False,
        model_folder=True,
        parallel_inputs=1,
    ),
}
