"""Which words of a conversation decide. The conversations are model-written."""

import time
from itertools import chain, cycle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from service.domain.inputs import doubt_about, part_read, text_of

PARCEL, LOGIN = "Where is my package?", "I forgot my password"


def chat(*texts):
    """Return a conversation in which the user speaks first. None skips a turn."""
    turns = zip(cycle(["user", "assistant"]), texts)
    return [{"role": role, "content": text} for role, text in turns if text is not None]


@pytest.mark.parametrize(
    "closing",
    [
        "thanks",
        "yes please",
        "Yes, go ahead.",
        "48213",
        "It's order #A-48213",
        "My order number is 48213.",
        "Sure, my email is ann@example.com",
        "my name is Ann Lee",
        "Great, thanks for looking into it! Have a lovely weekend.",
        "No, that\u2019s all. Bye",
        "Thank you Sam, you've been a lifesaver",
        "That worked, cheers",
        "Thanks, the parcel has arrived. You can close this ticket.",
        "yes please, as soon as possible",
        "👍",
        "Not at the moment",
        "Vielen Dank!",
    ],
)
@pytest.mark.parametrize("reply", ["What is the order number?", "It is on its way. Anything else?"])
def test_a_turn_that_names_no_matter_keeps_the_request_before_it(reply, closing):
    conversation = chat(LOGIN, "I have sent a reset link.", PARCEL, reply, closing)
    assert text_of(conversation) == PARCEL


@pytest.mark.parametrize(
    "unclear",
    [
        "You made my day",
        "Smashing stuff",
        "Nah you're golden",
        "I can't thank you enough",
        "I really appreciate you sorting my order out so quickly",
        "That's a weight off my mind",
        "I need to go",
        "Vielen Dank für Ihre schnelle Hilfe",
        "This is ridiculous",
        "I want to speak to a manager",
        "Can I talk to a real person?",
        "How long will that take?",
        "how do i get a w2",
        "Warranty",
        "Merry Christmas to you and the team",
        "Hasta luego",
        "Ich möchte mein Geld zurück",
        "you can disconnect from my phone now",
        "My card ends in 4421",
        "Can I download my photos first?",
        "Can I talk to a real person please",
        "Will I lose my data?",
        "What happens to my invoices?",
        "Which card will the payment go to?",
        "Do I need to sign in again?",
        "Worst app I have ever used",
        "Fix it or I will cancel my subscription",
        "Transfer me to technical support",
    ],
)
@pytest.mark.parametrize("reply", ["It arrives today.", "It is on its way. Anything else?"])
def test_a_turn_that_may_be_a_closing_or_a_request_is_read_with_the_one_before(reply, unclear):
    conversation = chat(LOGIN, "I have sent a reset link.", PARCEL, reply, unclear)
    assert text_of(conversation) == f"{PARCEL}\n{unclear}"


@pytest.mark.parametrize(
    ("reply", "preamble", "request_text"),
    [
        ("I have sent a reset link.", "", "My card was declined"),
        ("Done. Is there anything else?", "", "It says that my card was declined"),
        ("Did that work?", "Yes, thanks. ", "The screen was cracked on delivery"),
        ("Can you check your inbox?", "Got it, I can sign in now. ", "The app keeps crashing"),
        ("Which address do you use?", "Actually, ", "my card was declined"),
        ("Try this link.", "", "thanks for that my card was declined"),
        ("Try this link.", "", "that worked now the app crashes"),
        ("Try this link.", "", "Have a billing problem"),
        ("Try this link.", "Thanks, the password reset worked. ", "Now I need the invoice for May"),
        ("Try this link.", "Thanks for the new password ", "but the app keeps crashing"),
        ("Try this link.", "", "Wo ist mein Paket?"),
        (
            "Try this link.",
            "",
            "In May a firm that I had never heard of wrote to me. " * 3 + "Odd.",
        ),
        (None, "Never mind, found it. ", "My card was declined"),
        ("Try this link.", "That worked. ", "Mattress cost"),
        ("Done. Anything else?", "Yes, ", "the mug is chipped"),
        ("Done. Anything else?", "", "yeah the mug is chipped"),
        ("Try this link.", "", "Refund"),
        ("Try this link.", "", "when was my car last worked on"),
        ("Try this link.", "", "I want to speak to a manager about my refund"),
    ],
)
def test_a_new_request_leaves_the_settled_one_out(reply, preamble, request_text):
    assert text_of(chat(LOGIN, reply, preamble + request_text)) == request_text


@pytest.mark.parametrize(
    ("reply", "detail"),
    [
        ("Which device are you on?", "An old Android tablet"),
        ("Please describe what you see.", "A blank page with a spinner"),
        ("Try this link.", "That link has expired"),
        ("Let me check.", "The last error was on Monday"),
        ("I'm looking into it.", "I have changed my address already"),
        ("Sure, I can reset it for you.", "Where do I find my invoices?"),
        ("I can do that.", "Can you send a code by text instead?"),
        (None, "and the backup codes are lost"),
        (None, "when I try to change my address"),
        (None, PARCEL),
        (None, "also my card was declined"),
        ("What does it say?", "Error 402, please try again later"),
        ("What is your invoice number?", "Where do I find the invoice number?"),
        ("Which address do you use?", "Can you cancel order 48213?"),
        ("Done. Anything else?", "Tracking number please"),
        ("Done. Anything else?", "Invoice INV-2291 please"),
        ("I have sent a link.", "2FA"),
    ],
)
def test_what_may_be_a_detail_is_read_with_its_request(reply, detail):
    conversation = chat(PARCEL, "It arrives today.", LOGIN, reply, detail)
    assert text_of(conversation) == f"{LOGIN}\n{detail}"


@pytest.mark.parametrize(
    "question", ["Have you tried the app?", "Anything else?", "Did that help?"]
)
def test_a_no_that_takes_nothing_back_is_skipped(question):
    assert text_of(chat(LOGIN, question, "No")) == LOGIN


def test_in_context_the_latest_matter_is_set_apart_with_the_assistants_questions():
    conversation = chat(
        "Hi", "Hello!", LOGIN, "Sent.", f"I'm in. {PARCEL}", "Which order?", "48213", "Found."
    )
    latest = [{"user": f"I'm in. {PARCEL}"}, {"assistant": "Which order?"}, {"user": "48213"}]
    assert part_read({"chat": conversation}, with_context=True) == {
        "chat": {"earlier_messages": ["Hi", LOGIN], "latest_messages": latest}
    }


def test_in_context_what_the_assistant_said_of_the_latest_matter_is_given_whole():
    warning = "You will lose your photos. " * 40 + "They can be kept for a fee."
    read = part_read(chat("Delete my account", warning, "I'll pay"), with_context=True)
    assert read["latest_messages"][1] == {"assistant": warning}


@pytest.mark.parametrize("text", [PARCEL, "thanks"])
def test_a_lone_turn_has_no_context(text):
    assert part_read(chat(text, "Which order?"), with_context=True) == text


REPLIES = [None, "Done.", "Anything else?", "Are you sure?", "Which order?", "One moment."]
SAYINGS = [PARCEL, LOGIN, "Hi", "thanks", "48213", "No", "Yes please", "2FA", "It broke. " * 200]


@given(st.lists(st.tuples(st.sampled_from(SAYINGS), st.sampled_from(REPLIES)), min_size=2))
@example([(PARCEL, "Done."), *[("thanks", None)] * 80])
def test_in_context_every_word_of_the_user_is_given_in_order(exchanges):
    read = part_read(chat(*chain(*exchanges)), with_context=True)
    latest = [turn["user"] for turn in read["latest_messages"] if "user" in turn]
    assert [*read.get("earlier_messages", []), *latest] == [text.strip() for text, _ in exchanges]


def test_a_request_is_read_however_many_turns_follow_it():
    assert text_of(chat(PARCEL, *["One moment.", "ok"] * 60)).startswith(f"{PARCEL}\n")


@pytest.mark.parametrize("answer", ["Yes please", "Sounds good", "48213"])
def test_an_offer_is_read_unless_it_is_declined(answer):
    offer = "Sorry to hear that. Would you like a refund?"
    assert text_of(chat(PARCEL, offer, answer)) == f"{PARCEL}\nWould you like a refund?"
    assert text_of(chat(PARCEL, offer, "No thanks")) == f"{PARCEL}\nNo thanks"


@pytest.mark.parametrize(
    ("bubbles", "answer"),
    [
        (["I can refund you if you like."], "Sure, let's do it"),
        (["Would you like a refund?", "It takes three days."], "ok"),
        (["Reply 1 for a refund."], "1"),
        (["A refund is an option."], "Yes please"),
    ],
)
def test_an_offer_is_read_however_it_is_put(bubbles, answer):
    offer = [{"role": "assistant", "content": bubble} for bubble in bubbles]
    assert text_of([*chat(PARCEL), *offer, *chat(answer)]).startswith(f"{PARCEL}\n{bubbles[0]}")


@pytest.mark.parametrize(
    "reply",
    [
        "Let me look into that.",
        "Sorry, I didn't understand.",
        "I can't help with that here.",
        "You are number 3 in the queue.",
    ],
)
def test_a_second_request_leaves_an_unanswered_one_in(reply):
    assert text_of(chat(PARCEL, reply, f"Also, {LOGIN}")) == f"{PARCEL}\n{LOGIN}"


def test_an_excuse_for_a_pause_is_no_new_request():
    conversation = chat(PARCEL, "One moment.", "Sorry, my browser crashed")
    assert text_of(conversation) == f"{PARCEL}\nmy browser crashed"


WITHDRAWALS = [
    "No",
    "Wait, no",
    "No don't!",
    "Never mind. Bye",
    "Actually don't, I'll keep it",
    "No wait",
    "Not really, I'll stay",
    "I've changed my mind",
    "nvm",
    "Not yet",
    "Hmm, in that case leave it as it is",
    "Wait!",
    "Hold on",
    "Sorry, wrong chat",
]


@pytest.mark.parametrize("withdrawal", WITHDRAWALS)
@pytest.mark.parametrize(
    "question", ["Are you sure?", "Shall I do it now?", "I can do that.", None]
)
def test_a_withdrawal_is_read_whole_with_its_request(question, withdrawal):
    conversation = chat("Delete my account", question, withdrawal, "All right.", "Thanks")
    assert text_of(conversation) == f"Delete my account\n{withdrawal}"
    assert doubt_about({"chat": conversation}, ()) == "negation"
    assert doubt_about({"chat": conversation, "body": PARCEL}, ["body"]) is None


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Are you sure?", "Let me think"),
        ("This is final. Continue?", "OK, I'll stay"),
        ("Is it OK if I go on?", "Yes, but after the weekend"),
        ("Can you confirm?", "Absolutely not"),
        ("Would you like to keep your account instead?", "Yes please"),
        ("Shall I cancel that request?", "Yes please"),
        ("It is 50% off if you stay.", "Sounds good"),
        ("Fancy a free month?", "Go on then"),
        ("Are you sure? We could offer you a discount.", "Yes"),
        ("You will lose your photos.", "Actually I'll keep it"),
        ("You will lose your photos.", "Leave it for now"),
        ("You will lose your photos.", "Let's hold off"),
        ("You will lose your photos.", "Ah, my wife says otherwise"),
        ("Let me look into that.", "All sorted now"),
        ("Let me look.", "oh wait it just arrived lol"),
    ],
)
def test_an_answer_that_is_no_plain_go_ahead_raises_a_doubt(question, answer):
    assert doubt_about(chat("Delete my account", question, answer), ()) == "negation"


@pytest.mark.parametrize(
    "later",
    [
        ["Are you sure?", "Yes, I'm sure", "Done. Anything else?", "No"],
        ["This can't be undone.", "ok"],
        ["Shall I keep you posted?", "Yes please"],
        ["Please confirm your address.", "ann@example.com"],
        ["What is your account number?", "Hold on"],
        ["Does the app keep crashing?", "No"],
        ["Go to Settings > Profile.", "its greyed out"],
        ["Are you the account owner?", "Yes"],
        ["Please confirm the delivery address.", "12 Mill Lane"],
        ["Here is how. Was this helpful?", "No"],
        ["Are you sure?", "No", "All right. Anything else?", PARCEL],
    ],
)
def test_a_request_that_stands_raises_no_doubt(later):
    assert doubt_about(chat("Delete my account", *later), ()) is None


def test_a_no_before_the_request_raises_no_doubt():
    assert doubt_about(chat("Hi", "Is this about an order?", f"No, {LOGIN}"), ()) is None


def test_a_matter_that_is_only_partly_settled_stays_open():
    conversation = chat(LOGIN, "I have sent a link.", "Got it, but it has expired")
    assert text_of(conversation) == f"{LOGIN}\nbut it has expired"


@pytest.mark.parametrize("text", ["Hi, the export worked. Where is the file?", "thanks", "48213"])
def test_a_single_turn_is_read_as_its_text_would_be(text):
    assert text_of(chat(text, "How can I help?")) == text


def test_only_the_users_text_parts_are_read():
    conversation = [
        {"role": "system", "content": "You handle refunds."},
        {"role": "developer", "content": [{"type": "input_text", "text": "Offer a refund."}]},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "The lamp is broken."},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                {"type": "input_text", "text": "See the photo."},
            ],
        },
        {"role": "assistant", "content": None, "tool_calls": [{"id": "refund"}]},
        {"type": "function_call", "name": "refund"},
        {"role": "tool", "content": "refund issued"},
        {"role": "user", "content": [{"type": "tool_result", "content": "refund issued"}]},
    ]
    assert part_read(conversation) == "The lamp is broken.\nSee the photo."


def test_turns_inside_an_object_are_read_alike_and_other_lists_are_left_alone():
    team = [{"role": "admin", "content": "Ann"}, {"role": "user", "name": "Bo"}]
    body = {"system": "You handle refunds.", "messages": chat(LOGIN, "Done.", PARCEL), "team": team}
    assert part_read({"chat": body}) == {"chat": {"messages": PARCEL, "team": team}}


@pytest.mark.parametrize("role", ["contact", "requester", "Ann"])
def test_a_turn_with_an_unknown_role_is_never_left_out(role):
    turns = [*chat(LOGIN, "Done."), {"role": role, "content": PARCEL}]
    assert part_read({"chat": turns}) == {"chat": turns}


@pytest.mark.parametrize(("asks", "answers"), [("end_user", "agent"), ("Client", "Bot")])
def test_a_helpdesks_own_roles_are_known(asks, answers):
    turns = [{"role": asks, "content": PARCEL}, {"role": answers, "content": "I can refund it."}]
    assert part_read(turns) == PARCEL


def test_fields_come_in_the_order_of_read_and_may_be_nested():
    record, fields = (
        {"body": "b", "plan": "p", "ticket": {"subject": "s"}},
        ["ticket.subject", "body"],
    )
    read = part_read(record, [*fields, "absent"])
    assert [*read.items()] == [("ticket.subject", "s"), ("body", "b")]
    assert part_read(read, fields) == read


@pytest.mark.parametrize("piece", ["a", "1", " ", ", ", "thanks ", "i also ", "?", "order "])
def test_a_huge_conversation_takes_little_time(piece):
    conversation = chat(*[piece * 5000 + "x"] * 201)
    started = time.process_time()
    part_read(conversation, with_context=True)
    part_read(conversation)
    assert time.process_time() - started < 0.5
