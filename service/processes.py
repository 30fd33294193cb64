"""Child processes that live exactly as long as their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from queue import Empty, SimpleQueue

from service.errors import SetupError
from service.telemetry import logs

_SETUP_FAILED = 3
_RESTART_SECONDS = 1
_REPLACE_SECONDS = 5


Program = Callable[[], None]


@contextmanager
def supervise(
    programs: Sequence[Callable[[], Program]], grace: float
) -> Iterator[Callable[[int], None]]:
    """Run each in a process, and restart any that dies. Yields a function that restarts one.

    A program is asked for anew at each start. One that can't start the first time stops us all.
    Later, the others are serving, so we go on trying.
    """
    children = [_start(program()) for program in programs]
    originals = set(children)
    leaving, failed = threading.Event(), threading.Event()
    to_replace = SimpleQueue[int | None]()

    def watch() -> None:
        while not leaving.is_set():
            with suppress(Empty):
                if (number := to_replace.get(timeout=_RESTART_SECONDS)) is not None:
                    _stop([children[number]], _REPLACE_SECONDS)
                    children[number] = _start(programs[number]())
                continue
            for number, child in enumerate(children):
                if child.exitcode == _SETUP_FAILED and child in originals:
                    failed.set()
                    os.kill(os.getpid(), signal.SIGTERM)
                    return
                if child.exitcode is not None:
                    logs.event("process_restarted", "error", exit_code=child.exitcode)
                    children[number] = _start(programs[number]())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield to_replace.put
    finally:
        leaving.set()
        to_replace.put(None)
        watcher.join()
        _stop(children, grace)
    if failed.is_set():
        raise SetupError("a process could not start; its reason is above")


def _stop(children: Sequence[BaseProcess], grace: float) -> None:
    for child in children:
        child.terminate()
    for child in children:
        child.join(grace)
        child.kill()


def _start(program: Program) -> BaseProcess:
    child = multiprocessing.get_context("spawn").Process(target=_run_child, args=(program,))
    child.start()
    return child


def _run_child(program: Program) -> None:
    os.setpgid(0, 0)  # Ctrl-C goes to the parent alone, which then stops us once
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the parent reloads for us
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        program()
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(_SETUP_FAILED)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
