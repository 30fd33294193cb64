import csv
import io
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from service.errors import SetupError
from service.files.cells import escape, unescape
from service.files.datasets import Columns, DataFile, read_examples
from tests.rig.files import shared

# LibreOffice saved the .ods and .xls files here, and SheetJS the .xlsb files.
WORKBOOKS = Path(__file__).parent / "workbooks"
ROWS = [("Ça ne démarre pas, “encore”", "crash"), ("5 € de trop", "refund")]


def edit_workbook(source, path, replacements):
    """Copy a workbook, with these bytes replaced in each of its parts."""
    with zipfile.ZipFile(source) as parts, zipfile.ZipFile(path, "w") as edited:
        for name in parts.namelist():
            part = parts.read(name)
            for old, new in replacements.items():
                part = part.replace(old.encode(), new.encode())
            edited.writestr(name, part)
    return path


def read(path, **columns):
    rows = read_examples(path, labelled=True, columns=Columns(**columns))
    return [(row.input, row.label) for row in rows]


def write_workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.tsv",
            'text\tlabel\n"Refund\ta\ncrash\tb\nmy 27"\tc\n',
            "line 2: a quote here pairs with one on line 4",
        ),
        ("a.csv", "text,label,gold\nhello,a,b\n", 'either "label" or "gold"'),
        ("a.csv", "text,input_label,label,probability,action\nhi,a,b,1,accept", '"input_label"'),
        ("a.csv", "text,label,Text\nhello,a,b\n", '"text" is repeated'),
        ("a.csv", "message,topic\nhello,a\n", 'it needs "label". In a command, .* with --label$'),
        ("a.jsonl", '{"text": 123, "label": "a"}', "must be a string or an object"),
        ("a.json", '[{"text": "hello", "label": "a"},]', "write one array of objects"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(SetupError, match=message):
        read_examples(tmp_path / name, labelled=True)


def test_a_spreadsheets_cell_of_several_lines_is_one_input(tmp_path):
    (tmp_path / "a.tsv").write_text('text\tlabel\n"one\ntwo"\ta\n')
    assert [row.input for row in read_examples(tmp_path / "a.tsv", labelled=True)] == ["one\ntwo"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("plain_rows", [0, 20_000])
def test_what_a_spreadsheet_saves_reads_as_it_was_typed(tmp_path, encoding, separator, plain_rows):
    text, rows = io.StringIO(), [("only plain letters", "crash")] * plain_rows + ROWS
    csv.writer(text, delimiter=separator).writerows([["Tickets"], [], ["Text", "Label"], *rows])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode(encoding))
    assert read(tmp_path / "a.csv") == rows


def test_a_workbooks_cells_read_as_they_are_shown(tmp_path):
    table = [[], [], [None, "Text", "Label"], [None, 404, True], [None, datetime(2026, 5, 1), 1.5]]
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["Exported in May"]], Tickets=table)
    assert read(path) == [("404", "TRUE"), ("2026-05-01", "1.5")]
    assert [row.line for row in read_examples(path, labelled=True)] == [4, 5]


def test_merged_cells_long_numbers_durations_errors_and_another_sheet(tmp_path, caplog):
    table = [["text", "l1", "l2"], [1234567890123456, "x", "a"], [timedelta(hours=30), None, "b"]]
    table += [["#N/A", "y", "c"]]
    rows = [[], *([None, *row] for row in table)]
    path = write_workbook(tmp_path / "a.xlsx", May=rows, June=[["Body", "l1", "l2"]])
    book = load_workbook(path)
    book["May"].merge_cells("C3:C4")
    book.save(path)
    assert read(path) == [("1234567890123456", "x > a"), ("30:00:00", "x > b"), ("#N/A", "y > c")]
    assert 'left out: "June"' in caplog.text


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('text\nHello, a; b\n"one, two"\n', [["Hello, a; b"], ["one, two"]]),
        (
            'id,text,note\n1,  indented, "quoted"\n2, "a, b",c\n',
            [["1", "  indented", "quoted"], ["2", "a, b", "c"]],
        ),
        ("id,text\n1,a\0b\n-,-\n", [["1", "a\0b"], ["-", "-"]]),
        ("text;Note;Note\na;b;c\n", [["a", "b", "c"]]),
        ('id;text\n1;"Urgent" refund\n2;b\n', [["1", '"Urgent" refund', "!"], ["2", "b"]]),
    ],
)
def test_an_odd_row_or_heading_loses_no_cell(tmp_path, text, rows):
    (tmp_path / "a.csv").write_text(text)
    records = DataFile.open(tmp_path / "a.csv", Columns(), labelled=False)
    assert [row.typed + ["!"] * bool(row.problem) for row in records] == rows


@pytest.mark.parametrize(
    ("number", "number_format", "text"),
    [
        (501, "00000", "00501"),
        (1234567, "000", "1234567"),
        (5010042, "00000\\-0000", "00501-0042"),
        (7, '"SKU "000;@', "SKU 007"),
        (1.1, "0.00", "1.10"),
        (1.1, "00.0", "01.1"),
        (3.14159, "0.00", "3.14159"),
        (2.5, "000", "2.5"),
        (1.1, '"v"0.00', "v1.10"),
        (42, "#0000", "0042"),
        (501, "[Blue]00000_)", "00501"),
        (7, '"A_[1]"00', "A_[1]07"),
        (123456, "00\\.00\\.00", "12.34.56"),
        (0.07, "0%", "7%"),
        (-0.256, "0%", "-25.6%"),
        (5, '0"%"', "5%"),
        (1200, "#,##0", "1200"),
    ],
)
def test_a_workbooks_code_keeps_its_zeros(tmp_path, number, number_format, text):
    rows = [[], [None, "text", "label"], [None, "a", number], [None, "b", 8]]
    path = write_workbook(tmp_path / "a.xlsx", Tickets=rows)
    book = load_workbook(path)
    book["Tickets"]["C3"].number_format = number_format
    book.save(path)
    assert read(path) == [("a", text), ("b", "8")]


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ('["a", "b"]', "a > b"),
        ("('a', \"b's\")", "a > b's"),
        ('[["a", "b", null]]', "a > b"),
        ("['a']", "a"),
        ("[urgent]", "[urgent]"),
        ("(1)", "(1)"),
        ("('a')", "('a')"),
    ],
)
def test_a_list_in_a_cell_is_read_as_it_is_in_json(tmp_path, cell, label):
    (tmp_path / "a.tsv").write_text(f"text\tlabel\nhello\t{cell}\n")
    assert read(tmp_path / "a.tsv") == [("hello", label)]


def test_each_row_of_a_json_array_has_a_place_of_its_own(tmp_path):
    (tmp_path / "a.json").write_text('[\n{"text":\n"é"}, {"text": "b"},\n\n{"text": "b"}]')
    rows = read_examples(tmp_path / "a.json", labelled=False)
    assert {row.ref: row.input for row in rows} == {
        "line 2, item 1": "é",
        "line 3, item 2": "b",
        "line 5, item 3": "b",
    }


@pytest.mark.parametrize("name", ["formats.xls", "formats.ods"])
def test_other_workbooks_keep_their_codes_and_merged_cells(name):
    rows = DataFile.open(WORKBOOKS / name, Columns(), labelled=True)
    assert [row.typed for row in rows] == [
        ["zip", "billing", "00501", "00501"],
        ["zip", "billing", "00501", "00501"],
        ["section", "billing", "1.10", "1.10"],
        ["article", "", "SKU.007", "SKU.007"],
        ["tax", "", "7.5%", "7.5%"],
        ["pi", "", "3.14159", "3.14159"],
        ["price", "", "50", "50"],
        ["count", "", "1200", "1200"],
        ["plain", "", "8", "8"],
    ]


@pytest.mark.parametrize(
    ("value", "shown", "text"),
    [("102", "01.02", "01.02"), ("1.1", "1.100", "1.100"), ("1200", "1.200", "1200")],
)
def test_a_point_in_an_ods_file_is_kept_unless_it_parts_thousands(tmp_path, value, shown, text):
    edits = {'office:value="501"': f'office:value="{value}"', ">00501<": f">{shown}<"}
    path = edit_workbook(WORKBOOKS / "formats.ods", tmp_path / "a.ods", edits)
    assert read(path)[0] == ("zip", text)


def test_a_binary_workbook_is_read_only_if_it_can_have_no_code():
    assert read(WORKBOOKS / "plain.xlsb") == [("a", "501")]
    with pytest.raises(SetupError, match=r"formats can't be read .*00501.*; save it as CSV"):
        read(WORKBOOKS / "formats.xlsb")


def test_a_workbook_whose_formats_are_damaged_is_refused(tmp_path):
    sound = write_workbook(tmp_path / "a.xlsx", Tickets=[["text", "label"], ["a", 501]])
    damaged = edit_workbook(sound, tmp_path / "b.xlsx", {'numFmtId="0"': 'numFmtId="2" odd="1"'})
    with pytest.raises(SetupError, match="number formats can't be read"):
        read(damaged)


def write_formula(folder, saved, *, asks_to_calculate):
    """Write a workbook with `saved` as the XML of its second label's value."""
    table = [["=TODAY()"], ["text", "label"], ["a", "x"], ["b", "=B3-B3"]]
    written = write_workbook(folder / "a.xlsx", Tickets=table, Totals=[["=1+1"]])
    edits = {"B3-B3</f><v />": f"B3-B3</f>{saved}"}
    if not asks_to_calculate:
        edits['fullCalcOnLoad="1"'] = ""
    return edit_workbook(written, folder / "b.xlsx", edits)


@pytest.mark.parametrize(
    ("saved", "asks_to_calculate"), [("<v />", True), ("<v>0</v>", True), ("", False)]
)
def test_a_formula_that_was_never_calculated_is_refused(tmp_path, saved, asks_to_calculate):
    path = write_formula(tmp_path, saved, asks_to_calculate=asks_to_calculate)
    with pytest.raises(SetupError, match="line 4: the formula in column 2 has no saved value"):
        read(path)


@pytest.mark.parametrize(("value", "asks_to_calculate"), [("7", True), ("0", False)])
def test_a_formula_reads_as_its_saved_value(tmp_path, value, asks_to_calculate):
    path = write_formula(tmp_path, f"<v>{value}</v>", asks_to_calculate=asks_to_calculate)
    assert read(path) == [("a", "x"), ("b", value)]


def test_an_opendocument_formula_needs_a_saved_value_too(tmp_path):
    formula = '<table:table-cell table:formula="of:=[.B5]"'
    cell = '<table:table-cell office:value-type="string" calcext:value-type="string">'
    cell += "<text:p>section</text:p>"
    source = WORKBOOKS / "formats.ods"
    unsaved = edit_workbook(source, tmp_path / "a.ods", {cell: f"{formula}>"})
    with pytest.raises(SetupError, match="line 6: the formula in column 2 has no saved value"):
        read(unsaved)
    saved = {cell: cell.replace("<table:table-cell", formula)}
    assert read(edit_workbook(source, tmp_path / "b.ods", saved)) == read(source)


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    header = ["text", "label"]
    path = write_workbook(tmp_path / "a.xlsx", May=[header, ROWS[0]], June=[header, ROWS[1]])
    with pytest.raises(SetupError, match=r'"June", "May" each have such a table.*--sheet'):
        read(path)
    assert read(path, sheet="june") == ROWS[1:]


def test_files_past_the_limits_are_refused_unread(tmp_path):
    for name, size in (("a.xlsx", 64), ("a.csv", 512)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size * 2**20 + 1)
        with pytest.raises(SetupError, match=f"larger than {size} MiB"):
            read(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "b.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "")
        archive.infolist()[0].file_size = 2**30
    with pytest.raises(SetupError, match="unpacks to over 512 MiB"):
        read(tmp_path / "b.xlsx")


def test_rasas_entities_lose_their_markup(tmp_path):
    (tmp_path / "nlu.yml").write_text(
        "nlu:\n- intent: travel\n  examples: |\n    - fly to [Oslo](city)\n"
        '    - to [Rome]{"entity": "city"}\n- synonym: Oslo\n  examples: |\n    - Christiania\n'
    )
    assert read(tmp_path / "nlu.yml") == [("fly to Oslo", "travel"), ("to Rome", "travel")]


def test_the_files_that_others_export():
    folder = shared("cases/files")
    labels = {
        "data-numbered-levels.csv": ["billing > refund", "tech > crash"],
        "data-named-levels.csv": ["billing > refund", "tech > other"],
        "rasa-nlu.yml": ["refund", "refund", "login", "login"],
    }
    assert {name: [label for _, label in read(folder / name)] for name in labels} == labels
    assert all(text and label for text, label in read(folder / "tickets.xlsx"))
    with pytest.raises(SetupError, match=r'"instruction", "intent", "response".*--text'):
        read(folder / "data-other-heading.csv")
    assert read(folder / "data-other-heading.csv", text=["instruction"])[1][1] == "login"


@given(st.text("'=+-@ \t1.a", max_size=6))
def test_a_cell_is_no_formula_and_reads_back_unchanged(cell):
    written = escape(cell)
    assert unescape(written) == cell
    if written.lstrip().startswith(("=", "+", "-", "@")):
        float(written)
