"""The tags that a decision is found by, and the pool that retention keeps it in.

Each classifier has these pools:

- `recent`: ordinary decisions, which make way for newer ones.
- `sample/<digest of the segment>`: a few decisions from each segment, kept longer for audits.
- `spot_check`, `unsure` and `repeat`: decisions that wait for a label. Only age removes them.
- `expired`: what is left of the decisions that aged out of the queue.
- `labelled`: labelled decisions, which stay until they are erased.
"""

import hashlib
from collections.abc import AsyncIterator, Sequence

from service.domain.decisions import Decision
from service.store.base import END, Entry, Store, digest
from service.store.layout import DECISIONS

RECENT, SAMPLE, EXPIRED, LABELLED = "recent", "sample", "expired", "labelled"
# How many of each segment's decisions join its sample in an hour, and how many outlast the rest.
SAMPLE_SIZE = 20
# The fields of the tags on a teacher's answers, and on those of them that are random draws.
TEACHER, DRAW = "teacher", "draw"

_IDS_AT_ONCE = 1000


def put(decision: Decision, *, labelled: bool) -> Entry:
    """Return the change that stores a decision with its pool and its search tags."""
    tags = [pool(decision.classifier, LABELLED if labelled else _kind(decision))]
    if not decision.expired:
        tags += f"classifier={decision.classifier}", f"action={decision.action}"
        tags += [tag("label", decision.label)] if decision.label else []
    if (note := decision.student) and not (note.answers or decision.expired):
        fields = [TEACHER, DRAW] if note.is_draw else [TEACHER]
        tags += [tag(field, decision.classifier) for field in fields]
    if decision.review and decision.review.repeat_of:
        tags.append(tag("repeat_of", decision.review.repeat_of))
    return DECISIONS.put(decision.id, decision, (*tags, *personal_tags(decision)))


def personal_tags(decision: Decision) -> list[str]:
    """Return the tags by which decisions can be erased together: segments and the reference."""
    tags = [segment_tag(name, value) for name, value in decision.segments.items()]
    return tags if decision.reference is None else [*tags, tag("reference", decision.reference)]


def mark_of(tag: str) -> str:
    """Return the key of a tag's mark. It is a hash, so that an erased name doesn't stay behind."""
    return f"tag/{hashlib.sha256(tag.encode()).hexdigest()}"


def tag_marks(decision: Decision) -> list[str]:
    """Return the keys of the marks that erasing a decision's reference or segments would leave."""
    return [mark_of(tag) for tag in personal_tags(decision)]


def tag(field: str, value: str) -> str:
    return f"{field}={_printable(value)}"


def segment_tag(name: str, value: str) -> str:
    return tag("segment", f"{name}:{value}")


def segment_mark(name: str, value: str) -> str:
    return mark_of(segment_tag(name, value))


def pool(classifier: str, kind: str) -> str:
    return f"{classifier}/{kind}"


def split_pool(name: str) -> tuple[str, str]:
    """Return the classifier and the kind of pool that a pool's name contains."""
    classifier, kind, *_ = name.split("/")
    return classifier, kind


async def tagged(
    store: Store, tags: Sequence[str], after: str = "", before: str = END
) -> AsyncIterator[str]:
    """Yield the ids of the decisions that have all of these tags, newest first."""
    resume: str | None = before
    while resume:
        ids, resume = await store.search(tags, after, resume, _IDS_AT_ONCE)
        for decision_id in ids:
            yield decision_id


def _kind(decision: Decision) -> str:
    if decision.expired:
        return EXPIRED
    if decision.review:
        return decision.review.lane
    return f"{SAMPLE}/{digest(_printable(decision.sample_of))}" if decision.sample_of else RECENT


def _printable(text: str) -> str:
    """Escape control characters. Backslashes are escaped too, so that no two texts share a tag."""
    return (
        text if text.isprintable() and "\\" not in text else text.encode("unicode_escape").decode()
    )
