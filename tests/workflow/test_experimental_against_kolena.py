"""The same seeded programs run on Kolena's `_experimental` modules, and on ours."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from peers import peer_python

pytestmark = pytest.mark.full

PROGRAM = Path(__file__).with_name("experimental_on_either.py")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Ours and Kolena's, by job."""
    variables = os.environ | {"TRUTHSET_STORE": str(tmp_path_factory.mktemp("experimental"))}
    found = []
    for python, package in ((sys.executable, "truthset"), (peer_python("kolena"), "kolena")):
        command = [python, PROGRAM, package]
        done = subprocess.run(command, capture_output=True, text=True, env=variables)
        assert done.returncode == 0, done.stderr
        found.append(json.loads(done.stdout))
    return found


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
        ("detection_results", "actual_label", 20),
        ("multilabel_results", '"is_exact_match": false', 100),
    ],
)
def test_results_are_kolenas(results, job, sign, times):
    mine, theirs = results
    assert_close(mine[job], theirs[job], job)
    assert json.dumps(theirs[job]).count(sign) >= times


def test_names_fields_and_parameters_are_kolenas(results):
    mine, theirs = results
    assert mine["signatures"] == theirs["signatures"]
