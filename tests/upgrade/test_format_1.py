"""What the first release stored opens whole. `write_format_1.py` made the fixture."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest

from service.errors import StoreUnavailable
from service.migrations.opening import opened
from service.store.sqlite import SqliteStore
from service.transfer import exports
from service.transfer.restoring import Restorer
from tests.end_to_end.test_labels import status_when
from tests.rig.files import write_config
from tests.rig.processes import Program, RedisServer, branchwise
from tests.rig.waiting import eventually
from tests.upgrade.write_format_1 import ARCHIVE, SETTINGS

# So that nothing in the fixture ages out, however old it has grown.
KEPT = {"retention": {"days": 36_500, "summary_days": 36_500}}


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def shown_by(old, store):
    return json.loads((old / "shown.json").read_text())[store]


def within(part, whole):
    """Whether `whole` has all that `part` has, at any depth."""
    if isinstance(part, dict):
        return all(key in whole and within(part[key], whole[key]) for key in part)
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(within, part, whole))
    return part == whole


def traffic_report(tmp_path, *arguments):
    options = ["--config", "config.yaml", "--since", "36000d", "--json", "out.json"]
    branchwise("report", *options, *arguments, cwd=tmp_path).check_returncode()
    return json.loads((tmp_path / "out.json").read_text())


def assert_whole(service, shown):
    for before in shown["decisions"]:
        assert within(before, service.get(f"/decisions/{before['id']}")), before
    status = status_when(
        service, lambda status: status["threshold"] and not status["labels_pending"]
    )
    assert status["threshold"] == shown["threshold"]
    assert service.metric("review_backlog") == shown["queued"] > 0
    assert service.http.post("/review/next").json()["item"]
    assert within(shown["audit"], service.get(f"/audits/{shown['audit']['id']}"))
    assert service.get(shown["report"]["json"]) == shown["report_json"]
    assert "<svg" in service.http.get(shown["report"]["html"]).text
    found = service.get("/decisions?segment=customer:apex")["decisions"]
    assert len(found) == sum(
        decision["segments"]["customer"] == "apex" for decision in shown["decisions"]
    )


def test_a_sqlite_folder_opens_whole(serve, old, tmp_path):
    service = serve("--jobs", "--data-dir", old, **SETTINGS, **KEPT)
    assert_whole(service, shown := shown_by(old, "sqlite"))
    report = traffic_report(tmp_path, "--data-dir", old)
    assert report["decisions"] == report["examples"] == shown["report_json"]["examples"]


def test_a_redis_opens_whole(serve, old):
    redis = RedisServer(old, "--appendonly", "no")
    try:
        service = serve("--jobs", store=redis.url, **SETTINGS, **KEPT)
        assert_whole(service, shown_by(old, "redis"))
        service.stop()
    finally:
        redis.kill()


def test_an_export_opens_whole_and_undoes_nothing_that_came_after(serve, upstream, old, tmp_path):
    def load():
        arguments = ["import", old / "export.jsonl", "--config", "config.yaml"]
        branchwise(*arguments, cwd=tmp_path).check_returncode()

    write_config(tmp_path, upstream.url, **SETTINGS, **KEPT)
    load()
    service = serve("--jobs", **SETTINGS, **KEPT)
    assert_whole(service, shown := shown_by(old, "sqlite"))

    erased, waiting = shown["decisions"][0]["id"], shown["decisions"][-2]["id"]
    service.http.delete(f"/decisions/{erased}").raise_for_status()
    service.http.delete("/decisions?segment=customer:apex").raise_for_status()
    service.label(waiting, "late").raise_for_status()
    load()
    assert "was erased" in service.http.get(f"/decisions/{erased}").json()["detail"]
    assert service.get("/decisions?segment=customer:apex")["decisions"] == []
    assert service.get(f"/decisions/{waiting}")["feedback"]["label"] == "late"
    with closing(sqlite3.connect(tmp_path / ".branchwise/branchwise.db")) as db:
        queued = db.execute("SELECT key FROM documents WHERE collection LIKE 'queue/%'").fetchall()
    assert (waiting,) not in queued


def exported_ids(old):
    lines = map(json.loads, (old / "export.jsonl").read_text().splitlines())
    return sorted(
        {line["key"] for line in lines if line.get("collection") in ("decisions", "kept")}
    )


def erase_as_format_1_did(old, ids):
    with closing(sqlite3.connect(old / "branchwise.db")) as db, db:
        db.executemany("DELETE FROM documents WHERE key = ?", [(key,) for key in ids])


@pytest.mark.parametrize("case", ["some", "all", "moved", "converted"])
def test_an_export_brings_back_nothing_that_format_1_erased(upstream, old, tmp_path, case):
    def run(*arguments):
        done = branchwise(*arguments, "--config", "config.yaml", cwd=tmp_path)
        done.check_returncode()
        return done.stdout

    def stored():
        lines = map(json.loads, run("export", "-", "--data-dir", folder).splitlines())
        return {line["key"] for line in lines if line.get("collection") == "records"}

    write_config(tmp_path, upstream.url, **SETTINGS, **KEPT)
    ids, folder = exported_ids(old), old
    erased = ids if case == "all" else [ids[0], ids[9], ids[-1]]
    erase_as_format_1_did(old, erased)
    if case == "moved":
        folder = tmp_path / "moved"
        run("export", "all.jsonl", "--data-dir", old)
        run("import", "all.jsonl", "--data-dir", folder)
    export = old / "export.jsonl"
    if case == "converted":
        run("import", export, "--data-dir", "other")
        run("export", export := "converted.jsonl", "--data-dir", "other")
    said = run("import", export, "--data-dir", folder)
    assert f"Left out: {len(erased)} of the export's decisions" in said
    assert stored() == set(ids) - set(erased)
    run("import", export, "--data-dir", folder, "--restore-missing")
    assert stored() == set(ids)


async def test_an_import_that_was_interrupted_adds_the_rest(old, tmp_path, monkeypatch):
    add_records = Restorer.add_records

    async def add_once(*arguments, **settings):
        await add_records(*arguments, **settings)
        raise StoreUnavailable("the disk is full")

    monkeypatch.setattr(exports, "_AT_ONCE", 5)
    async with opened(SqliteStore(tmp_path / "new.db")) as store:
        monkeypatch.setattr(Restorer, "add_records", add_once)
        with pytest.raises(StoreUnavailable):
            await exports.import_store(store, old / "export.jsonl")
        monkeypatch.undo()
        assert await store.count("records") == 5
        await exports.import_store(store, old / "export.jsonl")
        assert await store.count("records") == len(exported_ids(old))


@pytest.mark.process
def test_a_kill_in_mid_migration_loses_nothing(serve, upstream, old, tmp_path):
    def query(statement):
        with closing(sqlite3.connect(old / "branchwise.db", timeout=30)) as db, db:
            return db.execute(statement).fetchone()

    def size(collection):
        return query(f"SELECT count(*) FROM documents WHERE collection = '{collection}'")[0]

    # Each decision 60 times more, under other ids.
    query(
        """WITH RECURSIVE copies (n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < 60)
        INSERT INTO documents SELECT collection, printf('%.28s%04d', key, n),
            CAST(replace(value, key, printf('%.28s%04d', key, n)) AS BLOB)
        FROM documents, copies WHERE collection IN ('decisions', 'kept')"""
    )
    total = size("decisions")
    labels = 61 * sum(
        bool(decision["feedback"]) for decision in shown_by(old, "sqlite")["decisions"]
    )
    config = write_config(tmp_path, upstream.url, **SETTINGS, **KEPT)
    # The first is killed while it rewrites the file, and the second while it moves decisions.
    for is_under_way in ((old / "branchwise.db-upgrade").exists, lambda: size("records")):
        program = Program(tmp_path, ["serve", "--port", 0, "--config", config, "--data-dir", old])
        try:
            program.wait_for("migrating")
            eventually(is_under_way)
        finally:
            program.process.kill()
            program.process.wait()
    assert 0 < size("records") < total

    serve("--data-dir", old, **SETTINGS, **KEPT)
    counts = [size(name) for name in ("decisions", "kept", "records", "labels/support")]
    assert counts == [0, 0, total, labels]
    assert not (old / "branchwise.db-upgrade").exists()
    assert traffic_report(tmp_path, "--data-dir", old)["decisions"] == total
