"""What the embedded model costs: training on 15,000 examples, and a restart with them."""

import tempfile
import time
from pathlib import Path

import typer

from tests.rig.files import write_json
from tests.rig.processes import Program

_LONGEST_START = 600


def start(folder):
    """The seconds until it serves, and its peak memory in MB."""
    started = time.monotonic()
    server = Program(folder, ["serve", "--config", "config.yaml", "--port", "0"])
    try:
        while not server.events("serving"):
            assert time.monotonic() < started + _LONGEST_START, server.stderr.read_text()
            time.sleep(0.1)
        seconds = time.monotonic() - started
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024
    finally:
        server.stop()


def main(data: Path):
    """DATA is the folder with CLINC150."""
    classifier = {
        "taxonomy": str((data / "clinc150-taxonomy.json").resolve()),
        "examples": str((data / "clinc150-train.csv").resolve()),
    }
    config = {"backends": {"local": {"kind": "local"}}, "classifiers": {"main": classifier}}
    with tempfile.TemporaryDirectory() as folder:
        write_json(Path(folder, "config.yaml"), config)
        for name in ("The first start, which trains", "A restart"):
            print("{}: {:.1f} s, {:,.0f} MB".format(name, *start(Path(folder))), flush=True)


if __name__ == "__main__":
    typer.run(main)
