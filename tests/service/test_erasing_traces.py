"""What goes and what stays of erased decisions, besides the decisions themselves."""

import time
from datetime import UTC, datetime

from audits.evidence.items import Draw
from service.decisions.erasure.inputs import erase_traces
from service.decisions.erasure.marks import erased_among
from service.decisions.summaries import trim_summaries
from service.domain.decisions import Decision, Usage
from service.domain.ids import key_at
from service.domain.labels import ErasedDraw, Label
from service.domain.versions import Versions
from service.migrations.opening import opened
from service.store import index
from service.store.layout import DECISIONS, ERASED_DRAWS, LABELS
from service.store.sqlite import SqliteStore


def decision_at(moment, customer="acme", expired=False):
    return Decision(
        id=key_at(moment).ljust(32, "0"),
        time=datetime.fromtimestamp(moment, UTC),
        classifier="support",
        input=None if expired else "a refund",
        characters=8,
        segments={"customer": customer},
        label="refund",
        path=("refund",),
        probability=1,
        rule="flat",
        action="accept",
        exact=True,
        coherence=None,
        steps=None,
        model="fake",
        usage=Usage(),
        versions=Versions("", "", "", "", ""),
        raw_answers={},
        expired=expired,
    )


async def test_traces_from_before_the_count_go_and_nothing_else_does(tmp_path):
    counted = time.time() - 60
    aged_out, later = decision_at(counted - 3), decision_at(counted + 1)
    expired = decision_at(counted - 2, expired=True)
    anothers = decision_at(counted - 1, "other", expired=True)
    async with opened(SqliteStore(tmp_path / "store.db")) as store:
        await store.commit([index.put(row, labelled=False) for row in (expired, anothers, later)])
        # A confirmation that was opened earlier must not shorten the reach of the mark.
        for until in (counted, counted - 10):
            await erase_traces(store, "segment", "customer:acme", until)
        assert [key async for key, _ in DECISIONS.stream(store)] == [anothers.id, later.id]
        marked = await erased_among(store, [aged_out, expired, anothers, later])
        assert marked == {aged_out.id, expired.id}


async def test_an_erased_draw_outlasts_the_summaries_while_an_older_label_is_stored(store):
    versions, draw = Versions("", "", "", "", ""), Draw("spot_check", 0.01, [])
    before, label, after = (key_at(moment).ljust(32, "0") for moment in (1e6, 2e6, 3e6))
    erased, outcome = ERASED_DRAWS.under("support"), ErasedDraw(versions, (), draw, 1, True, False)
    labelled = LABELS.under("support").put(label, Label(None, None))
    await store.commit([erased.put(before, outcome), labelled, erased.put(after, outcome)])
    await trim_summaries(store, 4e6)
    assert [key async for key, _ in erased.stream(store)] == [after]
