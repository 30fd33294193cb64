"""From one labelled file to a project."""

import csv
import shutil

import pytest

from policies.inputs import text_key
from service.cli.init import start_project
from service.config.loading import load_config
from service.engine.snapshot import load_snapshot
from service.errors import SetupError
from service.files.datasets import Columns, read_examples, read_labelled_or_none
from service.files.taxonomy.loading import load_taxonomy
from tests.rig.files import ROOT, shared
from tests.rig.processes import branchwise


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


def rows_labelled(*labels):
    return [["text", "label"], *([f"text {n}", label] for n, label in enumerate(labels))]


@pytest.mark.parametrize(
    ("labels", "leaves"),
    [
        (["7.0", "7.0", "7", "7.1", "7.10"], ["7", "7.1", "7.10"]),
        (["(0, 5]", "(5, inf]"], ["(0, 5]", "(5, inf]"]),
        (["x. > a", "x. > a", "x > b", "etc."], ["etc.", "x > a", "x > b"]),
        (["TV/Audio", "Pots, Pans", "R&D", "a -> b"], ["Pots, Pans", "R&D", "TV/Audio", "a -> b"]),
    ],
)
def test_real_names_and_sure_spellings_need_no_warning(init, tmp_path, caplog, labels, leaves):
    assert init(rows_labelled(*labels)) == leaves
    assert not caplog.text
    taxonomy = load_taxonomy(tmp_path / "taxonomy.yaml")
    rows = read_labelled_or_none(tmp_path / "data.csv", taxonomy, Columns())
    assert sorted({str(leaf) for _, leaf in rows}) == leaves


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["a", "N/A", "N/A"], 'missing values, but were kept as labels: "N/A" on lines 3, 4.'),
        (["a", "x > (blank)"], 'kept as labels: "(blank)" on line 3.'),
        (["sign-in", "Sign in"], 'alike, but were kept apart: "sign-in" on line 2; "Sign in" on'),
        (["007", "7"], 'alike, but were kept apart: "007" on line 2; "7" on line 3.'),
        (["x > a", "x > a, sale"], 'each was read as one: "x > a, sale" on line 3.'),
        (["TV", "Audio", "TV/Audio"], 'each was read as one: "TV/Audio" on line 4.'),
        (["x|a", "x|b", "c"], 'paths, but each was kept as one name: "x|a" on line 2; "x|b" on'),
        (["x - a", "y - b"], "look like paths"),
        (["Orders > $100", "Other"], 'look like comparisons: "Orders > $100" on line 2.'),
        (["Age >65", "Age <18"], 'look like comparisons: "Age >65" on line 2.'),
        (["bug,ui", "bug,api", "c"], 'each was read as one: "bug,ui" on line 2; "bug,api" on'),
        (["['x' 'a']", "['x'\n \"b's\"]"], 'read as paths: "x > a" on line 2; "x > b\'s" on'),
        (["['a']", "['a', 'urgent']"], 'lists were read as paths: "a > urgent" on line 3.'),
    ],
)
def test_a_doubtful_label_is_kept_with_a_warning(init, caplog, labels, warning):
    assert len(init(rows_labelled(*labels))) == len(set(labels))
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b", "a | b"], r'several labels.*"a \| b" on line 4; keep one label'),
        (["x > a", "x > b", "x > a; b"], 'several labels.*"x > a; b" on line 4'),
        (["['a']", "['b']", "['b', 'a']"], 'several labels.*"b, a" on line 4'),
        (["x → a", "x → b", "c"], 'look like paths: "x → a" on line 2.*write ">"'),
        (["x ➡ a", "x ➡ b", "c"], 'look like paths: "x ➡ a" on line 2'),
        (["x => a", "y => b", "c"], 'look like paths: "x => a" on line 2; "y => b" on line 3'),
        (
            ["[x, a]", "{x,b}", "(y, c)"],
            r'like lists: "\[x, a]" on line 2; "{x,b}" on line 3; "\(y',
        ),
        (["a", "[['x', 'a'], ['x', 'b']]"], "line 3: .*nested form"),
        (["a", '{"choices": ["b"]}'], "line 3: .*nested form"),
    ],
)
def test_labels_that_would_give_a_false_tree_are_refused(init, tmp_path, labels, message):
    with pytest.raises(SetupError, match=message):
        init(rows_labelled(*labels))
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


@pytest.mark.parametrize(
    ("name", "leaves"), [("complaints", 67), ("clinc150", 150), ("sofmattress", 21)]
)
def test_public_data_starts_a_project_with_no_warning(init, caplog, name, leaves):
    assert len(init(name=shared(f"data/{name}-train.csv"))) == leaves
    assert not caplog.text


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


def written_predictor(folder):
    return load_snapshot(load_config(folder / "branchwise.yaml")).predictor(None)


def test_a_tree_alone_starts_a_project_and_stays_where_it_is(tmp_path):
    (tmp_path / "my tree: #1.txt").write_text("billing > refund\nbilling > invoice\ncrash\n")
    (tmp_path / "raw.txt").write_text("Where is it, please?\n\nwhere is it please\nIt crashed\n")
    result = branchwise("init", "raw.txt", "--taxonomy", "my tree: #1.txt", cwd=tmp_path)
    assert "Wrote branchwise.yaml, unlabelled.csv." in result.stdout
    leaves = written_predictor(tmp_path).taxonomy.leaves
    assert [*map(str, leaves)] == ["billing > invoice", "billing > refund", "crash"]
    assert sorted(texts(tmp_path / "unlabelled.csv")) == ["It crashed", "Where is it, please?"]


def test_raw_messages_give_a_tree_that_is_named_by_their_words(tmp_path):
    subjects = ("reset my password", "track the parcel", "refund a payment")
    openings = ("Please", "Can you", "I want to", "How do I", "I need to")
    lines = [f"{a} {b}{c}" for a in openings for b in subjects for c in ("", " for me")]
    (tmp_path / "raw.csv").write_text("\n".join(["text", *lines]))
    assert branchwise("init", "raw.csv", "--discover", cwd=tmp_path).returncode == 0
    leaves = written_predictor(tmp_path).taxonomy.leaves
    assert [leaf.name for leaf in leaves] == ["parcel_track", "password_reset", "payment_refund"]
    assert ["parcel" in text for text in leaves[0].examples] == [True] * 5
    assert sorted(texts(tmp_path / "unlabelled.csv")) == sorted(lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a labelled file, raw messages with --discover, or --taxonomy FILE"),
        ("data.csv --discover", "it has 2 different messages, and --discover needs 20"),
        ("data.csv --discover --taxonomy tree.txt", "choose one"),
        ("data.csv --discover --group", "are for a labelled file"),
        ("data.csv --taxonomy tree.txt", "data.csv has labels"),
        ("--taxonomy missing.yaml", "missing.yaml: No such file"),
    ],
)
def test_a_start_that_cannot_work_writes_nothing(tmp_path, arguments, message):
    (tmp_path / "data.csv").write_text("text,label\nhello,a\nbye,b\n")
    (tmp_path / "tree.txt").write_text("a\nb\n")
    assert message in branchwise("init", *arguments.split(), cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "tree.txt"]
