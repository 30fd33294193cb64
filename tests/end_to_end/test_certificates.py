"""What may count towards a certificate, and what ends one."""

import json

import pytest

from tests.end_to_end.test_labels import ALL_CHECKED, label_traffic, status_when
from tests.rig.files import write_config
from tests.rig.processes import branchwise
from tests.rig.waiting import eventually

# The first test comes at 50 labels.
POLICY = {"max_error": 0.25}
NO_SPOT_CHECKS = {"review": {"spot_checks": 0}}


def counted(service):
    return status_when(service, lambda status: status["labels"] and not status["labels_pending"])


def certified(serve, **settings):
    service = serve("--jobs", policy=POLICY, **settings)
    label_traffic(service, 50)
    status_when(service, lambda status: status["threshold"])
    return service


def send(service, count, word="refund"):
    """The ids, oldest first. A batch's items can finish in any order."""
    replies = service.classify_all([{"input": f"{word} {n}"} for n in range(count)])
    return sorted(reply["id"] for reply in replies)


def next_item(service):
    return service.http.post("/review/next").json()["item"]


def write_rows(path, texts):
    path.write_text("text,label\n" + "".join(f"{text},refund\n" for text in texts))


def test_evaluate_leaves_out_the_examples_and_counts_a_repeat_once(serve, upstream, tmp_path):
    write_rows(tmp_path / "examples.csv", [f"refund seen {n}" for n in range(100)])
    seen, copies = [f"Refund  SEEN {n}?" for n in range(100)], ["refund a", "refund b"] * 50
    write_rows(tmp_path / "data.csv", seen + copies)
    service = serve("--jobs", policy=POLICY, classifier={"examples": "examples.csv"})
    arguments = ["--config", "config.yaml", "--json", "out.json", "--adopt"]
    done = branchwise("evaluate", "data.csv", *arguments, cwd=tmp_path)
    report = json.loads((tmp_path / "out.json").read_text())
    assert (report["examples"], report["examples_left_out"], report["repeats"]) == (100, 100, 98)
    assert "Left out: 100 rows" in done.stdout
    assert [(c["threshold"], c["labels"]) for c in report["certificates"].values()] == [(None, 2)]
    assert {body["state"] for body in upstream.bodies} == set(copies)
    assert counted(service)["threshold"] is None
    refused = branchwise("evaluate", "examples.csv", *arguments, cwd=tmp_path)
    assert "every row is among the examples" in refused.stderr


@pytest.mark.parametrize("inputs", [True, False], ids=["inputs stored", "inputs not stored"])
def test_live_examples_and_repeats_certify_nothing(serve, tmp_path, inputs):
    write_rows(tmp_path / "examples.csv", [f"refund {n}" for n in range(60)])
    settings = {"classifier": {"examples": "examples.csv"}, "retention": {"inputs": inputs}}
    service = serve("--jobs", policy=POLICY, **settings)
    for decision in [*send(service, 60), *(send(service, 1, "a refund")[0] for _ in range(60))]:
        service.label(decision, "refund")
    status = status_when(
        service, lambda s: s["examples_left_out"] == 60 and not s["labels_pending"]
    )
    assert (status["threshold"], status["certificate"]["labels"]) == (None, 1)


def test_a_certificate_is_for_one_address_and_one_size_of_search(serve, upstream, start, tmp_path):
    certified(serve).stop()
    elsewhere = upstream.url.replace("127.0.0.1", "localhost")
    # With no budget to replay the labels, another variant has none.
    settings = {"replay": {"questions": 0}}
    for url, policy, action in [
        (elsewhere, {}, "review"),
        (upstream.url, {"finalists": 5}, "review"),
        (upstream.url, {"budget": {"questions": 2}}, "review"),
        (upstream.url, {"margin": 0.02}, "accept"),
        (upstream.url, {}, "accept"),
    ]:
        config = write_config(tmp_path, url, policy=POLICY | policy, **settings)
        service = start("--jobs", "--config", config)
        counted(service)
        assert service.classify("refund")["action"] == action, (url, policy)
        service.stop()


def test_drift_is_revoked_while_reviewers_work_through_a_backlog(serve):
    service = serve("--jobs", policy=POLICY, **ALL_CHECKED)
    send(service, 400)
    for _ in range(50):
        service.label(next_item(service)["id"], "refund")
    status_when(service, lambda status: status["threshold"])
    for _ in range(8):
        (drifted,) = send(service, 1, "invoice")
        assert next_item(service)["id"] == drifted
        service.label(drifted, "refund")
        for _ in range(19):
            service.label(next_item(service)["id"], "refund")
    status = status_when(service, lambda s: not (s["threshold"] or s["labels_pending"]))
    assert "contradicted" in status["certificate"]["reason"]
    assert service.classify("refund")["action"] == "review"


def test_a_certificate_that_nothing_watches_says_so(serve):
    service = certified(serve, review={"spot_checks": 1, "unwatched_after": "8s"})
    status = status_when(service, lambda status: status["certificate"]["unwatched"])
    assert "has been checked against it" in status["certificate"]["reason"]
    assert service.metric("certificates_unwatched") == 1
    eventually(lambda: label_traffic(service, 1) or service.metric("certificates_unwatched") == 0)


def test_opening_an_item_by_its_id_does_not_make_it_evidence(serve):
    service = serve("--jobs", **ALL_CHECKED)
    service.submit("/sign-in", name="x")
    # Not the newest, which the queue itself hands out after each label.
    for decision in send(service, 60)[::4]:
        assert service.http.get(f"/review/{decision}").status_code == 200
        service.submit(f"/review/{decision}", label="late")
    status = status_when(service, lambda s: s["labels"] and s["labels"]["unanswered"] == 45)
    assert (status["labels"]["spot_checks"], status["labels"]["volunteered"]) == (0, 15)


@pytest.mark.parametrize("lane", [ALL_CHECKED, NO_SPOT_CHECKS], ids=["spot checks", "uncertified"])
def test_mistakes_picked_out_of_the_queue_count_when_their_turn_comes(serve, lane):
    service = serve("--jobs", policy=POLICY, **lane)
    for decision in send(service, 140)[::2]:
        service.label(decision, "late")
    for _ in range(55):
        service.label(next_item(service)["id"], "refund")
    status = status_when(service, lambda s: s["certificate"]["labels"] >= 109)
    assert status["threshold"] is None


def test_the_status_says_when_labels_have_yet_to_be_counted(serve):
    service = serve(policy=POLICY)
    label_traffic(service, 5)
    status = status_when(service, lambda status: status["labels_pending"])
    assert "yet to count the latest labels" in status["certificate"]["reason"]
    serve("--jobs", policy=POLICY)
    assert counted(service)["certificate"]["labels"] == 5


def test_a_fixed_rule_is_certified_with_no_question_and_reports_get_a_ration(serve, upstream):
    service = certified(serve, **NO_SPOT_CHECKS)
    assert len(upstream.questions()) == service.metric("upstream_questions_total")
    service.stop()
    upstream.reset()
    service = serve("--jobs", policy=POLICY, audits={"completions": 4}, **ALL_CHECKED)
    for _ in range(2):
        label_traffic(service, 20)
        eventually(lambda: sum(e["questions"] for e in service.events("job_done")) >= 4 * 3)
    status_when(service, lambda status: status["labels"]["spot_checks"] == 40)
    assert len(upstream.questions()) - service.metric("upstream_questions_total") == 4 * 3
