import json
import os
import subprocess
from pathlib import Path

import pytest

from peers import peer_python
from support import ROOT, VISION, needs_shared

pytestmark = pytest.mark.full

RECALL = pytest.approx(7 / 9)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    program, folder = (
        Path(__file__).with_name("in_checkmaite.py"),
        tmp_path_factory.mktemp("checkmaite"),
    )
    command = [peer_python("checkmaite"), program, folder, VISION / "coco-val2017-20"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@needs_shared
def test_ours_run_in_the_older_maite_and_in_checkmaite(found):
    assert found["versions"][0] == "0.9.5"
    assert [found["maite"], *found["checkmaite"]] == [RECALL] * 3
    assert found["per_class"] == pytest.approx({"red": 2 / 3, "green": 2 / 3, "blue": 1})
    assert found["classification"] == pytest.approx([8 / 9] * 2)
    assert found["their_metric_on_ours"] == pytest.approx((7 / 11 + 7 / 11 + 1) / 3)


@needs_shared
def test_its_cache_serves_no_score_from_before_a_relabelling(found):
    assert found["relabelled"] == pytest.approx(7 / 18)


@needs_shared
def test_an_nrtk_perturber_works_in_its_loop_and_in_ours(found):
    assert found["nrtk_in_maite"] == pytest.approx(3 / 9)
    assert found["nrtk_in_ours"] == {"0.7": pytest.approx(3 / 9), "1.0": RECALL}


@needs_shared
def test_its_dataset_and_metric_run_in_ours_and_can_be_sliced(found):
    for ours, theirs in (found["theirs_in_ours"], found["their_slice"]):
        assert 0 < ours == pytest.approx(theirs)
    assert found["theirs_in_ours"] != found["their_slice"]
