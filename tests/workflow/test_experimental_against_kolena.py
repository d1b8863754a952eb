"""The same seeded programs run on Kolena's `_experimental` modules, and on ours."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from peers import peer_python

pytestmark = pytest.mark.full

PROGRAM = Path(__file__).with_name("experimental_on_either.py")


def run(package, job):
    python = peer_python("kolena") if package == "kolena" else sys.executable
    done = subprocess.run([python, PROGRAM, package, job], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_close(mine, theirs, place):
    if isinstance(theirs, dict) and isinstance(mine, dict):
        assert list(mine) == list(theirs), place
        for key in theirs:
            assert_close(mine[key], theirs[key], f"{place}.{key}")
    elif isinstance(theirs, list) and isinstance(mine, list):
        assert len(mine) == len(theirs), place
        for index, pair in enumerate(zip(mine, theirs, strict=True)):
            assert_close(*pair, f"{place}[{index}]")
    else:
        assert mine == theirs or mine == pytest.approx(theirs, abs=1e-12), place


@pytest.mark.parametrize(
    ("job", "sign", "times"),
    [
        ("workflows", '"has_Confused": true', 50),
        ("curves", "Per Class", 25),
        ("classification", "One-vs-Rest", 100),
    ],
)
def test_results_are_kolenas(job, sign, times):
    theirs = run("kolena", job)
    assert_close(run("truthset", job), theirs, job)
    assert json.dumps(theirs).count(sign) >= times


def test_names_fields_and_parameters_are_kolenas():
    assert run("truthset", "signatures") == run("kolena", "signatures")
