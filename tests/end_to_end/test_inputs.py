"""Conversations and records, through the service. The texts are model-written."""

import json
import sqlite3
from contextlib import closing

import pytest

from branchwise import Client
from policies.inputs import text_key
from service.config.loading import load_config
from service.engine.snapshot import load_snapshot
from service.errors import SetupError
from service.files.datasets import Columns, read_examples
from tests.end_to_end import test_learning, test_student
from tests.rig import tickets
from tests.rig.engine import decide_once, deciding
from tests.rig.files import ROOT, TREE, write_config, write_json
from tests.rig.openai import chatting, deciding_like_openai, stating
from tests.rig.processes import branchwise
from tests.rig.upstream import answering
from tests.rig.waiting import eventually
from tests.service.test_latest_request import chat

READ = {"read": ["subject", "body"]}
RECORD = {"plan": "invoice invoice", "body": "It is late", "subject": "My parcel"}
CONVERSATION = [
    {"role": "system", "content": "You handle each invoice."},
    *chat("My login fails", "Fixed, though it is late.", "I want a refund", "Are you sure?", "yes"),
]


@pytest.mark.parametrize(
    ("backend", "respond"),
    [
        ({"kind": "systemone"}, answering()),
        ({"kind": "laya"}, answering()),
        ({"kind": "openai", "model": "m"}, chatting()),
        ({"kind": "openai", "model": "m", "probabilities": "stated"}, stating()),
        ({"kind": "openai-decisions"}, deciding_like_openai),
    ],
)
async def test_a_remote_backend_is_sent_only_the_named_fields_and_the_users_words(
    upstream, tmp_path, backend, respond
):
    upstream.respond = respond
    url = upstream.base_url if "openai" in backend["kind"] else upstream.url
    async with deciding(write_config(tmp_path, url, backend=backend, classifier=READ)) as decide:
        inputs = [CONVERSATION, {"body": CONVERSATION}, RECORD, "a crash"]
        labels = [(await decide(value)).label for value in inputs]
    assert labels == ["refund", "refund", "late", "crash"]
    sent = json.dumps(upstream.bodies)
    assert not [text for text in ("invoice invoice", "You handle", "though it is") if text in sent]
    is_told_the_rest = backend["kind"] != "laya"
    assert ("login fails" in sent, "Are you sure?" in sent) == (is_told_the_rest,) * 2


async def test_the_embedded_model_accepts_the_latest_request_and_the_named_fields(tmp_path):
    tree, backend = ROOT / "service/example/support.yaml", {"kind": "local", "url": None}
    settled = chat("I forgot my password", "Here is a link.", "That worked. Where is my package?")
    record = {"status": "card declined, payment failed", "body": "Where is my package?"}
    async with deciding(write_config(tmp_path, None, tree, backend, READ)) as decide:
        alone = await decide("Where is my package?")
        for value in (settled, [*settled, *chat(None, "Which order?", "#48213")], record):
            reply = await decide(value)
            assert (reply.label, reply.action) == ("tracking", "accept")
            assert reply.probability == alone.probability


@pytest.mark.parametrize(("kind", "reason"), [("laya", "negation"), ("systemone", None)])
async def test_a_withdrawal_is_left_to_the_model_only_if_it_sees_the_question(
    upstream, tmp_path, kind, reason
):
    conversation = chat("I want a refund", "Would you rather have a voucher?", "Yes please")
    config = write_config(tmp_path, upstream.url, backend={"kind": kind})
    assert (await decide_once(config, conversation)).reason == reason


def test_the_whole_input_is_stored_and_shown_as_turns(serve):
    service = serve(classifier=READ)
    conversation = [*CONVERSATION, {"type": "<i>", "content": "<b>Done</b>", "name": "Sam"}]
    with Client(service.url) as client:
        replies = client.batch([conversation, {"input": RECORD | {"body": conversation}}])
        assert [reply.label for reply in replies] == ["refund", "refund"]
    assert service.get(f"/decisions/{replies[0].id}")["input"] == conversation
    for reply in replies:
        page = service.http.get(f"/console/decisions/{reply.id}").text
        assert (page.count('<div class="turn user">'), page.count('<div class="turn">')) == (3, 4)
        assert "&lt;b&gt;Done&lt;/b&gt;\nname: Sam" in page
        assert '<bdi class="tag">&lt;i&gt;</bdi>' in page
    assert "plan: invoice invoice" in page


def test_an_input_with_nothing_to_read_is_refused_clearly(serve):
    service = serve(classifier=READ, backend={"limits": {"characters": 100}})
    for value, status, words in [
        ({"title": "refund"}, 422, 'none of the fields that "read" names: "subject", "body"'),
        ({"title": "refund", "body": " "}, 422, 'no text in the fields that "read" names'),
        (CONVERSATION[:1], 422, 'only these roles are read: "user", "human"'),
        ([], 422, "a list in `input` is a conversation"),
        ([*CONVERSATION, {"role": "contact", "content": "refund"}], 422, 'roles are "user" for'),
        ([{"text": "refund"}], 422, "a list in `input` is a conversation"),
        (RECORD | {"body": "late " * 30}, 413, "takes 100"),
        (RECORD | {"log": "x" * 1_000_000}, 413, "that the model does not read"),
    ]:
        reply = service.post(value)
        assert reply.status_code == status
        assert words in reply.json()["detail"]
    assert service.classify(RECORD | {"log": "x" * 5000})["label"] == "late"


def test_records_that_differ_only_in_unread_fields_are_reviewed_once(serve):
    service = serve(classifier=READ, policy={"min_probability": 1}, review={"spot_checks": 0})
    first, second = (service.classify(RECORD | {"plan": plan}) for plan in ("free", "paid"))
    leased = [service.http.post("/review/next", json={"by": by}).json()["item"] for by in "ab"]
    assert (leased[0]["input"], leased[1]) == (RECORD | {"plan": "free"}, None)
    service.label(first["id"], "damaged")
    assert service.get(f"/decisions/{second['id']}")["feedback"]["label"] == "damaged"


def showing(image):
    parts = [{"type": "text", "text": "What now?"}, {"type": "image_url", "image_url": image}]
    return chat(parts)


@pytest.mark.parametrize(
    ("conversation", "first", "other"),
    [
        (lambda text: chat(text, "Done.", "Can you email me a confirmation?"), "Refund", "Login"),
        (lambda text: chat("It is late", text, "Thanks"), "I refunded it.", "I chased it."),
        (lambda text: [{"role": "tool", "content": text}, *chat("Why?")], "Declined", "Lost"),
        (showing, "vase.png", "card.png"),
    ],
)
def test_a_conversations_label_goes_only_to_its_true_copies(serve, conversation, first, other):
    service = serve(classifier=READ, policy={"min_probability": 1}, review={"spot_checks": 0})
    replies = [service.classify({"body": conversation(text)}) for text in (first, first, other)]
    labelled, copy, different = (reply["id"] for reply in replies)
    service.label(labelled, "refund")
    assert service.get(f"/decisions/{copy}")["feedback"]["label"] == "refund"
    assert service.get(f"/decisions/{different}")["feedback"] is None
    assert service.http.post("/review/next", json={"by": "a"}).json()["item"]["id"] == different


async def test_always_matches_only_what_is_read(upstream, tmp_path):
    always = [{"matching": "invoice", "label": "invoice"}]
    config = write_config(tmp_path, upstream.url, classifier=READ, policy={"always": always})
    inputs = [RECORD, CONVERSATION, RECORD | {"body": "an invoice"}]
    assert [(await decide_once(config, value)).answered_by for value in inputs] == [
        None,
        None,
        "rule",
    ]


@pytest.fixture
def two_readers(upstream, tmp_path):
    """Return a function that writes a config whose pipeline has steps with different fields."""

    def write(pipeline):
        config = json.loads(write_config(tmp_path, upstream.url).read_text())
        (tmp_path / "rows.csv").write_text("Subject,plan,label\nMy parcel,free,late\n")
        base = config["classifiers"]["support"] | {"policy": {"min_probability": 0.6}}
        classifiers = {
            "a": base | {"read": "subject", "examples": "rows.csv"},
            "b": base | {"read": "body"},
        }
        top = {"classifiers": classifiers, "pipelines": {"p": pipeline}, "default_classifier": "p"}
        return write_json(tmp_path / "config.yaml", config | top)

    return write


async def test_each_step_of_a_chain_reads_its_fields(two_readers):
    async with deciding(two_readers({"first": ["a", "b"]})) as decide:
        for record in ({"subject": "Hello", "body": "refund"}, {"body": "refund"}):
            reply = await decide(record)
            assert (reply.label, reply.answered_by) == ("refund", "b")
        chain = decide.runtime.snapshot.predictor("p")
    assert chain.text_read(RECORD) == "My parcel\nIt is late"
    assert chain.has_seen(RECORD)
    assert not chain.has_seen(RECORD | {"subject": "My box"})


async def test_a_pattern_gate_checks_the_whole_input(two_readers):
    gates = [
        {"name": "late", "classifier": "b", "label": "late", "above": 0.6},
        {"name": "clean", "not_matching": "invoice"},
    ]
    reply = await decide_once(two_readers({"all": gates}), RECORD)
    assert [step.outcome for step in reply.steps] == ["pass", "fail"]


def test_a_files_rows_may_be_records_or_conversations(tmp_path):
    rows = [RECORD, {"input": RECORD}, {"messages": CONVERSATION}, {"text": "Slow", "body": "x"}]
    file = tmp_path / "rows.jsonl"
    file.write_text("\n".join(json.dumps(row | {"label": "late"}) for row in rows))
    examples = read_examples(file, labelled=True, columns=Columns(fields=READ["read"]))
    named = {"subject": "My parcel", "body": "It is late"}
    assert [example.input for example in examples] == [named, RECORD, CONVERSATION, "Slow"]

    config = write_config(tmp_path, "http://127.0.0.1:1", classifier=READ | {"examples": file.name})
    keys = load_snapshot(load_config(config)).predictor("support").example_keys
    assert keys == set(map(text_key, ["My parcel It is late", "I want a refund", "Slow"]))
    write_json(file, {"input": {"title": "Slow"}, "label": "slow"})
    with pytest.raises(SetupError, match="line 1: input has none of the fields"):
        load_snapshot(load_config(config))


def test_the_commands_take_the_named_fields_from_each_row(upstream, tmp_path):
    write_config(tmp_path, upstream.url, classifier=READ)
    rows = [RECORD | {"label": "late"}, {"messages": CONVERSATION, "label": "refund"}]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for command in (
        "classify --file rows.jsonl --out routed.jsonl",
        "evaluate rows.jsonl --min-accuracy 1",
        "audit rows.jsonl",
        "compare rows.jsonl --against config.yaml",
    ):
        done = branchwise(*command.split(), "--config", "config.yaml", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    routed = [*map(json.loads, (tmp_path / "routed.jsonl").read_text().splitlines())]
    assert [row["label"] for row in routed] == ["late", "refund"]
    assert routed[0]["plan"] == RECORD["plan"]


def test_the_drop_in_routes_a_conversation(serve):
    service = serve(classifier=READ | {"drop_in": True})
    criteria = dict.fromkeys(leaf for leaves in TREE.values() for leaf in leaves)
    questions = {"topic": {"type": "choice", "instructions": "Which?", "criteria": criteria}}
    for state, label in [(CONVERSATION, "refund"), (RECORD, "late")]:
        body = {"model": "m", "state": state, "questions": questions}
        reply = service.http.post("/v1/systemone", json=body).json()
        assert reply["answers"]["topic"]["choice"] == label


def test_the_schema_describes_a_conversation(serve):
    body = serve().get("/schema/openapi.json")["paths"]["/classify"]["post"]["requestBody"]
    *_, turns = body["content"]["application/json"]["schema"]["properties"]["input"]["anyOf"]
    assert (turns["type"], [*turns["items"]["properties"]]) == ("array", ["role", "content"])


def test_a_model_trains_once_on_each_text_that_it_reads(start, tmp_path):
    path = test_learning.write_config(tmp_path, "auto")
    config = json.loads(path.read_text())
    config["classifiers"]["c"] |= READ
    service, keys = start("--config", write_json(path, config), "--jobs"), set()
    for text in tickets.tickets(90):
        label = [*test_learning.TOPICS][[*tickets.TOPICS].index(tickets.label_of(text))]
        keys.add(text_key(text))
        for plan in ("free", "paid"):
            body = chat("My card was declined", "Try now.", f"That worked. {text}")
            record = {"plan": plan, "body": body}
            service.label(service.classify(record)["id"], label)
    eventually(lambda: test_learning.has_learned(service))
    with closing(sqlite3.connect(tmp_path / ".branchwise/branchwise.db")) as db:
        query = "SELECT value FROM documents WHERE collection = 'training-rows/c'"
        trained = [key for _, key, *_ in json.loads(db.execute(query).fetchone()[0])["rows"]]
    assert len(trained) == len(keys.intersection(trained)) > 0


def test_a_student_learns_from_what_its_teacher_read(serve, upstream):
    upstream.respond = tickets.teacher(
        lambda state: tickets.label_of(
            state["body"]["latest_messages"][0]["user"].removeprefix("I'm in. ")
        )
    )
    classifier = READ | {"student": test_student.STUDENT}
    service = serve("--jobs", tree=tickets.TREE, classifier=classifier, policy={"rule": "flat"})

    def send(count):
        records = [
            {
                "note": "I want a refund",
                "body": chat("I cannot log in", "Fixed.", f"I'm in. {text}"),
            }
            for text in tickets.tickets(count)
        ]
        return service.classify_all([{"input": record} for record in records])

    send(300)
    eventually(lambda: test_student.settled(service)["certificate"] or not send(20))
    replies = test_student.local(send(27))
    assert {reply["label"] for reply in replies} == set(tickets.TOPICS)
