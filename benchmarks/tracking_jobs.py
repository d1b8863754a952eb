"""Tracking, from MOTChallenge files to numbers, beside TrackEval.

One video has 5,000 frames, each with 30 people who walk through one another, and 3 distractors. The
tracker misses some, adds false boxes, and changes its ids now and then. Run as a script, this is
truthset's side of the job.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from timing import HERE, Line, check_agreement, race

JOBS = ("tracking",)
FRAMES, PEOPLE, DISTRACTORS = 5000, 30, 3


def write_workload(folder: Path) -> None:
    random, count = np.random.default_rng(0), PEOPLE + DISTRACTORS
    frames, slots = np.divmod(np.arange(FRAMES * count), count)
    walked = random.uniform(0, 1, (count, 2))[slots] * 4000
    walked += random.normal(0, 2, (count, 2))[slots] * frames[:, None]
    corners = abs(walked % (3600, 1700) - (1800, 850))  # They turn back at the edges.
    boxes = np.hstack([corners, (random.uniform(40, 100, (count, 1)) * (1, 2.5))[slots]])
    ids = (frames + 97 * slots) // 500 * count + slots + 1
    is_person = slots < PEOPLE
    truth = np.column_stack([frames + 1, ids, boxes, is_person, np.where(is_person, 1, 7)])

    changes = (random.random((FRAMES, count)) < 0.003).cumsum(axis=0).ravel()
    track_ids = np.unique(ids * 1000 + changes, return_inverse=True)[1] + 1
    found = np.column_stack([frames + 1, track_ids, boxes + random.normal(0, 4, boxes.shape)])
    is_false = random.random(len(found)) < 0.04
    found[is_false, 2:4] += random.normal(0, 80, (is_false.sum(), 2))
    found = found[random.random(len(found)) < 0.92]

    (folder / "truth" / "walk" / "gt").mkdir(parents=True, exist_ok=True)
    (folder / "predictions").mkdir(exist_ok=True)
    box = "%d,%d,%.2f,%.2f,%.2f,%.2f"
    np.savetxt(folder / "truth" / "walk" / "gt" / "gt.txt", truth, f"{box},%d,%d,1")
    np.savetxt(folder / "predictions" / "walk.txt", found, f"{box},0.9,-1,-1,-1")
    (folder / "truth" / "walk" / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={FRAMES}\n")


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    from peers import peer_python

    folder = options.workloads / f"tracking-{FRAMES}"
    if not (folder / "truth" / "walk" / "seqinfo.ini").exists():
        write_workload(folder)
    peer = [peer_python("more-tasks"), HERE.parent / "tests" / "trackeval_peer.py", "MOT17", 0.5]
    files = folder / "truth", folder / "predictions"
    timings = race(
        {
            "truthset": [__file__, *files],
            "TrackEval": [*peer, folder],
            "command": ["-m", "truthset", "evaluate", "tracking", *files],
        },
        options.turns,
    )
    command = timings.pop("command").process_seconds
    check_agreement(timings, 1e-9)
    ours, theirs = timings["truthset"].seconds, timings["TrackEval"]
    detail = f"truthset {ours:.2f} s, TrackEval {theirs.seconds:.2f} s; as processes, "
    detail += f"{command:.2f} s with storing and {theirs.process_seconds:.2f} s"
    yield Line("tracking: files to numbers", detail, ours / theirs.seconds, 0.2)


def files_to_numbers(truth: str, predictions: str) -> dict:
    """Loading the kernels is part of the time, and so is importing SciPy where a tie needs it."""
    from truthset import evaluate
    from truthset.evaluators import TrackingEvaluator
    from truthset.formats import read_mot, read_mot_predictions

    start = time.perf_counter()
    case = read_mot(truth, benchmark="MOT17")
    metrics = evaluate(read_mot_predictions(predictions, case), case, TrackingEvaluator()).metrics
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "stats": [metrics[key] for key in sorted(metrics)]}


if __name__ == "__main__":
    print(json.dumps(files_to_numbers(*sys.argv[1:])))
