"""Users' own types and evaluators against the file path, and one image of very many objects."""

from __future__ import annotations

import argparse
import json
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import truthset as ts
from timing import Line, race, run
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from workloads import workload

JOBS = ("own-types", "crowded-image")
CROWD = 40_000
GEOMETRIES = ("box", "mask", "keypoints", "rotated", "3d")


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    yield from {"own-types": own_types, "crowded-image": crowded_image}[job](options)


def own_types(options: argparse.Namespace) -> Iterator[Line]:
    """From numbers in memory to a stored evaluation, over the same from two files."""
    files = workload("box", options.workloads, options.tools, options.images)
    names = ("from_files", "from_objects", "with_match", "plain_objects")
    timings = race({name: [__file__, name, *files] for name in names}, options.turns)
    stored, objects, custom, plain = timings.values()
    if stored.stats != objects.stats:
        sys.exit(f"files give {stored.stats}, and objects {objects.stats}")
    for title, timing, limit in (("DetectionEvaluator", objects, 3), ("match", custom, 5)):
        detail = (
            f"objects {timing.seconds:.2f} s, files {stored.seconds:.2f} s, "
            f"only building plain dataclasses {plain.seconds:.2f} s"
        )
        yield Line(f"own types: {title}", detail, timing.seconds / stored.seconds, limit)


def crowded_image(options: argparse.Namespace) -> Iterator[Line]:
    """The whole process, which builds the objects too."""
    jobs = [("analyse", geometry) for geometry in GEOMETRIES]
    jobs += [("pair", method) for method in ("greedy", "pascal", "optimal")]
    for job, choice in jobs:
        timing = run([__file__, job, choice])
        title = f"{CROWD:,} objects: {choice}"
        yield Line(title, f"{timing.seconds:.2f} s", timing.megabytes, 1000, "MB")


@dataclass(frozen=True)
class Labels(ts.GroundTruth):
    boxes: list[LabeledBoundingBox]


@dataclass(frozen=True)
class Detections(ts.Inference):
    boxes: list[ScoredLabeledBoundingBox]


def from_files(truth: str, predictions: str) -> dict:
    from truthset.evaluators import DetectionEvaluator
    from truthset.formats import read_coco, read_coco_predictions

    start = time.perf_counter()
    case = read_coco(truth)
    found = read_coco_predictions(predictions, case)
    evaluation = ts.evaluate(found, case, DetectionEvaluator(), store=ts.Store())
    return {"seconds": time.perf_counter() - start, "stats": [round(evaluation.score, 9)]}


def numbers(truth: str, predictions: str) -> tuple[dict, dict, dict]:
    """Each image's file name, its true rows and its predicted rows."""
    dataset = json.loads(Path(truth).read_bytes())
    names = {category["id"]: category["name"] for category in dataset["categories"]}
    true, predicted = defaultdict(list), defaultdict(list)
    for row in dataset["annotations"]:
        true[row["image_id"]].append((*row["bbox"], names[row["category_id"]], row["iscrowd"]))
    for row in json.loads(Path(predictions).read_bytes()):
        predicted[row["image_id"]].append((*row["bbox"], names[row["category_id"]], row["score"]))
    return {image["id"]: image["file_name"] for image in dataset["images"]}, true, predicted


def plain_objects(truth: str, predictions: str) -> dict:
    """What Python itself takes to build as many objects, with no validation and no scoring."""

    @dataclass(frozen=True)
    class Box:
        top_left: tuple[float, float]
        bottom_right: tuple[float, float]
        label: str
        value: float

    images, *sides = numbers(truth, predictions)
    start = time.perf_counter()
    built = [
        [Box((x, y), (x + width, y + height), *rest) for x, y, width, height, *rest in side[image]]
        for image in images
        for side in sides
    ]
    return {"seconds": time.perf_counter() - start, "stats": [len(built)]}


def from_objects(truth: str, predictions: str, evaluator: ts.Evaluator | None = None) -> dict:
    from truthset.evaluators import DetectionEvaluator

    images, true, predicted = numbers(truth, predictions)
    start = time.perf_counter()
    pairs, inferences = [], []
    for image, file_name in images.items():
        objects = [
            LabeledBoundingBox((x, y), (x + width, y + height), label, crowd=crowd)
            for x, y, width, height, label, crowd in true[image]
        ]
        found = [
            ScoredLabeledBoundingBox((x, y), (x + width, y + height), label, score)
            for x, y, width, height, label, score in predicted[image]
        ]
        pairs.append((ts.Image(file_name), Labels(objects)))
        inferences.append(Detections(found))
    case, model = ts.TestCase("photos", pairs), ts.Predictions("model", inferences)
    evaluation = ts.evaluate(model, case, evaluator or DetectionEvaluator(), store=ts.Store())
    return {"seconds": time.perf_counter() - start, "stats": [round(evaluation.score, 9)]}


def with_match(truth: str, predictions: str) -> dict:
    from truthset.matching import match
    from truthset.measures import F1

    class Boxes(ts.Evaluator):
        score_metric = "f1"
        measures = {"f1": F1()}

        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(match(inference.boxes, ground_truth.boxes))

    return from_objects(truth, predictions, Boxes())


def shape(geometry: str, x: float, y: float, *label_and_score) -> ts.annotation.Annotation:
    """An object of about 10 pixels, labelled and perhaps scored."""
    corners = [(x, y), (x + 10, y + 1), (x + 9, y + 10), (x - 1, y + 9)]
    kind, arguments = {
        "box": ("BoundingBox", [(x, y), (x + 10, y + 10)]),
        "mask": ("Polygon", [corners]),
        "keypoints": ("Keypoints", [corners]),
        "rotated": ("RotatedBox", [corners]),
        "3d": ("BoundingBox3D", [(x, y, 0), (10, 10, 2), (0, 0, 0.1)]),
    }[geometry]
    cls = getattr(ts.annotation, f"{'Scored' * (len(label_and_score) > 1)}Labeled{kind}")
    return cls(*arguments, *label_and_score)


def crowd(geometry: str) -> tuple[list, list]:
    """Objects on a grid. Most have a prediction close by, and some of those have another class."""
    rng = random.Random(0)
    places = [(20.0 * (at % 200), 20.0 * (at // 200)) for at in range(CROWD)]
    found = [
        shape(geometry, x + rng.gauss(0, 1.5), y, "cell" if at % 9 else "dust", rng.random())
        for at, (x, y) in enumerate(places)
    ]
    return found, [shape(geometry, x, y, "cell") for x, y in places]


def analyse(geometry: str) -> dict:
    """Score the image, and find its error types and its confusion matrix."""
    from truthset.evaluators import DetectionEvaluator

    @dataclass(frozen=True)
    class Cells(ts.GroundTruth):
        cells: list[ts.annotation.Annotation]

    @dataclass(frozen=True)
    class Seen(ts.Inference):
        cells: list[ts.annotation.Annotation]

    found, true = crowd(geometry)
    start = time.perf_counter()
    case = ts.TestCase("slide", [(ts.Image("slide.png"), Cells(true))], labels=["cell", "dust"])
    sigmas = [0.1] * 4 if geometry == "keypoints" else None
    evaluator = DetectionEvaluator(geometry, max_detections=[CROWD], sigmas=sigmas)
    evaluation = ts.evaluate(ts.Predictions("model", [Seen(found)]), case, evaluator)
    ts.analysis.error_types(evaluation), ts.analysis.confusion_matrix(evaluation)
    return {"seconds": time.perf_counter() - start, "stats": [evaluation.score]}


def pair(method: str) -> dict:
    from truthset.matching import match

    found, true = crowd("box")
    start = time.perf_counter()
    matches = match(found, true, method=method)
    return {"seconds": time.perf_counter() - start, "stats": [len(matches)]}


if __name__ == "__main__":
    jobs = {
        job.__name__: job
        for job in (from_files, from_objects, with_match, plain_objects, analyse, pair)
    }
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
