import asyncio

from tests.rig.engine import deciding
from tests.rig.files import write_config
from tests.rig.upstream import after, answering, by_keyword


async def test_a_late_answer_of_the_old_version_does_not_hide_the_new_one(upstream, tmp_path):
    async with deciding(write_config(tmp_path, upstream.url, policy={"expand": "all"})) as decide:
        upstream.respond = after(1, answering(by_keyword, "old"))
        slow = asyncio.create_task(decide("refund"))
        while not upstream.bodies:
            await asyncio.sleep(0.01)
        upstream.respond = answering(by_keyword, "new")
        assert ((await decide("refund")).model, (await slow).model) == ("new", "old")
        assert decide.runtime.latest_models(decide.runtime.snapshot.predictor(None)) == ["new"]
