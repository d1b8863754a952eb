"""What many tests share: public data, the command line, and a small typed workflow."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import truthset as ts
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator
from truthset.formats import read_coco, read_coco_predictions
from truthset.matching import match

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
VISION = SHARED / "data" / "vision"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the public data in ../shared is absent"
)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


@contextlib.contextmanager
def started(command, **options):
    """A process that is killed at the end with its children, so a failed test waits for none."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def truthset(*arguments, **options):
    return python("-m", "truthset", *arguments, **options)


def truthset_json(*arguments):
    done = truthset(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


def write_json(path, data):
    path.write_text(json.dumps(data))
    return path


def score_files(truth, predictions, geometry="box", **options):
    case = read_coco(truth)
    found = read_coco_predictions(predictions, case)
    return ts.evaluate(found, case, DetectionEvaluator(geometry, **options))


def score_coco(folder, truth, results, geometry="box", **options):
    files = write_json(folder / "gt.json", truth), write_json(folder / "pred.json", results)
    return score_files(*files, geometry, **options)


def small_coco():
    """Two images with one crate each. The first is found exactly, the second at IoU 0.72."""
    truth = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 400, "height": 300} for n in (1, 2)],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, "bbox": [10, 10, 100, 100], "area": 10000}
            for n in (1, 2)
        ],
        "categories": [{"id": 1, "name": "crate"}],
    }
    results = [
        {"image_id": 1, "category_id": 1, "bbox": [10, 10, 100, 100], "score": 0.9},
        {"image_id": 2, "category_id": 1, "bbox": [10, 10, 100, 72], "score": 0.8},
    ]
    return truth, results


SMALL_COCO_MAP = (5 + 5 * 51 / 101) / 10


@dataclass(frozen=True)
class Frame(ts.Image):
    weather: str
    metadata: ts.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Labels(ts.GroundTruth):
    objects: list[LabeledBoundingBox]
    visibility: int = 5


@dataclass(frozen=True)
class Detections(ts.Inference):
    objects: list[ScoredLabeledBoundingBox]


class CountError(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        error = abs(len(inference.objects) - len(ground_truth.objects))
        matches = match(inference.objects, ground_truth.objects)
        return ts.SampleResult(matches, float(error == 0), {"count_error": error})


class WorstCountError(CountError):
    def aggregate(self, results):
        return {"worst": max(result.metrics["count_error"] for result in results)}


def highway(count=40, seed=0):
    """Frames, their labels and a detector's output, with tied scores and empty frames."""
    random = np.random.default_rng(seed)
    pairs, inferences = [], []
    for number in range(count):
        corners = random.integers(0, 200, (random.integers(0, 5), 2))
        sides = random.integers(10, 120, corners.shape)
        true = [
            LabeledBoundingBox(corner, corner + side, random.choice(["car", "bus", "van"]))
            for corner, side in zip(corners, sides, strict=True)
        ]
        found = [
            ScoredLabeledBoundingBox(
                box.top_left,
                box.bottom_right + random.integers(0, 25, 2),
                box.label if random.random() < 0.8 else "car",
                random.integers(1, 6) / 5,
            )
            for box in true
            for _ in range(random.integers(0, 3))
        ]
        metadata = {"lane": number % 4, "tags": ["a", "b"][: number % 3]}
        frame = Frame(f"{number}.jpg", ["sun", "rain", "fog"][number % 3], metadata)
        pairs.append((frame, Labels(true, visibility=number % 5)))
        inferences.append(Detections(found))
    case = ts.TestCase("highway", pairs, labels=["car", "bus", "van"])
    return case, ts.Predictions("detector", inferences)


def from_scratch(evaluation, evaluator, labels=("car", "bus", "van")):
    """Evaluate the samples of a slice again, as objects."""
    case = ts.TestCase(
        "subset", [(one.sample, one.ground_truth) for one in evaluation], labels=labels
    )
    return ts.evaluate(
        ts.Predictions("again", [one.inference for one in evaluation]), case, evaluator
    )


class Blank(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult()


BLANK = Blank()
