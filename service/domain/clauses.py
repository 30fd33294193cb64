"""What a clause of a user's turn does, by its English wording.

A clause may surely be an aside, or surely a request. Many are neither.
"""

import re
from collections.abc import Iterator

from service.domain.patterns import any_of

_CLAUSE = re.compile(r".+?(?:[.!?,;:]+\s+|\s[-\u2013\u2014]\s|\n+|\s(?=but |and (?:now|also) )|$)")
_WORD = re.compile(r"[^\W\d_]+")

# What a user gives when asked who they are, or which order they mean.
_IDENTIFIER = any_of(
    r"\b(order|invoice|account|customer|ticket|tracking|reference|booking|phone|card)"
    r" (number|no|id|code|ref)\b",
    r"\b(e-?mail( address)?|post ?code|zip( code)?) is\b",
    r"\b(name is|name's) \w+( \w+)?\W*$",
    r"(\b(order|invoice|account|ticket|ref|reference|ending( in)?)( is)?\W{1,3})?"
    r"(?<!\S)((?-i:[A-Z]{2}) (?=\d))?\S*[\d@]\S*",
)
_GIVING = any_of(r"\bis\b|'s\b|\w@")
# A clause made of only these words names no matter.
_EMPTY_WORDS = frozenset(
    """
    a about actually again ah ahead all already alright also am amazing an and answered answers
    any anything anyway appreciate appreciated are as asap at awesome be been best brilliant but
    by bye can cheers cool correct could d day did didn do does doesn doing don done else evening
    everything exactly excellent fantastic fine for forward from get give go good goodbye got
    great had has have haven hello help helpful here hey hi hmm hold how i id idea if in is isn it
    just kind know later let ll long look looking lot lovely luck m makes many me mine minute
    moment more morning much my need news nice no nope not nothing now number of oh ok okay on one
    perfect perfectly please pls possible question re really regards right s same sec second see
    sense should so soon sorry sounds still super sure t take talk thank thanks that the then
    there thing think this though thx time to today too tried try ty understand understood ve very
    wait was weekend well when will wonderful work working works would yeah yep yes yet you your
    yup
    bedankt beaucoup bitte dank danke gracias grazie ja merci muchas nee nein non oui si sí vielen
    """.split()  # noqa: SIM905
)
# With these words, a user says that a matter is over.
_SETTLED = any_of(
    r"\b(worked|works( \w+)? (now|again)|(working|fine|good|ok|okay) (now|again)|did the trick)\b",
    r"\b(is|'s|are|was|all|that|it|you|'ve|have|got) (now )?(fixed|sorted|solved|resolved)\b",
    r"\b(never ?mind|forget (it|that|about)|(got|found) it|i'm (back )?in\W*$)",
    r"(?<!you )\bcan .{1,24} now\W*$",
    r"\b(came (through|today)|has (arrived|come)|(arrived|received|got|see) .{0,24}now\W*$)",
    r"\bclose (this|the|my) (ticket|chat|case)\b",
)
_COURTESY = any_of(
    r"^\W*(\w+ )?(thanks?|cheers)( you)?( (so|very) much| a lot)?( for\b| \w+\W*$)",
    r"^\W*(you('ve| have) been|you('re| are| were) (a|so|very|the best)|i appreciate)\b",
    r"^\W*(have an? \w+|enjoy your) (day|evening|night|week|weekend|one)\b",
    r"^\W*(i('ll| will) (wait|try|check|look|keep an eye|do that)|that('s| is| will be) all)\b",
)
# In a chat, a new statement may follow thanks with no punctuation between them.
_STATEMENT = any_of(r"\b(i|we|is|was|are|were|has|keeps|now \w+)\b")
# A clause with these words still reports a problem, whatever else it says.
_TROUBLE = any_of(r"n't\b|\b(not|cannot|never(?! ?mind)|no longer|until|yesterday|before|only)\b")
_PERSISTS = any_of(r"\b(still|again|same|already|tried|expired)\b")
_ASKING = any_of(
    r"\?",
    r"\b(i|we)('d| would| also| just| now| really)* (need|want|like to|have to)\b",
    r"\b(please \w{3}|(can|could|would) you|how (do|can)|where('s| is))",
    r"^\W*(what(?! an? )|when|where|which|who|why|how)\b",
    r"^\W*(am|are|is|can|could|do|does|did|have|will|would|should) (i|we|you|my|the|there)\b",
)
# These are the plain forms of a request: a wish, an action that is often asked for, and a fault.
_REQUEST = any_of(
    r"\b(i|we)('d| would| also| just| now| really)* (need|want|like)\b",
    r"\b(please|(can|could|would|will|may) (you|i|we)|how (do|can))\b",
    r"^\W*(need|want|help|tell|show|send|give|find|check|add|remove|set|make|stop|book|order)\b",
    r"\b(what|when|where|why|how|is|was|has)('s| is| are| was)? (my|our)\b",
    r"\b(cancel|change|delete|update|upgrade|reset|refund|return|exchange|invoice|money back)\b",
    r"\b(error|crash|broke|damaged|cracked|fail|declined|charged|missing|lost|locked|hacked)",
    r"\b(forgot|double charge|(has|have|did)(n't| not) (arrive|come|receive))",
    r"\b(is|are)( \w+)? (slow|late|down)\b|\bcan('?t|not) \w|\bnot working\b",
    r"\b(my|our)( \w+){1,2} (\w+n't|never|keeps|stopped)\b|\b(forever|would be (nice|great))\b",
    r"(?<!no )(?<!not a )\b(problem|issue)\b|\bwrong \w|\bnever \w+ed\b",
)
# With these words, a clause is about the answer that was given, or about what will happen next.
_FOLLOW_UP = any_of(
    r"'ll\b|\b(will(?! you)|should|going to|meantime|later|first|already|if i)\b",
    r"\b(do (i|we) (need|have) to|did you|what happens)\b",
    r"\b(this|the|my) (chat|ticket|conversation)\b|\b(complaints?|call me|you people)\b",
    r"\b(it|them|that|these|those)( \w+)?\W*$|\b(need|want) (it|them)\b",
)
# These words are about the conversation, or how the user feels about it. They may also be part of a
# request, so a turn of them is read, but is no reason to leave the turn before out.
_SMALL_TALK = frozenset(
    """
    absolutely accurate affirmative agree answer around bad been being believe better bless both
    care catch certain certainly clear cleared clears clue completely conversation couldn course
    crossed definitely easy either every eyes false farewell feel fingers friend further going
    gonna gotcha gotta guess guys happy hear helped helping him hope hoping hurry im incorrect job
    keep kindly legend life like lol made mate may maybe mind might most must nah negative neither
    night off or other out over owe panic peace perhaps phew pleasant positive possibly probably
    questions quick quite relief reply response ridiculous said say saying seeing seems service set
    some something speak star statement stuff such suppose talking team tell than them these they
    those top totally true truly truth unsure up us useless want wasn we were what whatever which
    where who why with without won worried worries wow wrong ya
    """.split()  # noqa: SIM905
)
# These thank, take leave or ask for a person. The rest of such a clause is about the old matter.
_REMARK = any_of(
    r"\b(thank|appreciat|grateful|gratitude|obliged|glad|pleasure|enjoyed|helpful|bye|goodbye)",
    r"\b(dank|merci|gracias|grazie|bedankt)",
    r"\b(talk|chat|speak)\w* (to|with) you\W*$|\b(until|till|you) next time\b",
    r"\b(need|have|got) to (run|get going|get back to|(go|leave)\W*$)",
    r"\b(speak|talk|(get|give) me)\b.{0,24}"
    r"\b(manager|supervisor|human|person|agent|someone)\b(?! about)",
    r"\b(escalate (this|it)|transfer me|put me through)\b",
)


def clauses_of(text: str) -> Iterator[re.Match[str]]:
    """Find a text's clauses, each with the punctuation and the spaces after it."""
    return _CLAUSE.finditer(text)


def is_aside(clause: str) -> bool:
    """Tell whether a clause only thanks, agrees, identifies or says that a matter is over."""
    if asks(clause):
        return False
    if not _telling_words(clause):
        return True
    if _TROUBLE.search(clause):
        return False
    if (settled := _SETTLED.search(clause)) and not _telling_words(clause[settled.end() :]):
        return True
    return _is_only(_COURTESY, clause)


def is_request(clause: str, *, is_announced: bool = False) -> bool:
    """Tell whether a clause names a matter that could be routed with no other turn.

    `is_announced` means that the user has said that they are done with the matter before.
    """
    if _FOLLOW_UP.search(clause) or _is_only(_REMARK, clause):
        return False
    subject = len(_telling_words(clause) - _SMALL_TALK)
    if _REQUEST.search(clause):
        return subject > 0
    # Any other statement may be a detail of the matter before, as "I paid with my Visa card" is.
    return subject > 1 and (is_announced or asks(clause))


def leaves_request_standing(clause: str) -> bool:
    """Tell a clause that surely presses a request, or only chats, from one that may withdraw it."""
    is_small_talk = _is_only(_REMARK, clause) or _telling_words(clause) <= _SMALL_TALK
    presses = asks(clause) or any(form.search(clause) for form in (_REQUEST, _TROUBLE, _PERSISTS))
    return presses or is_small_talk or is_aside(clause)


def may_ask_for_identifier(clause: str) -> bool:
    """Tell a clause such as "Tracking number please", which may ask for what it names."""
    is_named = any(_WORD.search(found[0]) for found in _IDENTIFIER.finditer(clause))
    return is_named and not _GIVING.search(clause)


def asks(text: str) -> bool:
    return bool(_ASKING.search(text))


def settles(text: str) -> bool:
    return bool(_SETTLED.search(text)) and not _TROUBLE.search(text)


def _is_only(wording: re.Pattern[str], clause: str) -> bool:
    """Tell whether a clause has this wording, and no new statement after it."""
    found = wording.search(clause)
    return found is not None and not _STATEMENT.search(clause, found.end())


def _telling_words(text: str) -> set[str]:
    return set(_WORD.findall(_IDENTIFIER.sub(" ", text).lower())) - _EMPTY_WORDS
