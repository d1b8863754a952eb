"""Our `COCOeval` and pycocotools', from loaded `COCO` objects to the printed summary."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import sys
import time
from collections.abc import Iterator

from timing import Line, check_agreement, race, run
from workloads import workload

JOBS = ("cocoeval",)
MODULES = {"truthset": "truthset.cocoapi", "pycocotools": "pycocotools.cocoeval"}


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    """pycocotools runs once, since it takes a minute."""
    files = workload("box", options.workloads, options.tools, options.images)
    timings = race({"truthset": [__file__, "truthset", *files]}, options.turns)
    if options.skip_pycocotools:
        yield Line(job, "without its peer", timings["truthset"].seconds, float("inf"), "s")
        return
    timings["pycocotools"] = run([__file__, "pycocotools", *files])
    check_agreement(timings)
    detail = ", ".join(f"{name} {one.seconds:.2f} s" for name, one in timings.items())
    yield Line(job, detail, timings["truthset"].seconds / timings["pycocotools"].seconds, 1 / 20)


def scored(contestant: str, truth: str, predictions: str) -> dict:
    """Loading the compiled kernels is part of the time. Each class's AP is compared too."""
    from pycocotools.coco import COCO

    module = importlib.import_module(MODULES[contestant])
    dataset = COCO(truth)
    results = dataset.loadRes(predictions)
    start = time.perf_counter()
    scoring = module.COCOeval(dataset, results, "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    seconds = time.perf_counter() - start
    means = [scoring.eval[name].mean(axis=(0, 1)).ravel() for name in ("precision", "scores")]
    return {
        "seconds": seconds,
        "stats": [float(x) for part in (scoring.stats, *means) for x in part],
    }


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = scored(*sys.argv[1:])
    print(json.dumps(result))
