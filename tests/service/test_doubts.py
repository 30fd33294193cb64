"""What the embedded model does not accept."""

import json
from dataclasses import replace

import msgspec
import pytest

from policies.inputs import text_key
from policies.negation import refusals
from service.backends.base import TrainingSet
from service.backends.context import CallContext
from service.config.loading import load_config
from service.deployment.files import Deployment
from service.domain.decisions import Decision
from service.embedded.model import Model
from service.embedded.request_examples import NO_REQUESTS, REQUESTS
from service.engine.messages import ClassifyRequest
from service.engine.results import build_decision, build_response
from service.engine.snapshot import load_snapshot
from service.errors import SetupError
from tests.rig.engine import deciding
from tests.rig.files import ROOT, shared, write_config, write_json
from tests.rig.processes import branchwise
from tests.service.test_latest_request import WITHDRAWALS, chat

TWO_REQUESTS = "Please send me the receipt for June. The app crashes when I open it."


@pytest.fixture
async def decide():
    async with deciding(None) as decide:
        yield decide


def cases(name):
    return [json.loads(line) for line in shared(f"cases/{name}.jsonl").read_text().splitlines()]


def example_config(folder, **settings):
    classifier = {"taxonomy": str(ROOT / "service/example/support.yaml"), **settings}
    config = {"backends": {"b": {"kind": "local"}}, "classifiers": {"c": classifier}}
    return write_json(folder / "c.yaml", config)


@pytest.mark.parametrize("name", ["messages", "mixed-messages"])
async def test_the_shared_messages(decide, name):
    for case in cases(name):
        reply = await decide(case["input"])
        if case["must_accept"] or reply.action == "accept":
            assert (reply.action, reply.label) == ("accept", case["label"]), case


@pytest.mark.parametrize(
    "text", ["My account should not be deleted", "I won't be needing a refund"]
)
async def test_a_refusal_in_the_passive_or_the_future_is_doubted(decide, text):
    assert (await decide(text)).reason == "negation"


async def test_a_change_of_mind_is_doubted_unless_it_is_the_reason_for_a_request(decide):
    withdrawals = [
        "I asked you to cancel our subscription but we've talked it over and decided to stay.",
        "I asked to delete my account yesterday. I've changed my mind.",
        "I asked to delete my account yesterday, but never mind.",
        "I requested a refund earlier but I have decided to keep the item.",
        "I'd like to withdraw my refund request.",
        "Please cancel my account deletion request",
        "Can you undo that? I want to keep my account",
        "Keep my account open",
    ]
    expected = dict.fromkeys(withdrawals, "negation")
    expected["I have changed my mind, so please refund my order"] = "refund"
    assert await outcomes(decide, expected) == expected


async def test_each_doubt_is_named(decide):
    reasons = {
        "Who painted the Mona Lisa?": "out_of_scope",
        "🙂🙂": "unreadable",
        "Я хочу вернуть деньги": "unreadable",
        "Quiero que me devuelvan el dinero": "unreadable",
        "He perdido mi tarjeta": "unreadable",
        "Do not, whatever happens, delete my account": "negation",
        "I'd rather you didn't change my plan": "negation",
        "Kindly don't delete my account": "negation",
        "I no longer need a refund": "negation",
        "I cannot log in": None,
        "I don't want a voucher, refund my payment": None,
    }
    assert {text: (await decide(text)).reason for text in reasons} == reasons


@pytest.mark.parametrize(("setting", "action"), [("reject", "reject"), ("off", "accept")])
async def test_the_policy_says_what_becomes_of_off_topic_text(tmp_path, setting, action):
    async with deciding(example_config(tmp_path, policy={"out_of_scope": setting})) as decide:
        assert (await decide("Who painted the Mona Lisa?")).action == action
        assert (await decide("I cannot log in")).action == "accept"


async def test_a_gate_does_not_pass_on_a_doubted_input(tmp_path):
    gate = {"name": "g", "classifier": "c", "label": "delete_account", "above": 0.5}
    config = {
        "backends": {"b": {"kind": "local"}},
        "classifiers": {"c": {"taxonomy": str(ROOT / "service/example/support.yaml")}},
        "pipelines": {"p": {"all": [gate]}},
        "default_classifier": "p",
    }
    async with deciding(write_json(tmp_path / "c.yaml", config)) as decide:
        assert (await decide("Please close my account")).label == "pass"
        assert (await decide("Please do not close my account")).label == "fail"


@pytest.mark.parametrize(
    "text", ["I don't know my password", "It does not load", "Don't see my order", "No reply yet"]
)
def test_a_complaint_refuses_nothing(text):
    assert refusals(text) == ""


@pytest.mark.parametrize(("setting", "reason"), [(None, None), ("review", "out_of_scope")])
async def test_a_remote_backend_is_asked_about_scope_only_on_request(
    upstream, tmp_path, setting, reason
):
    policy = {"out_of_scope": setting} if setting else {}
    async with deciding(write_config(tmp_path, upstream.url, policy=policy)) as decide:
        # The stand-in says yes where the input has the question's id as a word.
        assert (await decide("refund scope")).reason is None
        assert (await decide("refund")).reason == reason
    assert sum(question["type"] != "choice" for question in upstream.questions()) == 2 * bool(
        setting
    )


async def outcomes(decide, texts):
    """Return the reason for each text, or its label where it is accepted."""
    replies = {text: await decide(text) for text in texts}
    return {text: reply.reason or reply.label for text, reply in replies.items()}


async def test_a_text_with_two_matters_is_ambiguous_and_both_are_named(decide):
    matters = {
        TWO_REQUESTS: {"invoice", "crash"},
        "I forgot my password and my card was declined": {"login", "payment_failed"},
        "I need a refund, the app crashes too": {"refund", "crash"},
        "My card was declined, please delete my account": {"payment_failed", "delete_account"},
        "Please refund order 12 & close my account": {"refund", "delete_account"},
        "Two things: 1) app crashes on launch 2) I need a VAT invoice": {"crash", "invoice"},
        "Refund my last payment and delete my account.": {"refund", "delete_account"},
        "please cancel my subscription and refund this month's charge": {"change_plan", "refund"},
        "app crashes / need refund": {"crash", "refund"},
        "I need a refund and a new password": {"refund", "login"},
        "Re: Invoice 2231\n\nI am still waiting for my package.": {"invoice", "tracking"},
        "Our webhook broke in May.\n\nToday I want my account erased.": {
            "integration",
            "delete_account",
        },
    }
    for text, labels in matters.items():
        reply = await decide(text)
        named = {reply.label, *(other.label for other in reply.alternatives)}
        assert (reply.action, reply.reason, named) == ("review", "ambiguous", labels), text


async def test_the_details_of_one_request_are_no_second_matter(decide):
    expected = {
        "I forgot my password, and the reset link never comes": "login",
        "My card was declined, but there is money on it": "payment_failed",
        "After the update, pages take ages to load": "slow",
        "Reset my password and send me the link": "login",
        "Close my account and remove all my data": "delete_account",
    }
    assert await outcomes(decide, expected) == expected


@pytest.mark.parametrize(
    "layout", ["\nThanks!\n{}", "\n\nRegards,\nAnn\n\n{}", "\n--\nAnn Lee\n{}"]
)
@pytest.mark.parametrize(
    "phrase", ["Full refund required", "refund asap", "REFUND NOW", "Refund Required"]
)
async def test_a_terse_request_under_a_sign_off_reaches_a_person(decide, layout, phrase):
    reply = await decide("Where is order 18?" + layout.format(phrase))
    named = {reply.label, *(other.label for other in reply.alternatives)}
    assert (reply.reason, named) == ("ambiguous", {"tracking", "refund"})


async def test_a_signature_raises_no_doubt(decide):
    signatures = [
        "Ann van Lee\nHead of Billing and Invoices\nwww.example.com",
        "ann lee\nSenior engineer\nEXAMPLE LTD\nSent from my iPhone",
    ]
    expected = {f"Where is my parcel?\n\nRegards,\n{lines}": "tracking" for lines in signatures}
    assert await outcomes(decide, expected) == expected


async def test_a_firm_s_name_does_not_tip_a_short_request(decide):
    assert (await decide("I can't log in\n\nThanks,\nJo Park\nFast Delivery Co")).action == "accept"


async def test_an_answer_under_a_typed_quote_is_doubted_even_if_it_is_unclear_alone(tmp_path):
    tickets = ROOT / "service/example/tickets.csv"
    branchwise("init", str(tickets), "--label", "team", "--label", "topic", cwd=tmp_path)
    thread = "On 3 May, Ann wrote:\nIt is on its way.\n\nIt arrived smashed, I want my money back."
    notes = ["About my parcel.", "About my order.", "Regarding my account."]
    expected = {f"{note}\n\n{thread}": "ambiguous" for note in notes}
    async with deciding(tmp_path / "branchwise.yaml") as decide:
        assert await outcomes(decide, expected) == expected


async def test_the_matters_reach_the_reviewer_and_a_replay_whatever_top_k_is(decide):
    runtime = decide.runtime
    prediction = await runtime.predict(ClassifyRequest(TWO_REQUESTS), CallContext.within(10))
    candidates = prediction.predictor.candidates(prediction, 2)
    assert {leaf.name for leaf in candidates} == {"invoice", "crash"}
    encoded = msgspec.json.encode(build_decision("id", prediction, None, with_input=True))
    decision = msgspec.json.decode(encoded, type=Decision)
    context = runtime.context(TWO_REQUESTS, {}, CallContext.within(10), known=decision.raw_answers)
    replayed = build_response("id", await prediction.predictor.predict(context), top_k=1)
    assert (decision.reason, replayed.reason, replayed.usage.calls) == ("ambiguous", "ambiguous", 0)
    assert [other.label for other in replayed.alternatives] == [candidates[1].name]


async def test_one_matter_in_several_sentences_is_accepted(decide):
    expected = {
        "I was charged twice. Please refund me.": "refund",
        "My order hasn't arrived. The tracking page shows nothing. Can you check?": "tracking",
        "I no longer use the service. Please delete my account.": "delete_account",
        "Could you email me the receipt? Thank you very much!": "invoice",
        "Thanks, but my parcel still isn't here": "tracking",
    }
    assert await outcomes(decide, expected) == expected


async def test_a_gate_below_a_label_fails_where_one_part_is_about_that_label(tmp_path):
    def gates(label):
        return {"all": [{"name": "g", "classifier": "c", "label": label, "below": 0.9999}]}

    config = json.loads(example_config(tmp_path).read_text())
    config["pipelines"] = {label: gates(label) for label in ("invoice", "crash", "login")}
    async with deciding(write_json(tmp_path / "c.yaml", config)) as decide:
        verdicts = {}
        for name in config["pipelines"]:
            request = ClassifyRequest(TWO_REQUESTS, classifier=name)
            verdicts[name] = (
                await decide.runtime.predict(request, CallContext.within(10))
            ).leaf.name
    assert verdicts == {"invoice": "fail", "crash": "fail", "login": "pass"}


async def test_most_shared_texts_that_ask_for_nothing_are_not_accepted(decide):
    texts = [case["input"] for case in cases("no-request")]
    assert set(map(text_key, texts)).isdisjoint(map(text_key, [*NO_REQUESTS, *REQUESTS]))
    assert sum([(await decide(text)).action != "accept" for text in texts]) >= 7


async def test_a_text_that_asks_for_nothing_is_told_from_a_request_on_its_subject(decide):
    expected = {
        "Invoice came through, cheers": "out_of_scope",
        "The invoice never came through": "invoice",
        "The package was delivered this morning, all good": "out_of_scope",
        "My order has not arrived yet": "tracking",
        "Undelivered Mail Returned to Sender": "out_of_scope",
        "The pages are no longer slow": "negation",
        "The Slack sync no longer runs": "integration",
        "I love the new design": "feedback",
    }
    assert await outcomes(decide, expected) == expected


async def test_a_reply_is_judged_by_more_than_its_subject_line(decide):
    expected = {
        "Re: Where is my order?\n\nIt arrived, thank you!": "out_of_scope",
        "Subject: RE: Refund request\nReceived, thanks": "out_of_scope",
        "Re: Cannot log in\n\nThanks!\nAnn\n\nOn 3 May, Sam wrote:\n> Try now.": "out_of_scope",
        "[Ticket #4411] Where is my order?\n\nIt arrived, thank you!": "out_of_scope",
        "Automatic reply: Refund request\n\nI am away until Monday.": "out_of_scope",
        "Re: Delete my account\n\nPlease ignore this, I'll stay": "negation",
        "Re: Where is my order?\n\nThanks, but it still isn't here": "tracking",
        "Re: Refund request\n\nAny update on this?": "refund",
        "Re: the invoice for June, please send it": "invoice",
    }
    assert await outcomes(decide, expected) == expected
    record = {"body": "That worked, thanks", "subject": "Re: Cannot log in"}
    assert (await decide(record)).reason == "out_of_scope"


async def test_the_built_in_examples_yield_to_a_label_for_such_texts(tmp_path):
    tree = write_json(tmp_path / "tree.json", ["auto reply", "thank you", "refund", "delivery"])
    expected = {
        "Automatic reply: I am away this week": "auto reply",
        "Thank you so much for everything": "thank you",
        "The delivery is here now, all good": "out_of_scope",
    }
    async with deciding(example_config(tmp_path, taxonomy=str(tree))) as decide:
        assert await outcomes(decide, expected) == expected


def write_examples(folder, *texts):
    rows = ["text,label", "Give me my money,refund", *(f"{text},Other" for text in texts)]
    (folder / "examples.csv").write_text("\n".join(rows))
    return {"examples": "examples.csv", "none": "other"}


async def test_examples_that_fit_no_label_teach_what_is_out_of_scope(decide, tmp_path):
    pitches = ["We sell software that automates your invoices", "Try our invoicing tool for free"]
    text = "Want software for your invoices? Try our invoicing tool"
    assert (await decide(text)).action == "accept"
    async with deciding(example_config(tmp_path, **write_examples(tmp_path, *pitches))) as taught:
        expected = {text: "out_of_scope", "Please send me the invoice for June": "invoice"}
        assert await outcomes(taught, expected) == expected
        assert text_key(pitches[0]) in taught.runtime.snapshot.predictor("c").example_keys


def test_a_reload_notices_new_examples_that_fit_no_label(tmp_path):
    before = Deployment.read(example_config(tmp_path, **write_examples(tmp_path, "Buy now")))
    write_examples(tmp_path, "Win a prize")
    assert before.fingerprint != before.read_again().fingerprint


def test_the_word_for_no_label_may_not_be_a_label(tmp_path):
    with pytest.raises(SetupError, match='"Refund" is one of the labels'):
        Deployment.read(example_config(tmp_path, none="Refund"))


@pytest.mark.parametrize(("kind", "variants"), [("local", 3), ("systemone", 1)])
def test_quotes_and_examples_of_no_label_change_only_an_embedded_variant(tmp_path, kind, variants):
    backend = {"kind": kind} | ({} if kind == "local" else {"url": "http://127.0.0.1:1"})
    versions = set()
    for quotes, texts in [("drop", []), ("keep", []), ("drop", ["Buy now"])]:
        path = example_config(tmp_path, quotes=quotes, **write_examples(tmp_path, *texts))
        write_json(path, json.loads(path.read_text()) | {"backends": {"b": backend}})
        versions.add(load_snapshot(load_config(path)).predictor("c").versions)
    assert (len({version.taxonomy for version in versions}), len(versions)) == (1, variants)


@pytest.mark.parametrize(("quotes", "is_read"), [("drop", False), ("keep", True)])
async def test_a_quoted_thread_is_read_only_where_quotes_are_kept(tmp_path, quotes, is_read):
    text = "Any news?\n\nOn 3 May, Ann wrote:\n> I forgot my password and cannot sign in."
    async with deciding(example_config(tmp_path, quotes=quotes)) as decide:
        assert ((await decide(text)).label == "login") == is_read


async def test_english_with_typos_is_read(decide):
    expected = {
        "I frogot my pasword and canot sign in": "login",
        "Plese send the invioce for Septmber": "invoice",
        "Wehre is my pacakge?": "tracking",
        "Who paitned the Mnoa Lsia?": "out_of_scope",
        "Vorrei annullare il mio ordine": "unreadable",
    }
    assert await outcomes(decide, expected) == expected


async def test_weights_without_a_detector_still_answer(decide):
    questionnaire = decide.runtime.snapshot.classifiers["support"].questionnaire
    learner = decide.runtime.gateways["embedded"].backend.learner
    model = Model.from_bytes(await learner.train(questionnaire, TrainingSet()))
    assert await learner.load(questionnaire, replace(model, detector=None).to_bytes())
    expected = {"My order has not arrived": "tracking", TWO_REQUESTS: "ambiguous"}
    assert await outcomes(decide, expected) == expected


@pytest.mark.parametrize("withdrawal", [*WITHDRAWALS, "No, stop", "No, I changed my mind"])
async def test_a_request_that_is_taken_back_reaches_a_person(decide, withdrawal):
    reply = await decide(chat("Delete my account", "Are you sure?", withdrawal))
    assert (reply.action, reply.reason) == ("review", "negation")


@pytest.mark.parametrize(
    "text",
    ["I want a refund. I changed my mind.", "Paid? No. Refund me.", "Refund me.\nUrgent? No"],
)
def test_a_reason_or_a_rhetorical_no_takes_nothing_back(text):
    assert refusals(text) == ""
