"""A sentence encoder on onnxruntime."""

import hashlib
import os
from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, set_max_threads

from service.backends.local.cpus import usable_cpus
from service.errors import SetupError

Vectors = NDArray[np.float32]
# Token ids. A list of them would take nine times the memory.
Window: TypeAlias = "array[int]"

# The length that all-MiniLM-L6-v2 was trained on, less its two markers.
WINDOW_TOKENS = 126
_OVERLAP_TOKENS = 16
_BATCH_TOKENS = 1024


class Encoder:
    """Turns text into mean-pooled unit vectors. Every method blocks."""

    def __init__(self, model: str) -> None:
        weights, vocabulary = model_files(model)
        threads = usable_cpus()
        set_max_threads(threads)
        try:
            self._tokenizer = Tokenizer.from_file(vocabulary).compile()
            self._session = onnxruntime.InferenceSession(
                weights, _session_options(threads), providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # neither library has an error type of its own to catch
            raise SetupError(f'model "{model}" could not be loaded: {error}') from None
        self._inputs = [node.name for node in self._session.get_inputs()]
        markers = array("i", self._tokenizer.encode("", padding=None).ids)
        self._opening, self._closing = markers[:-1], markers[-1:]
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self.version = f"{Path(model).name}@{digest[:12]}"

    def windows(self, text: str) -> list[Window]:
        """The whole text, in overlapping pieces that the model can read."""
        encoding = self._tokenizer.encode(
            text, add_special_tokens=False, padding=None, truncation=None
        )
        tokens = array("i", encoding.ids)
        last = max(len(tokens) - WINDOW_TOKENS, 0)
        starts = [*range(0, last, WINDOW_TOKENS - _OVERLAP_TOKENS), last]
        return [self._opening + tokens[at : at + WINDOW_TOKENS] + self._closing for at in starts]

    def embed(self, windows: Sequence[Window]) -> list[Vectors]:
        """Only windows of one length run together: with no padding, none affects another."""
        by_length = defaultdict(list)
        for position, window in enumerate(windows):
            by_length[len(window)].append(position)
        vectors: dict[int, Vectors] = {}
        for length, positions in by_length.items():
            size = _BATCH_TOKENS // max(length, 1)
            for first in range(0, len(positions), size):
                batch = positions[first : first + size]
                vectors.update(zip(batch, self._run([windows[at] for at in batch]), strict=True))
        return [vectors[position] for position in range(len(windows))]

    def _run(self, windows: list[Window]) -> Vectors:
        ids = np.array(windows, dtype=np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        return unit(states.mean(axis=1))


def model_files(model: str) -> tuple[Path, Path]:
    return _fetch(model, "onnx/model.onnx", "model.onnx"), _fetch(model, "tokenizer.json")


def unit(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def _session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Given a number, it also stops pinning its threads to cores that we may not have.
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin, and take the event loop's core.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _fetch(model: str, *names: str) -> Path:
    if Path(model).is_absolute():
        if found := next((path for name in names if (path := Path(model, name)).is_file()), None):
            return found
        raise SetupError(f"{model}: a model's folder needs {' or '.join(names)}")
    # A cached copy wins, so that a restart needs no network and never changes the model. An image
    # has a read-only cache of its own, besides the one that downloads go to.
    for cache in (os.environ.get("BRANCHWISE_BUNDLED_MODELS") or None, None):
        with suppress(OSError, ValueError):
            return Path(hf_hub_download(model, names[0], cache_dir=cache, local_files_only=True))
    try:
        return Path(hf_hub_download(model, names[0]))
    except Exception as error:  # the hub's client passes on its transport's errors
        if isinstance(error, OSError) and error.filename:
            raise SetupError(
                f'could not save model "{model}" in {error.filename}: {error.strerror}; '
                "set HF_HOME to a folder that can be written to"
            ) from None
        raise SetupError(
            f'could not download {names[0]} of model "{model}" from Hugging Face '
            f"({type(error).__name__}); check the name and the network, or name a folder"
        ) from None
