"""A test that can't run must not pass for one that did."""

import pytest

from tests.rig.files import ROOT

pytest_plugins = ["pytester"]

SKIPPING = """
import pytest

@pytest.fixture
def program():
    pytest.skip("needs a program")

def test_in_a_fixture(program): ...

def test_in_the_body():
    pytest.skip("needs data")
"""


@pytest.mark.parametrize(
    ("ci", "outcomes"), [("true", {"failed": 1, "errors": 1}), ("", {"skipped": 2})]
)
def test_a_skip_fails_only_in_ci(pytester, monkeypatch, ci, outcomes):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    pytester.makepyfile(SKIPPING)
    pytester.runpytest_subprocess("-p", "tests.conftest").assert_outcomes(**outcomes)
