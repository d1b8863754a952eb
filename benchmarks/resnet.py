"""A ResNet-18 over JPEG files: a stored run, or a bare MAITE loop with the same parts."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from maite import tasks
from PIL import Image

import truthset as ts
from truthset.maite import evaluate, to_dataset

IMAGES, BATCH_SIZE = 1000, 16


class Accuracy:
    """The least that a MAITE metric can do."""

    def __init__(self):
        self.metadata = {"id": "accuracy"}

    def reset(self):
        self.right = []

    def update(self, predictions, targets, metadata):
        self.right += [a.argmax() == b.argmax() for a, b in zip(predictions, targets, strict=True)]

    def compute(self):
        return {"accuracy": float(np.mean(self.right))}


def write_images(folder):
    """500 x 375, as ImageNet's usually are, in a folder for each of its 1,000 classes."""
    random = np.random.default_rng(0)
    for number in range(IMAGES):
        (place := folder / f"{number % 1000:04}").mkdir(exist_ok=True)
        coarse = Image.fromarray(random.integers(0, 256, (30, 40, 3), np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(place / f"{number}.jpg")


with tempfile.TemporaryDirectory() as folder:
    write_images(Path(folder))
    case = ts.formats.read_yolo_classification(folder)
    torch.manual_seed(0)
    weights = torchvision.models.resnet18().state_dict()
    model = ts.models.torchvision(
        "resnet18", weights, index2label=case.labels, batch_size=BATCH_SIZE
    )
    dataset = to_dataset(case)
    model([dataset.get_input(0)] * BATCH_SIZE)
    start = time.perf_counter()
    if sys.argv[1] == "truthset":
        metrics = evaluate(model, case, store=ts.Store()).metrics
    else:
        metrics = tasks.evaluate(
            model=model, dataset=dataset, metric=Accuracy(), batch_size=BATCH_SIZE
        )[0]
    print(json.dumps({"seconds": time.perf_counter() - start, "stats": [metrics["accuracy"]]}))
