"""Makes the benchmark's files. Masks and keypoints are derived from the box workload."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

KEYPOINTS = 17
POSES_PER_IMAGE = 20  # COCO's cap for keypoints.


def workload(geometry: str, folder: Path, tools: Path, images: int) -> tuple[Path, Path]:
    """Return the ground truth and the predictions, making them if they are not there yet."""
    target = folder / f"{geometry}-{images}"
    if not (target / "complete").exists():
        print(f"making the {geometry} workload", file=sys.stderr)
        if geometry == "box":
            maker = [sys.executable, tools / "make_coco_workload.py", target, f"--images={images}"]
            subprocess.run(maker, check=True)
        else:
            sources = workload("box", folder, tools, images)
            # In its own process, so that its memory is not charged to the runs forked later.
            subprocess.run([sys.executable, __file__, geometry, *sources, target], check=True)
        (target / "complete").touch()
    return target / "gt.json", target / "pred.json"


def sharded(folder: Path, tools: Path, images: int, copies: int) -> tuple[Path, Path]:
    """Return the box workload several times over, with a shard of predictions for each copy."""
    target = folder / f"box-{images}-times-{copies}"
    if not (target / "complete").exists():
        sources = workload("box", folder, tools, images)
        print("making the sharded workload", file=sys.stderr)
        subprocess.run([sys.executable, __file__, str(copies), *sources, target], check=True)
        (target / "complete").touch()
    return target / "gt.json", target / "shards"


def write_copies(truth: bytes, results: bytes, copies: int, out: Path) -> None:
    """Each copy's ids and file names get its own first digit."""

    def copy(text: bytes, number: int) -> bytes:
        for key in (b'"id": ', b'"image_id": ', b'"file_name": "'):
            text = text.replace(key, key + b"%d" % number)
        return text

    numbers = range(1, copies + 1)
    (out / "shards").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (out / "shards" / f"part-{number}.json").write_bytes(copy(results, number))
    # The text around the two lists, and their items.
    pieces = re.fullmatch(rb'(.*?"images": \[)(.*?)(\], "annotations": \[)(.*)(\], "cat.*)', truth)
    with (out / "gt.json").open("wb") as file:
        for place, piece in enumerate(pieces.groups()):
            file.write(b", ".join(copy(piece, n) for n in numbers) if place % 2 else piece)


def add_masks(truth: dict, results: list[dict]) -> list[dict]:
    """Give each prediction the ellipse inside its box, as run lengths, as Mask R-CNN would."""
    from pycocotools import mask

    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1)) / 2
    height, width = truth["images"][0]["height"], truth["images"][0]["width"]
    for result in results:
        outline = (result["bbox"][:2] + circle * result["bbox"][2:]).ravel().tolist()
        (encoded,) = mask.frPyObjects([outline], height, width)
        result["segmentation"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    return results


def add_keypoints(truth: dict, results: list[dict]) -> list[dict]:
    """Make everything a person with one pose, stretched to its box. Keep the top predictions."""
    random = np.random.default_rng(0)
    pose = random.random((KEYPOINTS, 2))
    truth["categories"] = [{"id": 1, "name": "person"}]
    for annotation in truth["annotations"]:
        visibility = random.choice([0, 1, 2], KEYPOINTS, p=[0.3, 0.1, 0.6]) * (
            random.random() > 0.2
        )
        points = (annotation["bbox"][:2] + pose * annotation["bbox"][2:]) * (visibility > 0)[
            :, None
        ]
        keypoints = np.column_stack([points, visibility]).astype(int).ravel().tolist()
        annotation.update(
            category_id=1, keypoints=keypoints, num_keypoints=int(sum(visibility > 0))
        )

    by_image: dict[int, list[dict]] = {}
    for result in sorted(results, key=lambda result: -result["score"]):
        by_image.setdefault(result["image_id"], []).append(result)
    kept = [one for image in sorted(by_image) for one in by_image[image][:POSES_PER_IMAGE]]
    for result in kept:
        box = result.pop("bbox")
        points = box[:2] + (pose + random.normal(0, 0.02, pose.shape)) * box[2:]
        keypoints = np.column_stack([points, random.random(KEYPOINTS)]).round(3).ravel().tolist()
        result.update(category_id=1, keypoints=keypoints)
    return kept


def derive(kind: str, truth: Path, results: Path, out: Path) -> None:
    """`kind` is a geometry, or a number of copies."""
    if kind.isdigit():
        write_copies(truth.read_bytes(), results.read_bytes(), int(kind), out)
        return
    dataset = json.loads(truth.read_bytes())
    add = {"mask": add_masks, "keypoints": add_keypoints}[kind]
    derived = add(dataset, json.loads(results.read_bytes()))
    out.mkdir(parents=True, exist_ok=True)
    (out / "gt.json").write_text(json.dumps(dataset))
    (out / "pred.json").write_text(json.dumps(derived))


if __name__ == "__main__":
    derive(sys.argv[1], *map(Path, sys.argv[2:]))
