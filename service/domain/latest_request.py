"""What a model is given of a conversation, so that the user's latest request decides.

No model takes part, so the request's text can identify the input to a certificate.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from service.domain.conversations import Turn
from service.domain.exchanges import Exchange

# Only this many of the user's last turns are sorted by their wording, which bounds the time.
_MOST_SORTED = 50


def latest_request(turns: Sequence[Turn]) -> str:
    """Return the user's latest request and what they added to it, a line for each turn.

    If the user asked for nothing, return their last words. If they said nothing, return "".
    """
    earlier, matter = _split(turns)
    if not matter:
        return earlier[-1].user if earlier else ""
    request, *later = matter
    lines = [
        # Nothing was settled before the first turn, so it is read as a text alone would be.
        request.gist if earlier else request.user,
        *(exchange.user for exchange in later[:-_MOST_SORTED]),
        *(exchange.addition for exchange in later[-_MOST_SORTED:]),
    ]
    return "\n".join(filter(None, lines))


def may_be_taken_back(turns: Sequence[Turn]) -> bool:
    """Tell whether a later turn may take the latest request back."""
    _, matter = _split(turns)
    return any(exchange.may_take_back for exchange in matter[1:][-_MOST_SORTED:])


def request_in_context(turns: Sequence[Turn]) -> str | dict[str, object]:
    """Return all the user's words, with the latest matter set apart, for a model to weigh.

    Wording can't show whether "Where do I find the codes?" is a new request or a follow-up, but a
    capable model can tell. So wording only decides where a turn is put, and never leaves one out.
    """
    earlier, matter = _split(turns)
    if not matter:
        earlier, matter = earlier[:-1], earlier[-1:]
    latest = [
        {role: text}
        for exchange in matter
        for role, text in (("assistant", exchange.assistant), ("user", exchange.user))
        if text
    ]
    if matter and matter[0].assistant and matter[0].starts_matter:
        # The assistant's words before a new request are about the old one.
        del latest[0]
    if not earlier and len(latest) <= 1:
        return "".join(exchange.user for exchange in matter)
    before = {"earlier_messages": [exchange.user for exchange in earlier]} if earlier else {}
    return {**before, "latest_messages": latest}


def _split(turns: Sequence[Turn]) -> tuple[list[Exchange], list[Exchange]]:
    """Return the exchanges before the latest matter, and those from its start on."""
    exchanges = list(_exchanges(turns))
    positions = range(len(exchanges))
    starts = (at for at in reversed(positions[-_MOST_SORTED:]) if exchanges[at].starts_matter)
    # Failing that, the matter starts after any greetings.
    openings = (at for at in positions if at >= _MOST_SORTED or exchanges[at].gist)
    start = next(chain(starts, openings), len(exchanges))
    return exchanges[:start], exchanges[start:]


def _exchanges(turns: Sequence[Turn]) -> Iterator[Exchange]:
    heard: list[str] = []
    for turn in turns:
        if turn.is_user:
            yield Exchange("\n".join(heard), turn.text)
            heard = []
        else:
            heard.append(turn.text)
