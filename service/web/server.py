"""Running the application: one serving process or several, and the worker beside them."""

import gc
import os
import resource
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import uvicorn
import uvloop
from litestar.types import ASGIApp
from prometheus_client import values

from policies.taxonomy import Taxonomy
from service.config.schema import Config
from service.engine.snapshot import load_snapshot, read_taxonomies
from service.errors import SetupError
from service.processes import supervise
from service.telemetry import logs, tracing
from service.web.access import Authorizer, check_exposure
from service.web.app import open_app
from service.web.connections import BoundedProtocol

_BACKLOG = 4096
_MAX_SOCKETS = 65_536
# libuv accepts one connection from each listening socket in a turn of its loop. Under overload a
# turn is long, and with a single socket a new caller would wait many seconds even for a 503.
_ACCEPTS_PER_TURN = 32
# Python's default of 700 would collect several times a request, and find nothing.
_ALLOCATIONS_PER_COLLECTION = 50_000
# Live requests come first, but on a busy core jobs still get a quarter of it. At 19 they starve.
_JOBS_NICENESS = 5
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass(frozen=True, slots=True)
class ServeOptions:
    """The options of `branchwise serve`."""

    host: str
    port: int
    workers: int
    data_dir: Path
    jobs: bool
    drain: int
    allow_anonymous: bool


@dataclass(frozen=True, slots=True)
class _ServingProcess:
    """What the parent prepares once for every serving process. A child gets it by pickling."""

    config: Config
    taxonomies: dict[str, Taxonomy]
    options: ServeOptions
    listener: socket.socket
    authorizer: Authorizer

    def run(self, children: Sequence[Callable[[], None]] = ()) -> None:
        """Serve until a signal says to stop, and supervise `children` meanwhile."""
        logs.set_level(self.config.log_level)
        logs.capture_libraries()
        with tracing.exporting():
            uvloop.run(self._serve(children))

    async def _serve(self, children: Sequence[Callable[[], None]]) -> None:
        snapshot = load_snapshot(self.config, self.taxonomies)
        async with open_app(
            snapshot, self.options.data_dir, self.authorizer, is_draining=lambda: server.should_exit
        ) as app:
            server: uvicorn.Server = _uvicorn_server(app, self.config, self.options)
            # uvicorn raises the signal again once it has drained, which would skip our clean-up.
            for signum in _STOP_SIGNALS:
                signal.signal(signum, server.handle_exit)
            with supervise(children, grace=5):
                gc.freeze()
                gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
                self.listener.listen(_BACKLOG)
                copies = [self.listener.dup() for _ in range(_ACCEPTS_PER_TURN - 1)]
                logs.event(
                    "serving",
                    url=_url(self.listener),
                    classifiers=list(snapshot.predictors),
                    runs_jobs=self.options.jobs,
                )
                await server.serve([self.listener, *copies])


def serve(config: Config, options: ServeOptions) -> None:
    logs.set_level(config.log_level)
    _allow_many_sockets()
    listener = _bind(options.host, options.port)
    check_exposure(
        config.access, listener.getsockname()[0], allow_anonymous=options.allow_anonymous
    )
    authorizer = Authorizer(config.access)
    # Read once, so that a child which restarts after an edit serves what the others do.
    taxonomies = read_taxonomies(config)
    jobs = [partial(_run_jobs, config, taxonomies, options.data_dir)] if options.jobs else []
    process = _ServingProcess(config, taxonomies, options, listener, authorizer)
    if options.workers == 1:
        process.run(children=jobs)
        return
    load_snapshot(config, taxonomies)  # so that a fault is reported once, and not by every process
    stopping = threading.Event()
    for signum in _STOP_SIGNALS:
        signal.signal(signum, lambda *_: stopping.set())
    with tempfile.TemporaryDirectory(prefix="branchwise-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        servers = [process.run] * options.workers
        with supervise([*servers, *jobs], grace=options.drain + config.deadline + 10):
            stopping.wait()
            listener.close()  # or callers would queue on it once the children had closed theirs


def _allow_many_sockets() -> None:
    """Each request holds two sockets, and many systems allow a process 1,024 or fewer."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MAX_SOCKETS if hard == resource.RLIM_INFINITY else min(hard, _MAX_SOCKETS)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _bind(host: str, port: int) -> socket.socket:
    """Bind now, so that a taken port fails at once; listen only once the models have loaded."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port"
        ) from None
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _run_jobs(config: Config, taxonomies: dict[str, Taxonomy], data_dir: Path) -> None:
    os.nice(_JOBS_NICENESS)
    # What jobs ask is not live traffic, and stays out of the servers' totals.
    values.ValueClass = values.MutexValue
    from service.jobs.worker import work

    logs.set_level(config.log_level)
    work(config, data_dir, taxonomies)


def _uvicorn_server(app: ASGIApp, config: Config, options: ServeOptions) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            http=BoundedProtocol,
            interface="asgi3",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            backlog=_BACKLOG,
            # Longer than the idle timeout of common load balancers, so that they close first.
            timeout_keep_alive=75,
            timeout_lame_duck=options.drain,
            timeout_graceful_shutdown=int(config.deadline) + 2,
        )
    )
