"""The same numbers as TrackEval's, on random sequences that are full of ties."""

import json
import subprocess

import pytest

from mot_files import score, write_random
from peers import peer_python
from support import ROOT

pytestmark = pytest.mark.full


def test_every_metric_of_every_sequence_equals_trackevals(tmp_path):
    benchmarks = "MOT15", "MOT16", "MOT17", "MOT20"
    jobs = [
        (name, [0.5, 0.5, 0.5, 0.3, 0.75][seed % 5], write_random(tmp_path / str(seed), seed, name))
        for seed, name in enumerate(benchmarks * 25)
    ]
    arguments = [str(value) for job in jobs for value in job]
    command = [peer_python("more-tasks"), ROOT / "tests" / "trackeval_peer.py", *arguments]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    results = json.loads(output.splitlines()[-1])["results"]
    for (benchmark, threshold, folder), expected in zip(jobs, results, strict=True):
        evaluation = score(folder, benchmark, iou_threshold=threshold)
        videos = {result.sample_id: result.metrics for result in evaluation}
        for name, theirs in {None: expected["combined"], **expected["sequences"]}.items():
            ours = videos.get(name, evaluation.metrics)
            # TrackEval gives a number where there is no match to average.
            undefined = {"motp": 0} if ours.get("motp") is None else {}
            ours = {key: ours.get(key) for key in theirs} | undefined
            assert ours == pytest.approx(theirs, abs=1e-9), (folder, name)
