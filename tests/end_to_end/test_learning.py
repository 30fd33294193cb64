"""Reviewers' labels train the embedded model, through real processes."""

import itertools
import json
import sqlite3
from contextlib import closing

from tests.rig.files import write_json
from tests.rig.processes import branchwise
from tests.rig.tickets import numbered
from tests.rig.waiting import eventually
from tests.service.test_encoder_files import write_encoder

# The names say nothing, so only labels can teach the model.
TOPICS = {
    "alpha": ["where is my parcel", "my delivery is late", "track the shipment"],
    "beta": ["I want a refund", "give me my money back", "reimburse the payment"],
    "gamma": ["I forgot my password", "I cannot log in", "my account is locked"],
}


def write_config(folder, learn, tree=None, policy=None, **top):
    write_json(folder / "tree.json", tree or list(TOPICS))
    classifier = {"taxonomy": "tree.json", "learn": learn, "policy": policy or {}}
    config = {"backends": {"b": {"kind": "local"}}, "classifiers": {"c": classifier}}
    return write_json(folder / "c.yaml", config | {"review": {"spot_checks": 1}} | top)


def teach(service, rounds):
    ids = []
    for _, (label, texts) in itertools.product(range(rounds), TOPICS.items()):
        for text in texts:
            ids.append(service.classify(numbered(text))["id"])
            service.label(ids[-1], label)
    return ids


def status(service):
    return service.get("/classifiers/c")


def learning_when(service, check):
    return eventually(lambda: check(found := status(service)["learning"]) and found)


def answers(service):
    replies = [service.classify(f"Hello, {texts[0]}", store=False) for texts in TOPICS.values()]
    return [(reply["label"], reply["action"], reply["probability"]) for reply in replies]


def has_learned(service):
    return [answer[:2] for answer in answers(service)] == [(label, "accept") for label in TOPICS]


def test_a_proposal_waits_and_then_every_replica_serves_it_until_a_rollback(start, redis, tmp_path):
    config = write_config(tmp_path, "propose", store=redis.url)
    service, replica = start("--config", config, "--jobs"), start("--config", config)
    assert service.http.post("/classifiers/c/promote").status_code == 409
    before = answers(service)
    teach(service, 10)
    found = learning_when(
        service, lambda learning: learning["proposed"] and learning["proposed"]["labelled"] > 50
    )
    model = found["proposed"]
    assert model["labelled"] + model["comparison"]["rows"] <= 90
    assert (model["comparison"]["new"]["value"], model["comparison"]["verdict"]) == (1, "better")
    assert answers(service) == before
    assert not has_learned(service)

    assert service.announced("model.promoted") == []
    served = service.http.post("/classifiers/c/promote").raise_for_status().json()["served"]
    assert [data["model"] for data in replica.announced("model.promoted")] == [served["id"]]
    assert has_learned(service)
    eventually(lambda: answers(replica) == answers(service))
    replica.stop()
    replica = start("--config", config)
    assert answers(replica) == answers(service)

    assert service.http.post("/classifiers/c/rollback").json()["served"] is None
    assert answers(service) == before
    eventually(lambda: answers(replica) == before)
    assert service.http.post("/classifiers/c/rollback").status_code == 409


def is_right_and_certified(service):
    """The threshold is fitted to the traffic, and says nothing of whether a probe reaches it."""
    return [answer[0] for answer in answers(service)] == [*TOPICS] and status(service)["threshold"]


def test_auto_is_certified_on_unseen_labels_and_outlives_an_erasure_and_an_edit(start, tmp_path):
    policy = {"max_error": 0.25}
    config = write_config(tmp_path, "auto", policy=policy)
    # A worker would train on however many labels had come by then, so it starts after the last.
    ids = teach(without_jobs := start("--config", config), 15)
    without_jobs.stop()
    service = start("--config", config, "--jobs")
    eventually(lambda: is_right_and_certified(service))
    found = eventually(lambda: not (now := status(service))["labels_pending"] and now)
    first = found["learning"]["served"]
    assert found["certificate"]["labels"] + first["labelled"] <= len(ids)
    assert "a trained model's tests are stricter" in found["certificate"]["reason"]
    assert first["id"] in [data["model"] for data in service.announced("model.promoted")]
    eventually(lambda: service.announced("certificate.granted"))

    with closing(sqlite3.connect(tmp_path / ".branchwise/branchwise.db")) as db:
        query = "SELECT value FROM documents WHERE collection = 'training-rows/c' AND key = ?"
        rows = json.loads(db.execute(query, [first["id"]]).fetchone()[0])["rows"]
    for decision_id, *_ in rows[:10]:
        service.http.delete(f"/decisions/{decision_id}")
    learning_when(service, lambda found: found["served"]["labelled"] == first["labelled"] - 10)
    assert is_right_and_certified(service)

    write_config(tmp_path, "propose", [*TOPICS, "delta"], policy)
    assert service.http.post("/reload").status_code in (200, 202)
    learning_when(service, lambda learning: learning["learn"] == "propose")
    assert is_right_and_certified(service)
    assert service.events("model_refitted")[-1]["cause"] == "a change of config"


def test_a_model_that_would_lose_the_certificate_is_not_promoted(start, tmp_path):
    tree = {label: {"examples": texts} for label, texts in TOPICS.items()}
    config = write_config(tmp_path, "auto", tree, {"max_error": 0.25})
    rows = [f"{texts[0]} {n},{label}\n" for n in range(20) for label, texts in TOPICS.items()]
    (tmp_path / "data.csv").write_text("text,label\n" + "".join(rows))
    assert not branchwise(
        "evaluate", "data.csv", "--config", config, "--adopt", cwd=tmp_path
    ).returncode
    service = start("--config", config, "--jobs")
    eventually(lambda: has_learned(service))
    teach(service, 3)
    found = learning_when(service, lambda learning: learning["proposed"])
    assert "would lose its certificate" in found["reason"]
    refusal = service.http.post("/classifiers/c/promote")
    assert (refusal.status_code, "would lose" in refusal.text) == (409, True)
    assert has_learned(service)


def test_check_knows_the_certificate_of_a_model_that_has_yet_to_decide_anything(start, tmp_path):
    config = write_config(tmp_path, "propose", policy={"max_error": 0.25})
    service = start("--config", config, "--jobs")
    teach(service, 24)
    eventually(lambda: status(service)["learning"]["labels"] > 200)
    service.http.post("/classifiers/c/promote").raise_for_status()
    eventually(lambda: status(service)["threshold"])
    assert (
        '"c" keeps its certificate' in branchwise("check", "--config", config, cwd=tmp_path).stdout
    )


def test_none_of_these_is_learned(start, tmp_path):
    tree = {label: {"examples": texts} for label, texts in TOPICS.items()}
    service = start("--config", write_config(tmp_path, "auto", tree), "--jobs")
    text = "where is my tax refund from the government"
    assert service.classify(text, store=False)["action"] == "accept"
    # With so many labels, the held-out ones alone are enough to judge the model.
    for number in range(100):
        service.label(service.classify(f"{text}, case {number}")["id"], None)
    eventually(lambda: service.classify(text, store=False)["reason"] == "out_of_scope")
    assert has_learned(service)


def test_a_new_encoder_under_the_same_name_gets_a_model_of_its_own(start, tmp_path):
    (folder := tmp_path / "encoder").mkdir()
    config = write_config(tmp_path, "auto", backends={"b": {"kind": "local", "model": "./encoder"}})
    encoders = []
    for seed in (0, 1):
        write_encoder(folder, seed=seed)
        service = start("--config", config, "--jobs")
        teach(service, 0 if encoders else 10)
        encoders.append(service.classify("my parcel", store=False)["model"].partition("+")[0])
        learning_when(
            service, lambda learning: (learning["served"] or {}).get("encoder") == encoders[-1]
        )
        eventually(
            lambda serving=service: [label for label, *_ in answers(serving)] == list(TOPICS)
        )
        service.stop()
    assert encoders[0] != encoders[1]


def promote(service, **body):
    return service.http.post("/classifiers/c/promote", json=body)


def reload(service, tmp_path, description):
    write_config(tmp_path, "propose", dict.fromkeys(TOPICS) | {"alpha": description})
    reloads = len(service.events("reloaded"))
    service.http.post("/reload")
    eventually(lambda: len(service.events("reloaded")) > reloads)
    return status(service)["learning"]


def test_an_edit_an_erasure_and_a_rollback_serve_only_what_somebody_promoted(start, tmp_path):
    service = start("--config", write_config(tmp_path, "propose"), "--jobs")
    models, ids = [], []
    for _ in range(3):
        ids += teach(service, 4)
        labels = len(ids)
        found = learning_when(
            service,
            lambda learning, n=labels: learning["proposed"] and learning["labels"] > n / 1.05,
        )
        models.append(found["proposed"])
        if len(models) == 2:
            assert promote(service, model=models[0]["id"]).status_code == 409
        if len(models) < 3:
            assert promote(service, model=models[-1]["id"]).status_code == 200

    def which(model):
        return model and [known["made"] for known in models].index(model["made"])

    found = reload(service, tmp_path, "Parcels")
    assert (which(found["served"]), found["served"]["labelled"]) == (1, models[1]["labelled"])
    for decision_id in ids[:9]:
        service.http.delete(f"/decisions/{decision_id}")
    learning_when(service, lambda learning: learning["served"]["labelled"] < models[1]["labelled"])
    eventually(lambda: service.http.post("/classifiers/c/rollback").is_success)
    found = learning_when(service, lambda learning: learning["proposed"])
    assert (which(found["served"]), which(found["proposed"])) == (0, 2)
    assert which(reload(service, tmp_path, "Deliveries")["served"]) == 0
    assert service.http.post("/classifiers/c/rollback").json()["served"] is None


def test_a_chain_s_step_learns_from_the_labels_that_the_chain_gets(start, tmp_path):
    write_json(tmp_path / "tree.json", list(TOPICS))
    step = {"taxonomy": "tree.json", "learn": "auto"}
    settings = {
        "classifiers": {"c": step, "last": step | {"learn": "off"}},
        "pipelines": {"chain": {"first": ["c", "last"]}},
        "default_classifier": "chain",
    }
    service = start("--config", write_config(tmp_path, "auto", **settings), "--jobs")
    assert not has_learned(service)
    teach(service, 10)
    eventually(lambda: has_learned(service))
    assert status(service)["learning"]["served"]["comparison"]["verdict"] == "better"
