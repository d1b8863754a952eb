"""LVIS's rules on 1,203 classes and 300 predictions an image, from files to numbers."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from jobs import summary_numbers
from timing import Line, check_agreement, race

JOBS = ("lvis",)
CLASSES, PREDICTIONS, OBJECTS = 1203, 300, 12


def write_workload(folder: Path, count: int) -> None:
    """Classes follow Zipf's law. As in LVIS, most predictions are of unverified classes."""
    import numpy as np

    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, CLASSES + 1)

    def classes(size: int) -> np.ndarray:
        return random.choice(CLASSES, size, p=shares / shares.sum()) + 1

    def boxes(size: int) -> np.ndarray:
        return np.hstack([random.uniform(0, 400, (size, 2)), 6 * 35 ** random.random((size, 2))])

    images, annotations, results = [], [], []
    for image in range(1, count + 1):
        present = classes(4)
        labels = random.choice(present, random.poisson(OBJECTS))
        true = boxes(len(labels)).round(2)
        images.append(
            {"id": image, "width": 640, "height": 640, "file_name": f"{image}.jpg"}
            | {"neg_category_ids": np.setdiff1d(classes(12), present).tolist()}
            | {"not_exhaustive_category_ids": labels[: int(random.random() < 0.3)].tolist()}
        )
        for label, (x, y, w, h) in zip(labels.tolist(), true.tolist(), strict=True):
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image, "category_id": label}
                | {"bbox": [x, y, w, h], "area": round(w * h / 2, 2)}
                | {"segmentation": [[x, y, round(x + w, 2), y, x, round(y + h, 2)]]}
            )
        found, said, near = boxes(PREDICTIONS), classes(PREDICTIONS), 4 * len(labels)
        errors = random.normal(0, 0.08, (near, 4)) * np.tile(true[:, 2:], (4, 2))
        found[:near], said[:near] = np.tile(true, (4, 1)) + errors, np.tile(labels, 4)
        scores = random.random(PREDICTIONS) ** np.where(np.arange(PREDICTIONS) < near, 1, 6)
        rows = zip(said.tolist(), found.round(2).tolist(), scores.round(5).tolist(), strict=True)
        results += [
            {"image_id": image, "category_id": label, "bbox": box, "score": score}
            for label, box, score in rows
        ]
    categories = [
        {"id": n, "name": f"class {n}", "frequency": "fcr"[(n > 405) + (n > 866)]}
        for n in range(1, CLASSES + 1)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pred.json").write_text(json.dumps(results))
    dataset = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "gt.json").write_text(json.dumps(dataset))


def with_truthset(truth: str, predictions: str) -> dict:
    from truthset import evaluate
    from truthset.evaluators import DetectionEvaluator
    from truthset.formats import read_coco, read_coco_predictions

    start = time.perf_counter()
    case, evaluator = read_coco(truth), DetectionEvaluator(rules="lvis")
    metrics = evaluate(read_coco_predictions(predictions, case), case, evaluator).metrics
    return {"seconds": time.perf_counter() - start, "stats": summary_numbers(metrics)}


def with_hotcoco(truth: str, predictions: str) -> dict:
    import hotcoco

    start = time.perf_counter()
    dataset = hotcoco.COCO(truth)
    evaluation = hotcoco.LVISeval(dataset, dataset.load_res(predictions), "bbox")
    evaluation.run()
    return {"seconds": time.perf_counter() - start, "stats": list(map(float, evaluation.stats))}


def measure(job: str, options: argparse.Namespace) -> Iterator[Line]:
    folder = options.workloads / f"lvis-{options.images}"
    files = folder / "gt.json", folder / "pred.json"
    if not files[0].exists():
        subprocess.run([sys.executable, __file__, "write", folder, str(options.images)], check=True)
    contestants = {name: [__file__, name, *files] for name in ("truthset", "hotcoco")}
    timings = race(contestants, options.turns)
    check_agreement(timings)
    detail = ", ".join(
        f"{name} {one.seconds:.2f} s and {one.megabytes:.0f} MB" for name, one in timings.items()
    )
    ratio = timings["truthset"].seconds / timings["hotcoco"].seconds
    yield Line("lvis: files to numbers", detail, ratio, 1)


if __name__ == "__main__":
    name, first, second = sys.argv[1:]
    if name == "write":
        write_workload(Path(first), int(second))
    else:
        run = {"truthset": with_truthset, "hotcoco": with_hotcoco}[name]
        print(json.dumps(run(first, second)))
