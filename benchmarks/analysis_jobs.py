"""`truthset compare` and `truthset weak-slices`, against one `truthset evaluate`."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from timing import Line, command, race
from workloads import workload

JOBS = ("compare", "weak-slices")
QUESTIONS = {
    "compare": {
        "compare": ["compare", "baseline", "candidate", "--draws", "1000"],
        "compare --by weather": ["compare", "baseline", "candidate", "--by", "weather"],
    },
    "weak-slices": {"weak-slices": ["weak-slices", "baseline"]},
}


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    """Whole processes, with every class's interval."""
    truth, baseline = workload("box", options.workloads, options.tools, options.images)
    with tempfile.TemporaryDirectory() as folder:
        store, candidate = Path(folder, "store"), Path(folder, "candidate.json")
        # In its own process, so that its memory is not charged to the runs forked later.
        subprocess.run([sys.executable, __file__, baseline, candidate], check=True)
        for model, found in ("baseline", baseline), ("candidate", candidate):
            storing = [*command((truth, found), "box"), "--model", model, "--store", store]
            subprocess.run([sys.executable, *storing], check=True, stdout=subprocess.DEVNULL)
        contestants = {
            name: ["-m", "truthset", *arguments, "--store", store, "--json"]
            for name, arguments in QUESTIONS[job].items()
        }
        timings = race(
            {"evaluate": command((truth, baseline), "box"), **contestants}, options.turns
        )
    unit = timings.pop("evaluate").process_seconds
    for name, timing in timings.items():
        detail = f"{timing.process_seconds:.2f} s, evaluate {unit:.2f} s"
        yield Line(name, detail, timing.process_seconds / unit, 10)
        yield Line(f"{name}: memory", "", timing.megabytes, 1000, "MB")


def write_candidate(baseline: Path, candidate: Path) -> None:
    """A second model, whose boxes and scores are all a little different."""
    results = json.loads(baseline.read_bytes())
    noise = np.random.default_rng(0).normal(0, 0.02, (len(results), 2)).tolist()
    for result, (shift, change) in zip(results, noise, strict=True):
        result["bbox"][0] += shift * result["bbox"][2]
        result["score"] = round(abs(result["score"] + change), 5)
    candidate.write_text(json.dumps(results))


if __name__ == "__main__":
    write_candidate(*map(Path, sys.argv[1:]))
