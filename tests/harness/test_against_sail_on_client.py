"""The unmodified ParHarness of sail-on-client 0.30.0, against the real server."""

import json
import subprocess
from pathlib import Path

import pytest
from blind_support import SAIL_ON, flat, published, published_metrics, server

import truthset as ts
from peers import peer_python
from support import needs_shared

pytestmark = pytest.mark.full


@needs_shared
def test_it_completes_and_resumes_every_published_test(tmp_path):
    python, script = peer_python("sail-on"), Path(__file__).with_name("with_sail_on_client.py")
    with server(tmp_path / "store", SAIL_ON, "--token", "sesame") as running:
        url = running.url.replace("//", "//agent:sesame@")
        done = subprocess.run(
            [python, script, url, SAIL_ON, tmp_path], capture_output=True, text=True, timeout=300
        )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found.pop("refusal") == "HintNotAllowed"
    assert found.keys() == published().keys()
    stored = {one.tests: one for one in ts.Store(tmp_path / "store").evaluations()}
    for test, expected in published().items():
        run = found[test]
        assert (run["before"], run["after"], run["metadata"]) == ([], [test], expected["metadata"])
        assert run["scores"].pop("nmi", None) == stored[test].metrics["nmi"]
        run["scores"].pop("nmi_samples", None)
        ours, theirs = flat(run["scores"]), published_metrics(test, "evaluate", "on_novel")
        # The client drops its baseline, and has the wrong unknown column outside images.
        wrong = ("m_nrp",) if expected["domain"] == "image_classification" else ("m_nrp", "m_ndp")
        kept = {name: value for name, value in theirs.items() if not name.startswith(wrong)}
        assert {name: ours[name] for name in kept} == pytest.approx(kept, abs=1e-9)
        last_score = [text for kind, text in run["told"] if kind == "score"][-1]
        assert round(float(last_score.removeprefix("accuracy,")), 5) == stored[test].score
    assert stored["OND.0.90001.8714062"].metrics["nmi_samples"] == 32
    assert found["OND.1.1.1234"]["told"][0] == [
        "classification",
        "n01484850_18013.JPEG,1\nn01484850_24624.JPEG,2\n",
    ]
    assert "Traceback" not in running.log()
