import asyncio
import threading
import weakref
from functools import partial

import pytest

from service.threads import ThreadPool
from tests.rig.processes import eventually


@pytest.fixture
def pool():
    pool = ThreadPool(1, "test")
    yield pool
    pool.close()


async def test_work_runs_in_order_and_an_error_reaches_only_its_own_caller(pool):
    ran = []
    works = [partial(ran.append, 1), partial(int, "x"), partial(ran.append, 2), partial(int, "3")]
    ends = await asyncio.gather(*map(pool.run, works), return_exceptions=True)
    assert (ran, type(ends[1]), ends[3]) == ([1, 2], ValueError, 3)


async def test_cancelled_work_is_skipped_or_its_result_dropped(pool):
    faults, ran, started, go = [], [], threading.Event(), threading.Event()
    asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
    running = pool.run(lambda: started.set() or go.wait(30))
    waiting = pool.run(partial(ran.append, "cancelled"))
    started.wait(30)
    running.cancel()
    waiting.cancel()
    go.set()
    await pool.run(partial(ran.append, "wanted"))
    assert (ran, faults) == (["wanted"], [])


async def test_a_thread_is_added_only_for_work_that_would_wait():
    pool, together = ThreadPool(3, "test"), threading.Barrier(3, timeout=30)

    def meet():
        together.wait()
        return threading.get_ident()

    assert len({await pool.run(threading.get_ident) for _ in range(20)}) == 1
    assert len(set(await asyncio.gather(*(pool.run(meet) for _ in range(9))))) == 3
    pool.close()


async def test_closing_finishes_what_was_asked_and_refuses_more(pool):
    futures = [pool.run(threading.current_thread) for _ in range(50)]
    pool.close()
    assert not any(thread.is_alive() for thread in await asyncio.gather(*futures))
    with pytest.raises(RuntimeError, match="stopped"):
        pool.run(int)


async def test_an_idle_thread_keeps_nothing(pool):
    held = {"a long input"}
    reference = weakref.ref(held)
    assert await pool.run(partial(len, held)) == 1
    del held
    eventually(lambda: reference() is None)


def test_a_thread_outlives_the_loop_that_gave_it_work(pool):
    go = threading.Event()

    async def abandon():
        pool.run(partial(go.wait, 30))

    async def ask():
        return await asyncio.wait_for(pool.run(partial(int, "7")), 30)

    asyncio.run(abandon())
    go.set()
    assert asyncio.run(ask()) == 7
