"""Finding what an English message says that it does not want.

A sentence encoder reads "do not close my account" almost as "close my account". A complaint such
as "I can't sign in" does belong to its topic, so the patterns find only refusals. Whether a "not"
denies a problem or reports it is left to the model, which compares the text with its affirmation.
"""

import re

_CLAUSE = re.compile(
    r"[.!?;,:\n]|\s[-\u2013\u2014]\s|\b(?:but|so|instead|because)\b", re.IGNORECASE
)
# An aside that interrupts a refusal, as in "do not, under any circumstances, close it".
_ASIDE = re.compile(r"(?:(?<=do not)|(?<=don't)),[^,.\n]{1,40},")
# Before these verbs, a bare "don't" is short for "I don't", and is not a refusal.
_STATES = (
    "know|understand|see|have|get|remember|recall|think|like|recogni[sz]e|seem|work|forget|let"
)
_WISHES = "want|need|wish|require|intend|mean to|ask(?:ed)? (?:for|to|you)"
_REFUSALS = (
    rf"(?:^|\b(?:please|pls|plz|kindly|and|just) )do(?: not|n'?t) (?!(?:{_STATES})\b)",
    r"\bplease (?:never|not)\b",
    rf"(?:n't|\b(?:not|dont|didnt|never|no longer)) (?:really |actually |even |be )?(?:{_WISHES})",
    r"\bnot (?:asking|looking|trying|interested|requesting|planning)\b",
    r"\b(?:rather|prefer|decided) (?:not|you (?:did not|didn'?t|do not|don'?t))\b",
    r"(?:n't|\b(?:not|no \w+)) (?:needed|necessary|required)\b",
    r"\b(?:should|must)(?: not|n'?t) be \w+ed\b",
    r"\bno (?:need|\w+ please)\b",
    r"\b(?:withdraw|retract|undo|revoke|reverse|cancel|stop) (?:my|our|the|that) (?:\w+ )?"
    r"(?:(?:refund|return) request|deletion|closure|cancellation)\b",
    r"\b(?:withdraw|retract) (?:\w+ ){1,3}request\b",
    r"\bto keep (?:my|our) \w+(?: after all)?$|\bkeep (?:\w+ ){1,2}(?:open|active)\b",
    r"\b(?:never ?mind|disregard|ignore (?:the|my))\b|^(?:please )?forget (?:about|the|my)\b",
)
_REFUSAL = re.compile("|".join(_REFUSALS))
# A sentence that begins in one of these ways takes back what was asked before it.
_LEAD_IN = r"(?:(?:actually|wait|no|nope|oh|hmm|please|in that case)\b[\s,.!]*)"
_WITHDRAWAL = re.compile(
    rf"{_LEAD_IN}{{0,4}}(?:do(?: not|n'?t)(?: do (?:it|that))?|never ?mind|nvm|forget (?:it|that)"
    r"|(?:cancel|scratch) that|(?:ignore|disregard) th(?:at|is)"
    r"|leave it(?: as it is)?)(?:[,.!]|$)|on second thoughts?\b"
)
# These words take back a request that is reported before them. After a present request, they are
# its reason, as in "I want a refund. I changed my mind".
_CHANGE_OF_MIND = re.compile(
    r"\b(?:changed (?:my|our) minds?|but (?:never ?mind|forget (?:it|that))"
    r"|decided (?:to (?:stay|keep)|against)|leave \w+ as (?:it is|they are))\b"
)
_REPORTED = re.compile(r"\b(?:asked|requested|wanted|told|wrote|e-?mailed|request|earlier)\b")
# A turn that begins in one of these ways says no, or calls a halt.
_NO = "no|nope|nah|not (?:really|yet|now)|maybe later|stop|wait|(?:hold|hang) on"
_DECLINING = re.compile(
    rf"{_LEAD_IN}{{0,4}}(?:(?:{_NO})(?: wait| thanks?| thank you)?(?:[,.!]|$)"
    r"|i(?:'ve| have)? changed my mind|(?:(?:sorry|oops)\W+)?wrong (?:chat|window|person))"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
# The word that denies a fact. "Can't" and "won't" always complain, so they are left out.
_DENIAL = re.compile(
    r"(?<!\bca)(?<!\bwo)n['\u2019]t\b|\s(?:not|never|no longer)\b|\bno(?=thing\b|body\b)",
    re.IGNORECASE,
)


def refusals(text: str) -> str:
    """Return the clauses of the text that refuse something, or "" if there are none.

    A text that goes on to take its request back refuses all of itself.
    """
    plain = _ASIDE.sub(" ", _plain(text))
    if any(map(withdraws, _SENTENCE_END.split(plain)[1:])):
        return plain
    clauses = (" ".join(clause.split()) for clause in _CLAUSE.split(plain))
    change = _CHANGE_OF_MIND.search(plain)
    before = plain[: change.start()].strip() if change else ""
    taken_back = [before] if _REPORTED.search(before) else []
    return ". ".join([*taken_back, *filter(_REFUSAL.search, clauses)])


def withdraws(sentence: str) -> bool:
    """Tell whether a sentence takes back what came before it, as "Actually, don't" does."""
    return bool(_WITHDRAWAL.match(_plain(sentence)))


def declines(line: str) -> bool:
    """Tell whether a line begins by answering no, as "No, I'll stay" does."""
    return bool(_DECLINING.match(_plain(line)))


def affirmation(text: str) -> str:
    """Return the text without its words of denial, or "" if it has no such words."""
    affirmed, count = _DENIAL.subn(lambda word: "some" if word[0].lower() == "no" else "", text)
    return affirmed if count else ""


def _plain(text: str) -> str:
    return text.strip().lower().replace("\u2019", "'")
