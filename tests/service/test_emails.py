"""What the embedded model reads of an e-mail."""

import time

import pytest

from service.config.backends import BackendConfig
from service.embedded.emails import PresentMessage, present_message
from service.embedded.encoder import Encoder
from service.embedded.inputs import readable_text
from service.embedded.message import Message

THREAD = "We have cancelled your subscription and closed your account.\n" * 3
NEWEST = "The app crashes whenever I open it."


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
    assert readable_text(markup) == NEWEST


@pytest.mark.parametrize(
    ("layout", "answer"),
    [
        ("> Do you want to delete your account?\n\n{}", "No thanks."),
        ("> Would you like a refund?\n{}", "No"),
        ("{}\n> Shall we close your account?", "No, please don't."),
        ("{}\n\n> We've changed the address to 4 Mill Lane.", "When will it come?\n\nRosa"),
        ("{}\nThanks,\nYuki\n> Your invoice is attached.", "Please cancel."),
        ("{}\n> I've closed your account.", "Why?"),
    ],
)
def test_an_agent_s_words_are_skipped_even_with_no_attribution(layout, answer):
    assert readable_text(layout.format(answer)) == answer


@pytest.mark.parametrize(
    ("lead_in", "pasted"),
    [
        ("It keeps showing this:", "Do you want to sign out?"),
        ("I tried to pay and got this", "We have declined your card."),
        ("Order 18 came.\nThanks,\nAnn\nPS the app then told me", "The card was declined."),
    ],
    ids=["a question", "worded as an agent's", "in a P.S."],
)
def test_what_a_screen_shows_is_read(lead_in, pasted):
    assert pasted in readable_text(f"{lead_in}\n> {pasted}")


def test_what_follows_a_mere_greeting_is_no_signature():
    for text in ("Hello team,\n--\nI lost my card.", "Hi,\n\nThanks,\nbut I lost my card."):
        assert "I lost my card." in readable_text(text)


@pytest.mark.parametrize(
    "rest",
    [
        "On Tue, 3 Mar 2026, Help <help@example.com> wrote:\n> " + THREAD.replace("\n", "\n> "),
        f"-----Original Message-----\nFrom: Help\nSent: Tuesday\nSubject: Closed\n\n{THREAD}",
        f"From: Help\r\nSent: Tuesday\r\nSubject: Closed\r\n\r\n{THREAD}",
        "Best regards,\nThe billing team\nInvoices and refunds",
        "Sent from my iPhone",
        "This message is confidential and may be\nprivileged.\nPlease delete it at once and\n"
        "notify the sender.\n\nExample Ltd accepts no liability for any damage.",
        "On Tue, 3 Mar 2026 at 10:02, Help <\nhelp@example.com> wrote:\n\n> Your plan is changed.",
        f"On 3 March, Help wrote:\n{THREAD}",
        "Am 03.03.2026 um 10:02 schrieb Hilfe <hilfe@example.com>:\n> Ihr Konto ist geschlossen.",
        "Le 3 mars 2026, Aide a écrit :\n> Votre compte est fermé.",
        f"From: Help <help@example.com>\nDate: 3 March\nTo: Ann\nSubject: Closed\n\n{THREAD}",
        f"________________\nVon: Hilfe\nGesendet: Dienstag\nBetreff: Konto\n\n{THREAD}",
        "> We have cancelled your subscription.",
        "-- \nAnn Lee\nHead of Billing, Example Ltd\n+44 20 7946 0000\nwww.example.com",
        "This email is confidential. If you got it in error, delete it and close your account.",
    ],
)
def test_only_the_newest_message_is_read(rest):
    assert readable_text(f"{NEWEST}\n\n{rest}") == NEWEST


@pytest.mark.parametrize(
    "text",
    [
        "Hello Sam\nThanks for the reply, but my parcel is still missing",
        "Two things:\n- a refund\n- an invoice",
        "> only a quote\n> and no more",
        "The page shows <div> and </div> as text",
        "\n".join(f"Line {number} of a long letter" for number in range(4000)),
    ],
    ids=["thanks", "a list", "a quote", "tags", "long"],
)
def test_other_text_is_read_whole(text):
    assert readable_text(text) == text


@pytest.mark.parametrize(
    "layout",
    [
        "Order 18\n--\n{}",
        "Nice work.\n\nBest wishes,\nAnn Lee\n\nPS {}",
        "Nice work.\n\nThanks\n{}",
        "See my answer.\n\nOn 3 May, Help wrote:\n> Anything else?\n\n{}",
        "On 3 May, Help wrote:\n> Which error?\n\nThis one:\n> {}",
        "Website enquiry\n\nFrom: Ann\nDate: 3 May\nSubject: Help\n\n{}",
        "You have a new message.\nFrom: ann@example.com\nSent: 3 May\n\n{}",
        "From: Ann\nSent: 3 May\nSubject: {}",
        "Can you take this?\n\nBegin forwarded message:\n\nFrom: Ann\nSubject: Help\n\n{}",
        "I booked a trip.\nFrom: Leeds\nTo: York\nDate: 3 May\n{}",
        "The screen says\n\n> {}",
        "My bank wrote:\n> {}",
        "> {}\n\nWhat does this mean for my order?",
        "<p>I keep seeing this</p><blockquote>{}</blockquote>",
        "Somebody wrote in about order 18.\n\nFrom: ann@example.com\nSubject: Help\n\n{}",
        "We tried twice today.\n\n> {}\n\nAny ideas are welcome.",
        "Order 18 came.\nThis email is confidential and only for its addressee.\n{}",
        "Good morning all,\nOne question.\nThis email is confidential, so don't share it.\n{}",
    ],
)
@pytest.mark.parametrize("request_text", ["The card was declined.", "Cannot log in"])
def test_what_may_be_the_present_message_is_read(layout, request_text):
    assert request_text in readable_text(layout.format(request_text))


@pytest.mark.parametrize("rule", ["", "-----Original Message-----\n"])
@pytest.mark.parametrize(
    ("note", "subject", "asides"),
    [
        ("Please open a ticket for this.", "Crash", [NEWEST]),
        ("Enterprise customer, priority please.", "FW: Crash", [NEWEST]),
        ("Can you take this one?", "RE: Crash", [NEWEST]),
        ("I want a refund for this.", "RE: Crash", []),
        ("Please send my invoice for May.", "Crash", []),
    ],
    ids=["handed on", "impersonal", "from a thread", "a reply", "another matter"],
)
def test_a_message_that_may_be_an_unmarked_forward_can_raise_a_doubt(rule, note, subject, asides):
    text = f"{note}\n\n{rule}From: Ann\nSent: Monday\nSubject: {subject}\n\nHello,\n{NEWEST}\nAnn"
    assert present_message(text) == PresentMessage(note, asides)


def test_neither_an_agent_s_answer_nor_the_messages_before_it_raise_a_doubt():
    headers = "From: {}\nSent: Monday\nSubject: RE: Crash\n\n"
    thread = f"{headers.format('Help')}I have reset your app.\n\n{headers.format('Ann')}{NEWEST}"
    assert present_message(f"Please refund it.\n\n{thread}").asides == []


@pytest.mark.parametrize(
    ("quote", "asides"),
    [
        ('On 3 May, Bob wrote:\n"Try again."\n', [NEWEST]),
        ("On 3 May, Bob wrote:\nTry again.\n\n", [NEWEST]),
        ("On 3 May, Bob wrote:\nDear Ann,\n\n", []),
        ("On 3 May at 9:12, Bob <bob@example.com> wrote:\nTry again.\n\n", []),
    ],
    ids=["in quotation marks", "one paragraph", "a letter", "by a mail program"],
)
def test_what_follows_a_quote_that_was_typed_by_hand_can_raise_a_doubt(quote, asides):
    note = "I got the invoice."
    assert present_message(f"{note}\n\n{quote}{NEWEST}") == PresentMessage(note, asides)


@pytest.mark.parametrize(
    "note", ["I answered your other question below.", "My replies are in red.", "Comments inline."]
)
def test_an_earlier_message_is_read_if_the_sender_has_written_inside_it(note):
    text = f"{note}\n\nFrom: Help\nSent: Monday\nSubject: RE: Order\n\nAnything else?\n{NEWEST}"
    assert readable_text(text).endswith(NEWEST)


@pytest.mark.parametrize("mark", ["", "> "])
def test_a_forward_that_is_written_as_a_quote_is_read(mark):
    forward = f"> From: Jo <jo@example.com>\n> Subject: Help\n> Date: 3 May\n>\n> {NEWEST}"
    text = f"Please check this order.\n\n{mark}Begin forwarded message:\n\n{forward}"
    assert readable_text(text).split() == f"Please check this order. Help {NEWEST}".split()


@pytest.mark.parametrize(
    ("note", "asides"),
    [
        ("Still not working.", [NEWEST]),
        ("Still not working.\n\nJo", [NEWEST]),
        ("Hi Maya,\n\nIt still doesn't work. Please help!\n\nJo Park", [NEWEST]),
        ("See below about order 5521", [NEWEST]),
        ("Still nothing. Refund me.", []),
        ("Still nothing. Refund me.\n\nJo", []),
    ],
)
def test_a_follow_up_can_be_doubted_by_the_sender_s_earlier_request(note, asides):
    text = f"{note}\n\nOn 3 May, Help wrote:\n> I have reset your app.\n> > {NEWEST}"
    assert present_message(text) == PresentMessage(note, asides)


def test_a_greeting_is_skipped_unless_it_may_say_more():
    assert readable_text(f"Hello team,\n\n{NEWEST}") == NEWEST
    assert readable_text("Hi refund please\nOrder 12") == "Hi refund please\nOrder 12"


def test_a_line_in_title_case_can_raise_a_doubt_unless_it_is_a_job_or_an_address():
    signature = "Tom Hardy\nBilling Manager\n12 High Street\nRefund Required"
    asides = present_message(f"{NEWEST}\n\nThanks,\n{signature}").asides
    assert asides == ["Tom Hardy", "Refund Required"]


def test_with_quotes_kept_nothing_is_dropped():
    text = f"{NEWEST}\n\nRegards,\nAnn\n\nOn 3 May, Help wrote:\n> {THREAD}"
    assert readable_text(text, "keep") == text


@pytest.mark.parametrize(
    "piece",
    ["on ", "-", "a", " ", "<p", "> a\nb\n", "From: a\n", "On 1 May, A wrote:\n", "Thanks\n", "i "],
)
def test_the_time_to_read_is_linear(piece):
    def seconds(repeats):
        text, started = f"<p>Fwd\n{piece * repeats}\n> a", time.process_time()
        readable_text(text), readable_text(text[3:])
        return time.process_time() - started

    assert seconds(40_000) < 30 * seconds(4000) + 0.05


def test_every_sentence_of_a_long_text_is_read_alone():
    encoder = Encoder(BackendConfig(kind="local"))
    sentences = [f"This is sentence {number}." for number in range(1000)]
    parts = Message.of(" ".join(sentences), encoder).parts
    assert parts == [encoder.tokens(text) for text in sentences]
