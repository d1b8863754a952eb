"""Writes the demo's data as COCO files."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import truthset as ts
from truthset._cli.demo_data.scenes import CLASSES, HEIGHT, WIDTH
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox


def write_coco(folder: Path, baseline: ts.Evaluation, candidate: ts.Evaluation) -> None:
    """Write `images/`, `instances.json`, `baseline.json` and `candidate.json`."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, result in enumerate(baseline, start=1):
        frame = result.sample
        file_name = f"images/{Path(frame.locator).name}"
        shutil.copyfile(frame.locator, folder / file_name)
        image = {"id": image_id, "file_name": file_name, "width": WIDTH, "height": HEIGHT}
        images.append(image | {"weather": frame.weather, "camera": frame.camera})
        for box in result.ground_truth.objects:
            details = {"id": len(annotations) + 1, "area": box.area, "iscrowd": 0}
            annotations.append(_record(image_id, box) | details)
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, start=1)]
    dataset = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(dataset))

    for name, evaluation in {"baseline": baseline, "candidate": candidate}.items():
        detections = [
            _record(image_id, box) | {"score": box.score}
            for image_id, result in enumerate(evaluation, start=1)
            for box in result.inference.objects
        ]
        (folder / f"{name}.json").write_text(json.dumps(detections))


def _record(image_id: int, box: LabeledBoundingBox | ScoredLabeledBoundingBox) -> dict[str, Any]:
    return {
        "image_id": image_id,
        "category_id": CLASSES.index(box.label) + 1,
        "bbox": [*box.top_left, box.width, box.height],
    }
