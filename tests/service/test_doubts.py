"""What the embedded model does not accept, and what it reads of a message."""

import json

import pytest

from policies.negation import refusals
from service.backends.local.emails import newest_message
from tests.rig.engine import deciding
from tests.rig.files import ROOT, shared, write_config, write_json

THREAD = "We have cancelled your subscription and closed your account.\n" * 3
NEWEST = "The app crashes whenever I open it."


@pytest.fixture
async def decide():
    async with deciding(None) as decide:
        yield decide


async def test_the_shared_messages(decide):
    for case in map(json.loads, shared("cases/messages.jsonl").read_text().splitlines()):
        reply = await decide(case["input"])
        if case["must_accept"] or reply.action == "accept":
            assert (reply.action, reply.label) == ("accept", case["label"]), case


@pytest.mark.parametrize(
    "text", ["My account should not be deleted", "I won't be needing a refund"]
)
async def test_a_refusal_in_the_passive_or_the_future_is_doubted(decide, text):
    assert (await decide(text)).reason == "negation"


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
    classifier = {
        "taxonomy": str(ROOT / "service/example/support.yaml"),
        "policy": {"out_of_scope": setting},
    }
    config = {"backends": {"b": {"kind": "local"}}, "classifiers": {"c": classifier}}
    async with deciding(write_json(tmp_path / "c.yaml", config)) as decide:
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
    "markup",
    [
        f"<p>{NEWEST}</p><blockquote>{THREAD}<blockquote>a</blockquote>{THREAD}</blockquote>",
        f"<BLOCKQUOTE type=cite><p>{THREAD}</p></BLOCKQUOTE>{NEWEST}",
        f'<div dir="ltr">{NEWEST.replace(" app ", "&nbsp;<b>app</b> ")}</div><br><div>On Tue, '
        "3 Mar 2026, Help &lt;help@example.com&gt; wrote:<br></div>"
        f"<blockquote>{THREAD}</blockquote>",
        f"<!DOCTYPE html><html><style>p {{margin: 0}}</style><body><p>{NEWEST}</p><hr><div>"
        f"<b>From:</b> Help<br><b>Sent:</b> Tuesday<br><b>Subject:</b> Closed</div><p>{THREAD}</p>",
    ],
    ids=["nested quotes", "a reply below", "an attribution", "headers"],
)
def test_only_the_newest_message_of_html_is_read(markup):
    assert newest_message(markup) == NEWEST


def test_what_follows_a_mere_greeting_is_no_signature():
    for text in ("Hello team,\n--\nI lost my card.", "Hi,\n\nThanks,\nbut I lost my card."):
        assert "I lost my card." in newest_message(text)


@pytest.mark.parametrize(
    "rest",
    [
        "On Tue, 3 Mar 2026, Help <help@example.com> wrote:\n> " + THREAD.replace("\n", "\n> "),
        f"-----Original Message-----\nFrom: Help\nSent: Tuesday\nSubject: Closed\n\n{THREAD}",
        f"From: Help\r\nSent: Tuesday\r\nSubject: Closed\r\n\r\n{THREAD}",
        "Best regards,\nThe billing team\nInvoices and refunds",
        "Sent from my iPhone",
        "This email is confidential. If you got it in error, delete it and close your account.",
    ],
)
def test_only_the_newest_message_is_read(rest):
    assert newest_message(f"{NEWEST}\n\n{rest}") == NEWEST


@pytest.mark.parametrize(
    "text",
    [
        "Hello\nThanks for the reply, but my parcel is still missing",
        "Two things:\n- a refund\n- an invoice",
        "> only a quote\n> and no more",
        "The page shows <div> and </div> as text",
        "\n".join(f"Line {number} of a long letter" for number in range(4000)),
    ],
    ids=["thanks", "a list", "a quote", "tags", "long"],
)
def test_other_text_is_read_whole(text):
    assert newest_message(text) == text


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
    assert sum(one["type"] != "choice" for one in upstream.questions()) == 2 * bool(setting)
