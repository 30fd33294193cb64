"""An encoder's files, and what they say about how to run it."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from service.config.backends import BackendConfig, Pooling
from service.config.kinds import DEFAULT_ENCODER
from service.errors import SetupError

_FULL = ("onnx/model.onnx", "model.onnx")
_QUANTIZED = ("onnx/model_quantized.onnx", "model_quantized.onnx")
_POOLINGS: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "last",
}
# What all-MiniLM-L6-v2 was trained on, and the most that is worth reading at once on a CPU.
_USUAL_TOKENS, _MOST_TOKENS = 128, 512
# In an ONNX graph: the entry that names a file of weights.
_LOCATION = re.compile(rb"\n\x08location\x12(.)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class EncoderFiles:
    """Where an encoder is, and how it reads a text."""

    graph: Path
    tokenizer: Path
    # None where neither its files nor the config say.
    pooling: Pooling | None
    prefix: str
    lowercase: bool
    tokens: int
    # Its activations are scaled by their range in the batch, so each text must run alone.
    quantized: bool
    # A hash of its weights and of all the above.
    digest: str


def find_encoder(config: BackendConfig) -> EncoderFiles:
    model, is_default = config.model, config.model == DEFAULT_ENCODER
    # The default's int8 export is as accurate, and takes under half the CPU.
    graph, name = (
        _require(model, _QUANTIZED[0], _FULL[0])
        if is_default
        else _require(model, *_FULL, *_QUANTIZED)
    )
    tokenizer, _ = _require(model, "tokenizer.json")
    content = graph.read_bytes()
    digest = hashlib.sha256(content)
    for location in dict.fromkeys(
        content[found.end() : found.end() + ord(found[1])] for found in _LOCATION.finditer(content)
    ):
        weights, _ = _require(model, str(Path(name).parent / location.decode()))
        with weights.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    pooling, prefix, lowercase, tokens = (
        ("mean", "", False, _USUAL_TOKENS) if is_default else _read_settings(model)
    )
    settings = (
        config.pooling or pooling,
        prefix if config.prefix is None else config.prefix,
        lowercase,
        tokens,
    )
    digest.update(repr(settings).encode())
    quantized = b"DynamicQuantize" in content
    return EncoderFiles(graph, tokenizer, *settings, quantized, digest.hexdigest())


def _read_settings(model: str) -> tuple[Pooling | None, str, bool, int]:
    """From the files of sentence-transformers, and else of transformers."""
    modes, sentences = (
        _json(model, "1_Pooling/config.json"),
        _json(model, "sentence_bert_config.json"),
    )
    library, transformer = (
        _json(model, "config_sentence_transformers.json"),
        _json(model, "config.json"),
    )
    pooling = next((own for mode, own in _POOLINGS.items() if modes.get(mode)), None)
    prompts = {name.lower(): text for name, text in (library.get("prompts") or {}).items()}
    names = ("classification", str(library.get("default_prompt_name")).lower(), "query")
    prefix = next((prompts[name] for name in names if prompts.get(name)), "")
    # The E5 family has its prefix only in its model cards.
    if not prefix and re.search(
        r"\be5-(small|base|large)", f"{Path(model).name} {transformer.get('_name_or_path')}"
    ):
        prefix = "query: "
    # RoBERTa keeps two positions for itself.
    positions = transformer.get("max_position_embeddings", _MOST_TOKENS + 2) - 2
    tokens = sentences.get("max_seq_length") or min(_USUAL_TOKENS, positions)
    return pooling, prefix, bool(sentences.get("do_lower_case")), min(tokens, _MOST_TOKENS)


def _json(model: str, name: str) -> dict[str, Any]:
    try:
        path, _ = _require(model, name)
    except SetupError:
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise SetupError(f'{name} of model "{model}" is not a JSON object') from None


def _require(model: str, *names: str) -> tuple[Path, str]:
    """The first of these files that the model has, and its name."""
    if Path(model).is_absolute():
        if name := next((name for name in names if Path(model, name).is_file()), None):
            return Path(model, name), name
        raise SetupError(f"{model}: a model's folder needs {' or '.join(names[:2])}")
    failure = None
    for name in names:
        # A cached copy wins, so that a restart needs no network and never changes the model. An
        # image has a read-only cache of its own, besides the one that downloads go to.
        for cache in (os.environ.get("BRANCHWISE_BUNDLED_MODELS") or None, None):
            with suppress(OSError, ValueError):
                return Path(
                    hf_hub_download(model, name, cache_dir=cache, local_files_only=True)
                ), name
        try:
            return Path(hf_hub_download(model, name)), name
        except Exception as error:  # the hub's client passes on its transport's errors
            failure = failure or error
    if isinstance(failure, OSError) and failure.filename:
        raise SetupError(
            f'could not save model "{model}" in {failure.filename}: {failure.strerror}; '
            "set HF_HOME to a folder that can be written to"
        )
    raise SetupError(
        f'could not download {names[0]} of model "{model}" from Hugging Face '
        f"({type(failure).__name__}); check the name and the network, or name a folder"
    )
