"""From one labelled file to a project."""

import csv
import shutil

import pytest

from policies.inputs import text_key
from service.cli.init import start_project
from service.config.loading import load_config
from service.engine.snapshot import load_snapshot
from service.errors import SetupError
from service.files.datasets import Columns, read_examples
from tests.rig.files import ROOT


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Returns the paths of the labels that the written config loads."""
    monkeypatch.chdir(tmp_path)

    def init(rows=None, *, name="data.csv", group=False, **columns):
        if rows:
            with (tmp_path / name).open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        start_project(tmp_path / name, Columns(**columns), group=group)
        predictor = load_snapshot(load_config(tmp_path / "branchwise.yaml")).predictor(None)
        return sorted(map(str, predictor.taxonomy.leaves))

    return init


def rows_for(*labels, each=5):
    return [[f"{label} text {n}", *label.split(",")] for label in labels for n in range(each)]


def texts(path):
    return [row.input for row in read_examples(path, labelled=False)]


@pytest.mark.parametrize(
    ("header", "labels", "leaves"),
    [
        ("text,label", ["a", "b"], ["a", "b"]),
        ("text,label", ["x > a", "x::b", "c"], ["c", "x > a", "x > b"]),
        ("text,l1,l2", ["x,other", "y,other", "z,"], ["x > other", "y > other", "z"]),
        ("text,label", ["x > a", "x"], ["x > a", "x > general"]),
        ("text,label", ["Refund", "Refund", "REFUND ", "b"], ["Refund", "b"]),
        ("text,label", ["null", "010", "examples", "=A1"], ["010", "=A1", "examples", "null"]),
    ],
)
def test_the_labels_give_the_tree(init, header, labels, leaves):
    assert init([header.split(","), *rows_for(*labels)]) == leaves


def test_the_test_file_shares_no_text_with_the_examples(init, tmp_path):
    rows = rows_for("a", "b", each=20)
    copies = [[f"{text.upper()}!", label] for text, label in rows]
    others = [["a text 1", "b"], ["lonely", "c"], ["no label yet", ""], ["hello", "junk"]]
    assert init([["text", "label"], *rows, *copies, *others], none="junk") == ["a", "b", "c"]
    test, examples = texts(tmp_path / "test.csv"), texts(tmp_path / "examples.csv")
    assert {*map(text_key, test)}.isdisjoint(map(text_key, examples))
    assert (len(test), len(examples), test[-1]) == (9, 34, "hello")
    assert texts(tmp_path / "unlabelled.csv") == ["no label yet"]


def test_none_may_fill_every_level(init):
    rows = rows_for("x,a", "x,b", "junk,junk", "junk,")
    assert init([["text", "l1", "l2"], *rows], none="junk") == ["x > a", "x > b"]


def test_nothing_is_overwritten(init, tmp_path):
    (tmp_path / "test.csv").write_text("mine")
    init([["text", "label"], *rows_for("a", "b")], name="examples.csv")
    assert (tmp_path / "test.csv").read_text() == "mine"
    assert [len(texts(tmp_path / f"examples{n}.csv")) for n in ("", "-2")] == [10, 8]
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SetupError, match="exists, and is left as it is"):
        init(name="examples.csv")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (rows_for("a"), "has 1 label"),
        (rows_for(*map(str, range(40)), each=1), "40 rows have 40 labels"),
    ],
)
def test_a_column_that_holds_no_labels_is_refused(init, tmp_path, rows, message):
    with pytest.raises(SetupError, match=message):
        init([["text", "label"], *rows])
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_grouping_puts_like_labels_under_one_parent(init, tmp_path):
    shutil.copy(ROOT / "service/example/tickets.csv", tmp_path / "data.csv")
    paths = [leaf.split(" > ") for leaf in init(label=["topic"], group=True)]
    parents = {path[-1]: path[0] for path in paths}
    assert len(parents) == 8
    assert parents["late"] == parents["change address"] != parents["close account"]
