"""Running the application: one serving process or several, and the worker beside them."""

import asyncio
import gc
import os
import resource
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import uvicorn
import uvloop
from litestar.types import ASGIApp

from service.config.schema import Config
from service.engine.deployment import Deployment
from service.errors import SetupError
from service.jobs.child import run_jobs
from service.peers import Peer
from service.processes import Program, supervise
from service.telemetry import logs, tracing
from service.web.access import Authorizer, check_exposure
from service.web.protocol import HttpProtocol
from service.web.reloadable import ReloadableApp, open_app
from service.web.reloading import Reloader

_BACKLOG = 4096
_MAX_SOCKETS = 65_536
# libuv accepts one connection from each listening socket in a turn of its loop. Under overload a
# turn is long, and with a single socket a new caller would wait many seconds even for a 503.
_ACCEPTS_PER_TURN = 32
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

    options: ServeOptions
    listener: socket.socket

    def run_alone(self, reloader: Reloader) -> None:
        """Serve until a signal says to stop, and supervise the worker meanwhile."""

        async def serve() -> None:
            async with self._open(reloader.deployment, reloader.reload) as (app, server):
                reloader.add(app)
                with _supervising([], reloader, self.options, grace=5):
                    await self._listen(server, reloader.deployment)

        _run(reloader.deployment, serve())

    def run_as_child(self, deployment: Deployment, parent_socket: str) -> None:
        async def serve() -> None:
            parent = Peer(*await asyncio.open_unix_connection(parent_socket))
            async with self._open(deployment, partial(parent.call, "reload")) as (app, server):
                following = asyncio.create_task(parent.serve(app))
                await parent.call("join", deployment.number)
                await self._listen(server, deployment)
                following.cancel()

        _run(deployment, serve())

    @asynccontextmanager
    async def _open(
        self, deployment: Deployment, request_reload: Callable[[], Awaitable[bool]]
    ) -> AsyncIterator[tuple[ReloadableApp, uvicorn.Server]]:
        data_dir = self.options.data_dir
        async with open_app(
            deployment, data_dir, lambda: server.should_exit, request_reload
        ) as app:
            server: uvicorn.Server = _uvicorn_server(app, deployment.config, self.options)
            # uvicorn raises the signal again once it has drained, which would skip our clean-up.
            for signum in _STOP_SIGNALS:
                signal.signal(signum, server.handle_exit)
            yield app, server

    async def _listen(self, server: uvicorn.Server, deployment: Deployment) -> None:
        gc.freeze()
        self.listener.listen(_BACKLOG)
        # Or each copy would make the socket block, in every process that shares it.
        self.listener.setblocking(False)
        copies = [self.listener.dup() for _ in range(_ACCEPTS_PER_TURN - 1)]
        names = [*deployment.config.classifiers, *deployment.config.pipelines]
        logs.event(
            "serving", url=_url(self.listener), classifiers=names, runs_jobs=self.options.jobs
        )
        await server.serve([self.listener, *copies])


def serve(deployment: Deployment, options: ServeOptions) -> None:
    logs.set_level(deployment.config.log_level)
    # Until there is something to reload, it must not end the process.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    _allow_many_sockets()
    listener = _bind(options.host, options.port)

    def check(deployment: Deployment) -> None:
        access, address = deployment.config.access, listener.getsockname()[0]
        check_exposure(access, address, allow_anonymous=options.allow_anonymous)
        Authorizer(access)

    check(deployment)
    process, reloader = _ServingProcess(options, listener), Reloader(deployment, check)
    if options.workers == 1:
        process.run_alone(reloader)
        return
    deployment.snapshot()  # so that a fault is reported once, and not by every process
    with tempfile.TemporaryDirectory(prefix="branchwise-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        asyncio.run(_lead(process, reloader, f"{folder}/reload"))


async def _lead(process: _ServingProcess, reloader: Reloader, own_socket: str) -> None:
    """Supervise several serving processes and the worker, until a signal says to stop."""
    stopping, options = asyncio.Event(), process.options
    for signum in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(signum, stopping.set)

    def child() -> Program:
        return partial(process.run_as_child, reloader.deployment, own_socket)

    grace = options.drain + reloader.deployment.config.deadline + 10
    async with await asyncio.start_unix_server(reloader.connect, own_socket):
        children = ExitStack()
        children.enter_context(_supervising([child] * options.workers, reloader, options, grace))
        await stopping.wait()
        process.listener.close()  # or callers would queue on it once the children had closed theirs
        # In a thread, since a child may be waiting for our answer.
        await asyncio.to_thread(children.close)


@contextmanager
def _supervising(
    servers: Sequence[Callable[[], Program]],
    reloader: Reloader,
    options: ServeOptions,
    grace: float,
) -> Iterator[None]:
    """A child that restarts gets the last config that was loaded, whatever the files say now."""

    def jobs() -> Program:
        return partial(run_jobs, reloader.deployment, options.data_dir)

    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.on_signal)
    with supervise([*servers, jobs] if options.jobs else servers, grace) as restart:
        if options.jobs:
            # The new config's replay is a job, so the worker takes that config first.
            reloader.on_loaded(partial(restart, len(servers)))
        yield


def _run(deployment: Deployment, serving: Coroutine[None, None, None]) -> None:
    logs.set_level(deployment.config.log_level)
    logs.capture_libraries()
    with tracing.exporting():
        uvloop.run(serving)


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


def _uvicorn_server(app: ASGIApp, config: Config, options: ServeOptions) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            http=HttpProtocol,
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
