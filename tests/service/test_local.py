import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from loadtest import accuracy
from service.backends.embedded.batcher import Batcher
from service.backends.embedded.encoder import WINDOW_TOKENS, Encoder
from service.errors import SetupError
from tests.rig.engine import decide_once
from tests.rig.files import ROOT, shared

MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def encoder():
    return Encoder(MODEL)


def test_no_vector_depends_on_its_batch(encoder):
    texts = [f"{'very ' * (n % 5)}late order number {n}" for n in range(40)]
    windows = [encoder.windows(text)[0] for text in texts]
    for window, together in zip(windows, encoder.embed(windows), strict=True):
        assert (encoder.embed([window])[0] == together).all()


def test_windows_cover_a_long_text(encoder):
    windows = encoder.windows(" ".join(map(str, range(300))))
    assert len({token for window in windows for token in window[1:-1]}) == 300
    assert {len(window) for window in windows} == {WINDOW_TOKENS + 2}


def test_a_model_loads_from_a_folder(encoder, tmp_path):
    with pytest.raises(SetupError, match=r"needs onnx/model\.onnx or model\.onnx"):
        Encoder(str(tmp_path))
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copy(hf_hub_download(MODEL, name, local_files_only=True), tmp_path / Path(name).name)
    assert Encoder(str(tmp_path)).version.split("@")[1] == encoder.version.split("@")[1]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (
            "The sky was grey that day. " * 200
            + "Please refund my payment, I want my money back. " * 9,
            "refund",
        ),
        ({"subject": "Help", "body": {"text": "I forgot my password", "attempts": 3}}, "login"),
    ],
    ids=["the end of a long text", "an object"],
)
async def test_the_whole_input_is_read(text, label):
    assert (await decide_once(None, text)).label == label


async def test_a_short_input_overtakes_long_ones_which_finish_in_turn(encoder):
    batcher, finished = Batcher(encoder.embed, ThreadPoolExecutor(1)), []

    async def embed(name, text):
        await batcher.embed(encoder.windows(text))
        finished.append(name)

    await asyncio.gather(*(embed(n, "word " * 900) for n in range(4)), embed("short", "word"))
    assert finished == ["short", 0, 1, 2, 3]


@pytest.mark.parametrize(("examples", "floor"), [(0, 0.67), (5, 0.79)])
async def test_clinc150_accuracy(tmp_path, examples, floor):
    taxonomy, train = shared("data/clinc150-taxonomy.json"), shared("data/clinc150-train.csv")
    config = accuracy.write_config(tmp_path, taxonomy, train, examples)
    figures = await accuracy.measure(config, shared("data/clinc150-test.csv"))
    assert figures["accuracy"] >= floor
    assert figures["branches"] <= 1.5


async def test_a_large_taxonomy_takes_few_questions(tmp_path):
    config = accuracy.write_config(tmp_path, shared("data/google-products.txt"))
    figures = await accuracy.measure(config, ROOT / "loadtest/product-titles.csv")
    assert figures["questions"] <= 10
    assert figures["exact"] >= 0.9
