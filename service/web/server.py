"""Running the application: one serving process, or several under a supervisor."""

import gc
import os
import signal
import socket
import tempfile
from functools import partial

import uvicorn
import uvloop

from service.config.schema import Config
from service.engine.runtime import open_runtime
from service.engine.serving import Desk
from service.errors import SetupError
from service.processes import supervise
from service.telemetry import logs, tracing
from service.web.app import create_app

_BACKLOG = 4096


def serve(config: Config, host: str, port: int, workers: int) -> None:
    listener = _bind(host, port)
    if workers == 1:
        uvloop.run(_serve(config, listener))
        return
    with tempfile.TemporaryDirectory(prefix="branchwise-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        supervise([partial(_run_worker, config, listener)] * workers)


def _bind(host: str, port: int) -> socket.socket:
    """Bind now, so that a taken port fails at once; listen only when there is a model to ask."""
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


def _run_worker(config: Config, listener: socket.socket) -> None:
    uvloop.run(_serve(config, listener))


async def _serve(config: Config, listener: socket.socket) -> None:
    logs.capture_libraries()
    with tracing.exporting():
        async with open_runtime(config) as runtime:
            settings = uvicorn.Config(
                create_app(Desk(runtime)),
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                lifespan="off",
                ws="none",
                backlog=_BACKLOG,
                # Longer than the idle timeout of common load balancers, so that they close first.
                timeout_keep_alive=75,
                timeout_graceful_shutdown=int(config.deadline) + 2,
            )
            server = uvicorn.Server(settings)
            # uvicorn raises the signal again once it has drained, which would skip our clean-up.
            for signum in (signal.SIGTERM, signal.SIGINT):
                signal.signal(signum, server.handle_exit)
            gc.freeze()
            host, port = listener.getsockname()[:2]
            listener.listen(_BACKLOG)
            address = f"[{host}]" if ":" in host else host
            logs.event(
                "serving", url=f"http://{address}:{port}", classifiers=list(config.classifiers)
            )
            await server.serve([listener])
