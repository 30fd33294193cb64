import pytest

from service.errors import SetupError
from service.files.taxonomies import load_taxonomy
from tests.rig.files import shared

PATHS = ["billing > other", "billing > refund", "spam", "tech > app > crash", "tech > other"]

FORMATS = {
    "tree.yaml": "billing: [refund, other]\ntech:\n  app: [crash]\n  other:\nspam:\n",
    "fields.yml": "- billing: {children: [refund, other]}\n- spam\n- tech: [other, {app: [crash]}]",
    "tree.json": '{"billing": ["refund", "other"], "spam": null,\n\t"tech": {"app": ["crash"], "other": {}}}',
    "named.json": """[{"name": "spam"}, {"name": "billing", "children": ["refund", "other"]},
        {"name": "tech", "children": [{"name": "app", "children": ["crash"]}, "other"]}]""",
    "links.csv": "id,parent,name\n5,4,crash\n1,,billing\n2,1,refund\n3,,tech\n4,3,app\n6,3,other\n7,1,other\n8,,spam",
    "excel.csv": "\ufeffOur topics;;\r\n\r\nID;Parent ID;Name\r\n1;;billing\r\n2;1;refund\r\n;;\r\n3;;tech\r\n"
    "4;3;app\r\n5;4; crash \r\n6;3;other\r\n7;1;other\r\n8;;spam\r\n",
    "levels.tsv": "Level 1\tLevel 2\tLevel 3\nbilling\trefund\nbilling\tother\ntech\tapp\tcrash\ntech\tother\nspam",
    "merged.csv": "Category,Subcategory,Label\nbilling,refund\n,other\ntech,app,crash\n,other\nspam",
    "paths.TXT": "# topics\nbilling\nbilling > refund\nbilling>other\n\ntech > app > crash\ntech > other\nspam",
}  # fmt: skip


def load(folder, name, text):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_taxonomy(folder / name)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_tree(tmp_path, name):
    assert [str(leaf) for leaf in load(tmp_path, name, FORMATS[name]).leaves] == PATHS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.yaml", "[yes, no, on, null, 010, 1.50]"),
        ("keys.yaml", "yes:\nno:\non:\nnull:\n010:\n1.50:\n"),
        ("list.json", '["yes", "no", "on", null, "010", 1.50]'),
        ("levels.csv", "level 1\nyes\nno\non\nnull\n010\n1.50\n"),
    ],
)
def test_names_stay_the_text_that_was_typed(tmp_path, name, text):
    names = [leaf.name for leaf in load(tmp_path, name, text).leaves]
    assert names == ["010", "1.50", "no", "null", "on", "yes"]


def test_descriptions_and_examples_are_read(tmp_path):
    (tmp_path / "tree.yaml").write_text("a: no\nb: {description: Bee, examples: [Where is it?]}")
    (tmp_path / "examples.csv").write_text("Label;Text\nB;buzz, buzz\n")
    a, b = load_taxonomy(tmp_path / "tree.yaml", tmp_path / "examples.csv").leaves
    assert (a.description, b.description) == ("no", "Bee")
    assert b.examples == ("Where is it?", "buzz, buzz")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", "a: [x]\nb: [y]\na: [z]", 'line 3: key "a" is repeated; merge or rename'),
        ("t.yaml", "a:\n- x\n- x", 'line 3: at "a > x": the name is repeated'),
        ("t.json", '{"a": ["x"], "a": ["y"]}', 'key "a" is repeated'),
        ("t.yaml", "a: &loop\n  b: *loop", "line 1: an alias makes a cycle"),
        ("t.yaml", "a:\n  description: x\n  childern: [b]", "line 3: .*childern.*unknown key"),
        ("t.yaml", "a: [b", "line 1: not valid YAML"),
        ("t.yaml", "only:", "at least two labels"),
        ("t.json", "[" * 5000, "nested more than"),
        ("t.json", '{"a":' * 400 + "null" + "}" * 400, "levels deep"),
        ("t.json", '["a", "\\ud800"]', "surrogate"),
        ("t.csv", "id,parent,name\n1,,a\n2,9,b", 'line 3: unknown parent "9" of "b"; add a row'),
        ("t.csv", "id,parent,name\n1,,a\n2,3,b\n3,2,c", r"line 3: .* cycle \(2 → 3 → 2\); give"),
        ("t.csv", "id,parent,name\n1,,a\n1,,b", 'line 3: id "1" is repeated from line 2'),
        ("t.csv", "billing,refund\ntech,crash", "found no header row"),
        ("t.csv", "level 1,level 2\na,b,c", "line 2: 3 cells under 2 columns"),
        ("t.txt", "a > b\na > > c", "line 2: .* has an empty level"),
        ("t.txt", " > ".join("a" * 40), "more than 32 levels deep"),
        ("t.txt", "a\nb".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_remedy(tmp_path, name, text, message):
    with pytest.raises(SetupError, match=f"{name}.*{message}"):
        load(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "nodes", "leaves"),
    [
        ("clinc150-taxonomy.json", 160, 150),
        ("trec-taxonomy.json", 56, 50),
        ("iab-content-3.1.tsv", 704, 619),
        ("google-products.txt", 5595, 4719),
    ],
)
def test_public_taxonomies_load_as_published(name, nodes, leaves):
    taxonomy = load_taxonomy(shared(f"data/{name}"))
    assert (len(taxonomy.nodes), len(taxonomy.leaves)) == (nodes, leaves)
