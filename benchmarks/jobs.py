"""The timed jobs. Each runs in a fresh process, and prints its seconds and numbers as JSON."""

from __future__ import annotations

import contextlib
import json
import sys
import time
import timeit
from pathlib import Path

SLICE_FIELDS = ("site", "weather")


def summary_numbers(metrics) -> list[float]:
    """COCO's summary, in its order and with its -1 for undefined."""
    numbers = [value for name, value in metrics.items() if name.startswith(("map", "mar"))]
    return [-1.0 if value is None else value for value in numbers]


def files(truth: str, predictions: str, geometry: str) -> dict:
    """Two files to the summary numbers. Loading the compiled kernels is part of the time."""
    from truthset import evaluate
    from truthset.evaluators import DetectionEvaluator
    from truthset.formats import read_coco, read_coco_predictions

    start = time.perf_counter()
    case = read_coco(truth)
    evaluation = evaluate(
        read_coco_predictions(predictions, case), case, DetectionEvaluator(geometry)
    )
    stats = summary_numbers(evaluation.metrics)
    return {"seconds": time.perf_counter() - start, "stats": stats}


def slices(truth: str, predictions: str) -> dict:
    """From a scored evaluation to every slice's numbers, grouping included."""
    import duckdb  # noqa: F401  Imports are not timed.

    from truthset import evaluate
    from truthset.evaluators import DetectionEvaluator
    from truthset.formats import read_coco, read_coco_predictions

    case = read_coco(truth)
    evaluation = evaluate(read_coco_predictions(predictions, case), case, DetectionEvaluator())
    start = time.perf_counter()
    found = {
        value: part.metrics for name in SLICE_FIELDS for value, part in evaluation.by(name).items()
    }
    seconds = time.perf_counter() - start
    return {
        "seconds": seconds,
        "stats": [x for key in sorted(found) for x in summary_numbers(found[key])],
    }


def hotcoco_slices(truth: str, predictions: str) -> dict:
    """The same with hotcoco's `slice_by`, which is handed the groups."""
    import hotcoco

    groups: dict[str, list[int]] = {}
    for image in json.loads(Path(truth).read_bytes())["images"]:
        for name in SLICE_FIELDS:
            groups.setdefault(image[name], []).append(image["id"])
    dataset = hotcoco.COCO(truth)
    evaluation = hotcoco.COCOeval(dataset, dataset.loadRes(predictions), "bbox")
    evaluation.evaluate()
    start = time.perf_counter()
    found = evaluation.slice_by(groups)
    seconds = time.perf_counter() - start
    order = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
    return {
        "seconds": seconds,
        "stats": [found[key][name] for key in sorted(groups) for name in order],
    }


def box() -> dict:
    """Building one validated box, with a label and a score, from keywords."""
    from truthset.annotation import ScoredLabeledBoundingBox

    def build():
        return ScoredLabeledBoundingBox(
            top_left=(1.0, 2.0), bottom_right=(3.0, 4.0), label="car", score=0.5
        )

    build()
    return {"seconds": min(timeit.repeat(build, number=20_000, repeat=5)) / 20_000, "stats": []}


def overhead(source: str) -> dict:
    """Seconds a sample, from users' objects to a stored evaluation, with trivial user code."""
    from dataclasses import dataclass

    import truthset as ts

    @dataclass(frozen=True)
    class Photo(ts.Image):
        site: str

    @dataclass(frozen=True)
    class Truth(ts.GroundTruth):
        count: int

    @dataclass(frozen=True)
    class Guess(ts.Inference):
        count: int

    class Error(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            error = abs(ground_truth.count - inference.count)
            return ts.SampleResult(score=float(error == 0), metrics={"error": error})

    count, guess = 100_000, Guess(1)
    pairs = [(Photo(f"{n}.jpg", f"site {n % 9}"), Truth(n % 3)) for n in range(count)]
    start = time.perf_counter()
    case = ts.TestCase("photos", pairs)
    model = (
        ts.Model("m", lambda _: guess)
        if source == "model"
        else ts.Predictions("m", [guess] * count)
    )
    ts.evaluate(model, case, Error(), store=ts.Store())
    return {"seconds": (time.perf_counter() - start) / count, "stats": []}


if __name__ == "__main__":
    job = {job.__name__: job for job in (files, slices, hotcoco_slices, box, overhead)}[sys.argv[1]]
    with contextlib.redirect_stdout(sys.stderr):
        result = job(*sys.argv[2:])
    print(json.dumps(result))
