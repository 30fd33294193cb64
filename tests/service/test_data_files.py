import pytest

from service.errors import SetupError
from service.files.datasets import read_examples


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.tsv",
            'text\tlabel\n"Refund\ta\ncrash\tb\nmy 27"\tc\n',
            "line 2: a quote here pairs with one on line 4",
        ),
        ("a.csv", "text,label,gold\nhello,a,b\n", 'either "label" or "gold"'),
        ("a.jsonl", '{"text": 123, "label": "a"}', "must be a string or an object"),
        ("a.json", '[{"text": "hello", "label": "a"}]', "write JSON Lines"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(SetupError, match=message):
        read_examples(tmp_path / name, labelled=True)


def test_a_spreadsheets_cell_of_several_lines_is_one_input(tmp_path):
    (tmp_path / "a.tsv").write_text('text\tlabel\n"one\ntwo"\ta\n')
    assert [row.input for row in read_examples(tmp_path / "a.tsv", labelled=True)] == ["one\ntwo"]
