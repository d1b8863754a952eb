"""Writes a scene graph workload: `scene_graphs.py FOLDER boxes|masks IMAGES`."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from truthset.scene_graph import write_layered_seg_mask

TRUE, RELATIONS, PREDICTED, TRIPLETS, UNCONSTRAINED, PREDICATES = 11, 6, 30, 100, 300, 56
HEIGHT, WIDTH = 480, 640


def ellipse(box):
    left, top, right, bottom = box
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    across = ((2 * columns - left - right) / (right - left)) ** 2
    return across <= 1 - ((2 * rows - top - bottom) / (bottom - top)) ** 2


def image(random, number):
    corners = random.uniform(0, [WIDTH - 200, HEIGHT - 200], (TRUE, 2))
    boxes = np.hstack([corners, corners + random.uniform(40, 200, (TRUE, 2))]).round(1)
    classes, copies = random.integers(0, 133, TRUE), random.integers(0, TRUE, PREDICTED)
    found = (boxes[copies] + random.uniform(-12, 12, (PREDICTED, 4))).round(2)
    limits = [TRUE, TRUE, PREDICATES]
    relations = random.integers(0, limits, (RELATIONS, 3))

    def ranking(count):
        triplets = random.integers(0, [PREDICTED, PREDICTED, PREDICATES], (count, 3))
        for subject, other, predicate in relations:
            ends = [np.argmax(copies == one) for one in (subject, other)]
            triplets[random.integers(count)] = *ends, predicate
        return triplets.tolist()

    truth = {
        "image_id": str(number),
        "height": HEIGHT,
        "width": WIDTH,
        "pan_seg_file_name": f"{number}.png",
        "relations": relations.tolist(),
        "annotations": [
            {"bbox": box, "category_id": one}
            for box, one in zip(boxes.tolist(), classes.tolist(), strict=True)
        ],
        "segments_info": [
            {"id": 70001 * (at + 1), "category_id": one} for at, one in enumerate(classes.tolist())
        ],
    }
    instances = zip(found.tolist(), classes[copies].tolist(), strict=True)
    return truth, {
        "id": str(number),
        "annotation": [{"bbox": box, "category": one} for box, one in instances],
        "triplets": ranking(TRIPLETS),
        "ng_triplets": ranking(UNCONSTRAINED),
    }


def write_masks(folder, truths, predictions):
    with zipfile.ZipFile(folder / "predictions", "w") as archive:
        for truth, found in zip(truths, predictions, strict=True):
            ids = np.zeros((HEIGHT, WIDTH), "<u4")
            for box, segment in zip(truth["annotations"], truth["segments_info"], strict=True):
                ids[ellipse(box["bbox"])] = segment["id"]
            pixels = ids.view(np.uint8).reshape(HEIGHT, WIDTH, 4)[..., :3]
            Image.fromarray(pixels).save(folder / truth["pan_seg_file_name"])
            found["seg_filename"], tiff = f"{found['id']}.tiff", io.BytesIO()
            write_layered_seg_mask([ellipse(one["bbox"]) for one in found["annotation"]], tiff)
            archive.writestr(found["seg_filename"], tiff.getvalue())
        archive.writestr("triplets.json", json.dumps({"version": 1, "images": predictions}))


folder, random = Path(sys.argv[1]), np.random.default_rng(0)
folder.mkdir(parents=True, exist_ok=True)
truths, predictions = zip(
    *(image(random, number) for number in range(int(sys.argv[3]))), strict=True
)
if sys.argv[2] == "masks":
    write_masks(folder, truths, predictions)
else:
    (folder / "predictions").write_text(json.dumps({"version": 1, "images": predictions}))
names = {
    "predicate_classes": [f"predicate {number}" for number in range(PREDICATES)],
    "thing_classes": [f"class {number}" for number in range(133)],
    "stuff_classes": [],
}
ids = [one["image_id"] for one in truths]
(folder / "truth.json").write_text(json.dumps({"data": truths, "test_image_ids": ids, **names}))
