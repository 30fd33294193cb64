"""An erasure reaches the store's files, the figures, the trained models and later exports."""

import base64
import json
import resource
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from redis import Redis

from service.config.backends import BackendConfig
from service.decisions.summaries import unpack
from service.embedded.encoder import Encoder
from service.embedded.model import Model
from service.store.layout import SUMMARIES
from tests.end_to_end import test_learning as learning
from tests.end_to_end.test_labels import status_when
from tests.end_to_end.test_records import files_holding
from tests.rig.processes import RedisServer, branchwise
from tests.rig.upstream import answering, favouring_first
from tests.rig.waiting import eventually

SECRET = "zebra"


def exported(folder, config):
    lines = branchwise("export", "-", "--config", config, cwd=folder).stdout.splitlines()
    return [line for line in map(json.loads, lines) if "collection" in line]


def stored_weights(folder):
    with closing(sqlite3.connect(folder / ".branchwise/branchwise.db")) as db:
        rows = db.execute("SELECT value FROM documents WHERE collection = 'weights/c'")
        return [json.loads(value) for (value,) in rows]


@pytest.fixture(scope="module")
def knows_secret():
    (window,) = Encoder(BackendConfig(kind="local")).windows(SECRET)
    return lambda weights: window[0] in Model.from_bytes(base64.b64decode(weights)).ngrams


def serve_trained_on_secret(start, tmp_path, knows_secret):
    service = start("--config", learning.write_config(tmp_path, "propose"), "--jobs")
    for number in range(8):
        reply = service.classify(f"refund my {SECRET} {number}", reference="secret")
        service.label(reply["id"], "beta")
    learning.teach(service, 4)
    learning.learning_when(service, lambda found: found["proposed"] and found["labels"] > 41)
    service.http.post("/classifiers/c/promote").raise_for_status()
    assert any(map(knows_secret, stored_weights(tmp_path)))
    return service


def test_a_served_model_forgets_an_input_that_had_aged_out(start, tmp_path, knows_secret):
    service = serve_trained_on_secret(start, tmp_path, knows_secret)
    before = learning.status(service)["learning"]["served"]
    name = service.classify("refund", store=False)["model"]
    gone = [found["id"] for found in service.get("/decisions?reference=secret")["decisions"]]
    with closing(sqlite3.connect(tmp_path / ".branchwise/branchwise.db")) as db, db:
        db.executemany("DELETE FROM documents WHERE key = ?", zip(gone))

    assert service.http.delete("/decisions?reference=secret").json() == {"erased": 0}
    in_export = [d for d in exported(tmp_path, "c.yaml") if d["collection"] == "weights/c"]
    assert in_export
    assert not any(knows_secret(line["document"]) for line in in_export)

    found = learning.learning_when(service, lambda found: found["served"]["id"] != before["id"])
    assert before["labelled"] - 8 <= found["served"]["labelled"] < before["labelled"]
    assert not any(map(knows_secret, stored_weights(tmp_path)))
    assert learning.has_learned(service)
    assert service.classify("refund", store=False)["model"] != name
    assert (len(service.events("model_refitted")), len(service.events("model_promoted"))) == (1, 1)


def test_under_learn_off_the_weights_are_deleted(start, tmp_path, knows_secret):
    serve_trained_on_secret(start, tmp_path, knows_secret).stop()
    service = start("--config", learning.write_config(tmp_path, "off"), "--jobs")
    assert service.http.delete("/decisions?reference=secret").json() == {"erased": 8}
    eventually(lambda: not any(map(knows_secret, stored_weights(tmp_path))))


@pytest.mark.process
def test_a_customer_s_name_leaves_every_figure_and_the_counts_stay(serve, upstream, tmp_path):
    upstream.respond = answering(favouring_first)
    policy = {"max_error": 0.25, "max_error_by": "customer"}
    service = serve("--jobs", policy=policy, segments={"customer": {"max_values": 5}})
    name = "Wayne & <Sons>"
    for customer, text, label in ((name, "biased", "slow"), ("refund", "refund", "refund")):
        items = [{"input": f"{text} {n}", "segments": {"customer": customer}} for n in range(40)]
        for reply in service.classify_all(items):
            service.label(reply["id"], label)
    assert service.audit()["status"] == "done"
    eventually(lambda: name in service.get("/classifiers/support")["certificates"])
    branchwise("report", "--config", "config.yaml", cwd=tmp_path).check_returncode()
    (report,) = service.get("/reports")["reports"]
    assert "Wayne" in service.http.get(report["html"]).text

    for customer in (name, "refund"):
        erased = service.http.delete("/decisions", params={"segment": f"customer:{customer}"})
        assert erased.json() == {"erased": 40}
    assert files_holding(tmp_path / ".branchwise", "Wayne") == []
    eventually(lambda: "Wayne" not in service.http.get("/metrics").text)
    made = service.get(report["json"])
    assert sorted(made["segments"]["customer"].values()) == [40, 40]
    assert "refund" not in made["segments"]["customer"]
    assert made["traffic"][0]["labels"]["refund"] >= 40
    counts = [
        (value, counts.decisions)
        for line in exported(tmp_path, "config.yaml")
        if line["collection"] == "summaries/support"
        for summary in [unpack(SUMMARIES.decode(json.dumps(line["document"]).encode())).summary]
        for value, counts in summary.slices["customer"].items()
    ]
    assert ({value for value, _ in counts}, sum(count for _, count in counts)) == ({"other"}, 80)


@pytest.mark.parametrize("is_last", [False, True])
def test_it_also_leaves_the_words_of_overrides_and_of_always(serve, tmp_path, is_last):
    name, other = "Wayne & <Sons>", "Gotham Wayfarers"
    when = {"account": "paid", "customer": [other, name] if is_last else [name, other]}
    policy = {
        "max_error": 0.25,
        "overrides": [{"when": when, "max_error": 0.2, "until_certified": {"min_probability": 0}}],
        "always": [{"when": when, "matching": "lawyer", "action": "review"}],
    }
    segments = {"customer": {"max_values": 5}, "account": ["paid"]}
    service = serve("--jobs", policy=policy, segments=segments, review={"spot_checks": 1})
    items = [
        {"input": f"{text} {customer[0]}{n}", "segments": {"customer": customer, "account": "paid"}}
        for customer in (name, other)
        for text in ("refund", "lawyer")
        for n in range(40)
    ]
    replies = service.classify_all(items)
    for reply in replies:
        service.label(reply["id"], "refund")
    kept = service.get(f"/decisions/{replies[-1]['id']}")
    assert kept["override"] == f"when account is paid and customer is {other}"

    def report():
        made = service.http.post("/reports", json={}).json()
        return eventually(lambda: service.http.get(made["json"]).status_code == 200 and made)

    eventually(lambda: service.get(report()["json"])["decisions"] == 160)
    status_when(service, lambda status: status["overrides"][0]["threshold"])
    made = report()
    assert [row["fired"] for row in service.get(made["json"])["always"]] == [80]
    assert "Wayne" in service.http.get(made["html"]).text
    service.http.delete("/decisions", params={"segment": f"customer:{name}"}).raise_for_status()
    assert files_holding(tmp_path / ".branchwise", "Wayne") == []
    assert other in service.get(made["json"])["always"][0]["entry"]
    fired = Counter()
    for line in exported(tmp_path, "config.yaml"):
        if line["collection"] == "summaries/support":
            summary = unpack(SUMMARIES.decode(json.dumps(line["document"]).encode())).summary
            fired.update(summary.always_fired)
    assert {words.split(" and ")[1]: count for words, count in fired.items()} == {
        f"customer is {other}": 40,
        "customer is other": 40,
    }


@pytest.mark.process
def test_on_a_full_disk_the_reply_says_what_is_left_and_it_goes_later(serve, tmp_path):
    service, folder = serve(), tmp_path / ".branchwise"
    service.classify_all([{"input": "refund " * 3000}] * 40)
    service.http.delete("/decisions?reference=none").raise_for_status()
    decision = service.classify("a refund for Zebulon " * 500)["id"]
    service.classify("refund " * 3000)
    # The log can still grow, but the file that it must be copied into can't.
    limit = (folder / "branchwise.db").stat().st_size
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    reply = service.http.delete(f"/decisions/{decision}")
    assert (reply.status_code, reply.json()["erased"]) == (202, 1)
    assert "files still hold what was erased" in reply.json()["warning"]
    assert files_holding(folder, "Zebulon")

    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: not files_holding(folder, "Zebulon"))


def test_redis_rewrites_its_files_or_the_reply_says_that_it_may_not(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    redis = RedisServer(folder, "--save", "3600 1", "--rdbcompression", "no")

    def holding():
        try:
            files = [path for path in folder.rglob("*") if path.is_file()]
            return {path.suffix for path in files if b"Zebulon" in path.read_bytes()}
        except FileNotFoundError:
            return {"a file that was being replaced"}

    try:
        service, client = serve(store=redis.url), Redis.from_url(redis.url)
        first, second = (service.classify(text)["id"] for text in ("Zebulon", "refund"))
        client.save()
        assert holding() == {".aof", ".rdb"}
        assert service.http.delete(f"/decisions/{first}").status_code == 204
        eventually(lambda: not holding())

        client.execute_command("ACL SETUSER default -@dangerous")
        reply = service.http.delete(f"/decisions/{second}")
        assert (reply.status_code, "run BGREWRITEAOF" in reply.json()["warning"]) == (202, True)
        service.stop()
    finally:
        redis.kill()
