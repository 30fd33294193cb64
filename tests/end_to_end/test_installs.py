"""What users install runs from any folder, with nothing from the checkout."""

import subprocess
import sys

import pytest

from tests.rig.files import ROOT
from tests.rig.processes import BIN


def uv(*arguments):
    subprocess.run([BIN / "uv", "-q", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_serves_the_example(start, tmp_path, source):
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", "-c", ROOT / "requirements.txt", package)
    service = start(program=tmp_path / "env/bin/branchwise")
    assert service.classify("I was charged twice")["label"] == "refund"
