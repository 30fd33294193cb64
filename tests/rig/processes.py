import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from shutil import which

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

BIN = Path(sys.executable).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=90):
    """Poll until `check` returns something true, and return that."""
    give_up = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < give_up, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port, env=None, seconds=60):
    """A third-party server, from when it listens."""
    process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}))
    try:
        eventually(lambda: process.poll() is not None or listening(port), seconds)
        assert process.poll() is None, f"{command[0]} exited"
        yield process
    finally:
        process.kill()
        process.wait()


class RedisServer:
    """As durable as deploy/ sets it up. It can be killed, and started again on its data."""

    def __init__(self, folder, *options):
        if not which("redis-server"):
            pytest.skip("needs redis-server on PATH")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._command = [
            *("redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--dir", folder),
            *("--save", "", "--appendonly", "yes", "--appendfsync", "always", *options),
        ]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(lambda: listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()


def branchwise(*arguments, cwd=None, env=None):
    return subprocess.run(
        [BIN / "branchwise", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=300,
    )


class Program:
    """A long-running `branchwise` command, with its output in files."""

    def __init__(self, folder, arguments, env=None, program=BIN / "branchwise"):
        self.folder = folder
        name = f"{arguments[0]}-{time.monotonic_ns()}"
        self.stdout, self.stderr = folder / f"{name}.out", folder / f"{name}.err"
        with self.stdout.open("w") as out, self.stderr.open("w") as err:
            self.process = subprocess.Popen(
                [program, *map(str, arguments)],
                stdout=out,
                stderr=err,
                cwd=folder,
                env=os.environ | (env or {}),
            )

    def output(self):
        """Threads write the lines a moment after the reply, so wait until no more come."""
        text = None
        for _ in range(10):
            before, text = text, self._written()
            if text == before or self.process.poll() is not None:
                break
            time.sleep(0.1)
        return text

    def events(self, name):
        return self._events_in(self.output(), name)

    def _written(self):
        return self.stdout.read_text() + self.stderr.read_text()

    @staticmethod
    def _events_in(text, name):
        lines = [
            line for line in text.split("\n") if line.startswith('{"event"') and line[-1] == "}"
        ]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def wait_for(self, event):
        found = eventually(
            lambda: self._events_in(self._written(), event) or self.process.poll() is not None, 120
        )
        assert found is not True, self.stderr.read_text()
        return found[0]

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()


class Service(Program):
    """`branchwise serve`. Jobs and draining cost a second each, so tests ask for them."""

    def __init__(self, folder, arguments=(), **options):
        quick = ["--port", 0, "--drain", 0, "--no-jobs"]
        super().__init__(folder, ["serve", *quick, *arguments], **options)
        try:
            self.url = self.wait_for("serving")["url"]
        except BaseException:
            self.process.kill()
            raise
        self.http = httpx.Client(base_url=self.url, timeout=60, verify=False)  # skips loading CAs

    def post(self, text, **fields):
        return self.http.post("/classify", json={"input": text, **fields})

    def classify(self, text, **fields):
        response = self.post(text, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def classify_all(self, items):
        replies = []
        for first in range(0, len(items), 200):
            batch = self.http.post("/classify/batch", json={"items": items[first : first + 200]})
            replies += batch.json()["results"]
        return replies

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def label(self, decision_id, label, **fields):
        return self.http.post("/feedback", json={"id": decision_id, "label": label, **fields})

    def submit(self, path, **fields):
        """Post one of the console's forms."""
        self.http.get("/sign-in")
        token = self.http.cookies["branchwise_csrf"]
        return self.http.post(path, data=fields | {"_csrf_token": token})

    def audit(self, **fields):
        """Ask for an audit, and wait for it to end."""
        started = self.http.post("/audits", json=fields)
        assert started.status_code == 202, started.text
        return self.await_audit(started.json()["id"])

    def await_audit(self, audit_id, seconds=60):
        def ended():
            audit = self.get(f"/audits/{audit_id}")
            return audit["status"] in ("done", "failed") and audit

        return eventually(ended, seconds)

    def samples(self, name, **labels):
        return [
            sample
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"branchwise_{name}" and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        """The sum over the matching series, or None if there are none."""
        values = [sample.value for sample in self.samples(name, **labels)]
        return sum(values) if values else None

    def stop(self):
        self.http.close()
        return super().stop()
