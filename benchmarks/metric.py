"""1,000 images through `update` and `compute`, of our MAITE metric or of torchmetrics'."""

import json
import sys
import time
from types import SimpleNamespace

import numpy as np
import torch
from torchmetrics.detection import MeanAveragePrecision

from truthset.evaluators import DetectionEvaluator
from truthset.maite import to_metric

IMAGES, BATCH_SIZE, CLASSES = 1000, 16, 80
NAMES = ("map", "map_50", "map_75", "mar_1", "mar_10", "mar_100")
# Its default thresholds are these in 32 bits, which moves its numbers in the fourth place.
THRESHOLDS = {
    "iou_thresholds": np.linspace(0.5, 0.95, 10).tolist(),
    "rec_thresholds": np.linspace(0, 1, 101).tolist(),
}
random = np.random.default_rng(0)


def target(corners, sizes, labels, scores):
    boxes = np.hstack([corners, corners + sizes]).round()  # Whole, so 32 bits lose nothing.
    parts = {"boxes": boxes.astype("f4"), "labels": labels, "scores": scores.astype("f4")}
    return {name: torch.from_numpy(one) for name, one in parts.items()}


def image():
    """7 objects, and 100 predictions of which a third lie near one."""
    corners, sizes = random.uniform(0, 400, (74, 2)), random.uniform(15, 200, (74, 2))
    labels = random.integers(0, CLASSES, 74)
    rows = np.append(random.integers(0, 7, 33), np.arange(7, 74))
    jittered = sizes[rows] * random.uniform(0.7, 1.3, (100, 2))
    found = target(corners[rows], jittered, labels[rows], random.random(100))
    return found, target(corners[:7], sizes[:7], labels[:7], np.ones(7))


def race(ours, update):
    """Time the metric that the command line names. `update` gives one batch to `ours`."""
    images = [image() for _ in range(IMAGES)]
    start = time.perf_counter()
    is_ours = sys.argv[1] == "truthset"
    metric = ours(DetectionEvaluator()) if is_ours else MeanAveragePrecision(**THRESHOLDS)
    for first in range(0, IMAGES, BATCH_SIZE):
        sides = [list(side) for side in zip(*images[first : first + BATCH_SIZE], strict=True)]
        if is_ours:
            update(metric, sides, range(first, first + len(sides[0])))
        else:
            metric.update(*sides)
    results = metric.compute()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "stats": [float(results[one]) for one in NAMES]}))


def update_as_maite(metric, sides, ids):
    targets = ([SimpleNamespace(**one) for one in side] for side in sides)
    metric.update(*targets, [{"id": number} for number in ids])


if __name__ == "__main__":
    race(to_metric, update_as_maite)
