"""`classify --file` and `labels`."""

import asyncio
import csv
import json

from aiohttp import web

from service.files.datasets import read_examples
from tests.rig.files import write_config
from tests.rig.processes import Program, branchwise
from tests.rig.upstream import answering
from tests.rig.waiting import eventually

FORMULA = '=HYPERLINK("x") refund'


def cells(path, **dialect):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, **dialect))


def test_every_row_keeps_its_place_and_its_cells(upstream, tmp_path):
    def respond(body):
        return web.Response(status=500) if body["state"] == "boom" else answering()(body)

    upstream.respond = respond
    config = write_config(tmp_path, upstream.url)
    quoted = FORMULA.replace('"', '""')
    (tmp_path / "in.csv").write_bytes(
        f'Id;Body;Label\n1;"{quoted}";old\n2;;\n3;boom;\n4;a;b;c\n-5;Crème crash;\n'.encode(
            "cp1252"
        )
    )
    command = "classify", "--config", config, "--file", "in.csv", "--out", "out.csv"
    refused = branchwise(*command, cwd=tmp_path)
    assert '"Id", "Body", "Label"' in refused.stderr
    done = branchwise(*command, "--text", "body", cwd=tmp_path)
    assert "5 rows to out.csv: 2 accept, 3 error" in done.stdout
    header, *rows = cells(tmp_path / "out.csv", delimiter=";")
    assert " ".join(header) == "Id Body input_Label label path probability action reason"
    assert rows[0][:5] == ["1", f"'{FORMULA}", "old", "refund", "billing > refund"]
    assert [row[0] for row in rows] == ["1", "2", "3", "4", "-5"]
    assert rows[4][1:4] == ["Crème crash", "", "crash"]
    for row, cause in zip(rows[1:4], ("input", "500", "4 cells under 3 columns"), strict=True):
        assert (row[6], cause in row[7]) == ("error", True), row
    assert "exists" in branchwise(*command, "--text", "body", cwd=tmp_path).stderr
    assert cells(tmp_path / "out.csv", delimiter=";") == [header, *rows]
    assert not (tmp_path / ".branchwise").exists()


def test_a_run_resumes_after_a_kill_and_after_an_outage(upstream, tmp_path):
    limit, failing = 100, False

    async def respond(body):
        if int(body["state"].split()[-1]) < limit:
            await asyncio.sleep(0.02)
            return answering()(body)
        return web.Response(status=400) if failing else await asyncio.sleep(60)

    upstream.respond = respond
    lines = [{"text": f"refund {n}", "n": n} for n in range(300)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    config = write_config(tmp_path, upstream.url)
    command = "classify", "--config", config, "--file", "in.jsonl", "--out", "out.jsonl"
    first, note = Program(tmp_path, command), tmp_path / "out.jsonl.unfinished"
    eventually(lambda: note.exists() and "accept" in note.read_text())
    first.process.kill()
    first.process.wait()
    assert "changed since" in branchwise(*command, "--rule", "flat", cwd=tmp_path).stderr

    limit, failing = 200, True
    assert "the same command resumes" in branchwise(*command, cwd=tmp_path).stderr
    limit = 300
    upstream.bodies.clear()
    assert branchwise(*command, cwd=tmp_path).returncode == 0
    assert {body["state"] for body in upstream.bodies} == {line["text"] for line in lines[200:]}
    written = [*map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())]
    assert [(line["n"], line["label"]) for line in written] == [(n, "refund") for n in range(300)]
    assert not note.exists()


def test_labels_are_written_as_a_file_that_reads_back(serve, tmp_path):
    service = serve(segments={"tier": ["free"]})
    truths = {FORMULA: "invoice", "two\nlines, é": "crash", "hello": None}
    for text, label in truths.items():
        service.label(service.classify(text, segments={"tier": "free"})["id"], label, by="@desk")
    service.classify("never labelled")
    command = "labels", "--config", "config.yaml"
    done = branchwise(*command, "labels.csv", cwd=tmp_path)
    assert 'Left out 1: they are "none of these"' in done.stdout
    header, first, _ = cells(tmp_path / "labels.csv")
    found = dict(zip(header, first, strict=True))
    assert (found["text"], found["labelled_by"], found["tier"]) == (f"'{FORMULA}", "'@desk", "free")
    assert (
        "one of the labels" in branchwise(*command, "a.csv", "--none", "Late", cwd=tmp_path).stderr
    )
    branchwise(*command, "labels.jsonl", "--none", "junk", cwd=tmp_path)
    pairs = [(text, label or "junk") for text, label in truths.items()]
    for name, expected in (("labels.csv", pairs[:2]), ("labels.jsonl", pairs)):
        rows = read_examples(tmp_path / name, labelled=True)
        assert [(row.input, row.label) for row in rows] == expected


def test_a_table_of_labels_says_that_it_holds_only_part_of_a_record(serve, tmp_path):
    service = serve(classifier={"read": ["body"]})
    for value in ("a refund", {"body": "my refund", "plan": "free"}):
        service.label(service.classify(value)["id"], "refund")
    table, lines = (
        branchwise("labels", name, "--config", "config.yaml", cwd=tmp_path).stdout
        for name in ("labels.csv", "labels.jsonl")
    )
    assert "Of 1 input with fields or turns, it has only the part" in table
    assert "only the part" not in lines


def test_check_prints_the_tree_in_an_ascii_locale(upstream, tmp_path):
    config = write_config(tmp_path, upstream.url, {"Food": ["Crème", "Bread"], "Other": None})
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = branchwise("check", "--config", config, cwd=tmp_path, env=locale)
    assert (done.returncode, "Food: Bread, Cr\\xe8me" in done.stdout) == (0, True)
