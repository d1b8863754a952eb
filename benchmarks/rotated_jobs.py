"""Rotated boxes, from two COCO files with an `obb` for each object to the summary numbers."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jobs import summary_numbers
from timing import Line, check_agreement, race
from workloads import workload

JOBS = ("rotated",)


def make(truth: str, predictions: str, folder: str) -> None:
    """Turn the box workload: one angle for each image and class, and some noise for each box."""
    random = np.random.default_rng(0)
    dataset, results = (json.loads(Path(name).read_bytes()) for name in (truth, predictions))
    for record in (*dataset["annotations"], *results):
        left, top, width, height = record["bbox"]
        angle = (record["image_id"] + record["category_id"]) % 3 - 1 + random.normal(0, 0.05)
        box = [left + width / 2, top + height / 2, width, height, angle]
        record["obb"] = [round(number, 3) for number in box]
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "gt.json").write_text(json.dumps(dataset))
    Path(folder, "pred.json").write_text(json.dumps(results))


def files(truth: str, predictions: str) -> None:
    """Loading the compiled kernels is part of the time."""
    from truthset import evaluate
    from truthset.evaluators import DetectionEvaluator
    from truthset.formats import read_coco, read_coco_predictions

    start = time.perf_counter()
    case = read_coco(truth, angles="radians")
    found = read_coco_predictions(predictions, case, angles="radians")
    stats = summary_numbers(evaluate(found, case, DetectionEvaluator("rotated")).metrics)
    print(json.dumps({"seconds": time.perf_counter() - start, "stats": stats}))


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    folder = options.workloads / f"rotated-{options.images}"
    paths = folder / "gt.json", folder / "pred.json"
    if not paths[1].exists():
        boxes = workload("box", options.workloads, options.tools, options.images)
        subprocess.run([sys.executable, __file__, "make", *boxes, folder], check=True)
    contestants = {
        "truthset": [__file__, "files", *paths],
        "hotcoco": [options.tools / "run_coco_peer.py", "hotcoco", *paths, "obb"],
    }
    timings = race(contestants, options.turns)
    check_agreement(timings, 1e-9)
    detail = ", ".join(f"{name} {one.seconds:.2f} s" for name, one in timings.items())
    ours, theirs = (one.seconds for one in timings.values())
    yield Line("rotated: files to numbers", detail, ours / theirs, 1)


if __name__ == "__main__":
    {"make": make, "files": files}[sys.argv[1]](*sys.argv[2:])
