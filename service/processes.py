"""Child processes that live exactly as long as their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from service.errors import SetupError
from service.telemetry import logs

_SETUP_FAILED = 3
_RESTART_SECONDS = 1


def supervise(jobs: Sequence[Callable[[], None]]) -> None:
    """Run each job in a process, and restart any that dies, until a signal asks us to stop."""
    stopping = threading.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signum, lambda *_: stopping.set())
    children = [_start(job) for job in jobs]
    try:
        while not stopping.is_set():
            wait([child.sentinel for child in children], timeout=0.1)
            for number, child in enumerate(children):
                if child.exitcode == _SETUP_FAILED:
                    raise SetupError("a process could not start; its reason is above")
                if child.exitcode is not None and not stopping.wait(_RESTART_SECONDS):
                    logs.event("process_restarted", "error", exit_code=child.exitcode)
                    children[number] = _start(jobs[number])
    finally:
        for child in children:
            child.terminate()
        for child in children:
            child.join()


def _start(job: Callable[[], None]) -> BaseProcess:
    child = multiprocessing.get_context("spawn").Process(target=_run_child, args=(job,))
    child.start()
    return child


def _run_child(job: Callable[[], None]) -> None:
    os.setpgid(0, 0)  # Ctrl-C goes to the parent alone, which then stops us once
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        job()
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(_SETUP_FAILED)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
