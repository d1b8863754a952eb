"""Random LVIS, VOC and DOTA data, and plain implementations of those benchmarks' rules."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import shapely

import truthset as ts
from coco_reference import random_files
from truthset.annotation import (
    LabeledBoundingBox,
    LabeledRotatedBox,
    ScoredLabeledBoundingBox,
    ScoredLabeledRotatedBox,
)

NAMES = ["cat", "dog", "émeu", "unlabelled"]
FREQUENCIES = {"cat": "frequent", "dog": "frequent", "émeu": "rare"}


def random_lvis(seed, geometry):
    """COCO's awkward files with LVIS's fields. Some images pass the cap, in tied scores."""
    random = np.random.default_rng(seed)
    truth, results = random_files(seed, geometry)
    ids = [category["id"] for category in truth["categories"]]
    for category in truth["categories"]:
        category["frequency"] = str(random.choice(["r", "c", "f"]))
    for image in truth["images"]:
        for key in ("neg_category_ids", "not_exhaustive_category_ids"):
            image[key] = [n for n in ids if random.random() < 0.4]
    # lvis-api drops what has no area.
    truth["annotations"] = [one for one in truth["annotations"] if one["area"]]
    for annotation in truth["annotations"]:
        annotation |= {"iscrowd": 0, "ignore": int(random.random() < 0.1)}
    results = [one for one in results if _area(one)]
    copies = [results[0] | {"score": 0.6}] * (seed % 2 * 297)
    return truth, [*results[::2], *copies, *results[1::2]]


def _area(result):
    from pycocotools import mask

    return np.prod(result["bbox"][2:]) if "bbox" in result else mask.area(result["segmentation"])


@dataclass(frozen=True)
class Thing:
    """An object, or with a score a prediction. Its shape is two corners, or four."""

    label: str
    shape: tuple[float, ...]
    difficult: bool = False
    score: float | None = None


def random_images(seed, *, rotated=False, ties=True, count=12):
    """Each image's objects and predictions. Small whole numbers make equal overlaps common."""
    random = np.random.default_rng(seed)

    def shape(box):
        if not rotated:
            return tuple(box.tolist())
        corners = box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2) + random.uniform(-0.4, 0.4, (4, 2))
        return tuple((corners @ [[0.8, 0.6], [-0.6, 0.8]])[:: random.choice([1, -1])].flat)

    def score():
        return int(random.integers(6)) / 5 if ties else random.random()

    images = []
    for _ in range(count):
        true, found = [], []
        for _ in range(random.choice([0, 1, 3, 8])):
            start, label = random.integers(0, 3, 2) * 2, NAMES[random.integers(3)]
            box = np.append(start, start + random.choice([3, 5, 7], 2))
            if not ties:  # Ports differ on equal overlaps, too.
                box = box + random.uniform(0, 0.3, 4)
            true.append(Thing(label, shape(box), bool(random.random() < 0.2)))
            for _ in range(random.integers(4)):
                said = label if random.random() < 0.8 else NAMES[random.integers(4)]
                grown = box + np.append([0, 0], random.choice([0, 0, 1, 4, 6], 2))
                found.append(Thing(said, shape(grown), score=score()))
        far = shape(np.array([40, 40, 50, 50]))
        found += [Thing(name, far, score=score()) for name in NAMES if random.random() < 0.3]
        images.append((true, found))
    return images


def pixel_iou(a, b):
    width, height = (max(min(a[k + 2], b[k + 2]) - max(a[k], b[k]) + 1, 0) for k in (0, 1))
    areas = sum((box[2] - box[0] + 1) * (box[3] - box[1] + 1) for box in (a, b))
    return width * height / (areas - width * height)


def polygon_iou(a, b):
    a, b = (shapely.Polygon(np.reshape(shape, (4, 2))) for shape in (a, b))
    return a.intersection(b).area / a.union(b).area


def pascal_ap(images, label, rules, threshold=0.5):
    """One class's average precision under `voc07`, `voc12` or `dota`."""
    true = [[one for one in objects if one.label == label] for objects, _ in images]
    found = [(at, one) for at, (_, ones) in enumerate(images) for one in ones if one.label == label]
    total = sum(not one.difficult for objects in true for one in objects)
    if not total:
        return None
    taken, hits = set(), []
    for image, prediction in sorted(found, key=lambda pair: -pair[1].score):
        iou = pixel_iou if len(prediction.shape) == 4 else polygon_iou
        overlaps = [iou(prediction.shape, one.shape) for one in true[image]] or [-1]
        best = overlaps.index(max(overlaps))
        if overlaps[best] < threshold or (rules == "dota" and overlaps[best] == threshold):
            hits.append(False)
        elif not true[image][best].difficult:
            hits.append((image, best) not in taken)
            taken.add((image, best))
    points = [(n / total, n / (at + 1)) for at, n in enumerate(accumulate(map(int, hits)))]

    def precision_from(recall):
        return max((precision for reached, precision in points if reached >= recall), default=0)

    if rules == "voc12":
        return sum(precision_from(n / total) for n in range(1, total + 1)) / total
    return sum(map(precision_from, np.arange(0, 1.1, 0.1))) / 11


def write_voc(folder, images):
    """Return a folder of XML files, and one with the results of each class."""
    truth, results = folder / "Annotations", folder / "results"
    truth.mkdir(), results.mkdir()
    for at, (objects, _) in enumerate(images):
        tags = "".join(
            f"<object><name>{one.label}</name><difficult>{one.difficult:d}</difficult><bndbox>"
            "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*one.shape)
            + "</bndbox></object>"
            for one in objects
        )
        (truth / f"image{at:02}.xml").write_text(f"<annotation>{tags}</annotation>", "utf-8")
    _write_results(results, "comp4_det_test_{}.txt", images)
    return truth, results


def write_dota(folder, images):
    truth, results = folder / "labelTxt", folder / "results"
    truth.mkdir(), results.mkdir()
    for at, (objects, _) in enumerate(images):
        rows = [_row(*one.shape, one.label, int(one.difficult)) for one in objects]
        (truth / f"image{at:02}.txt").write_text("".join(["gsd:null\n", *rows]), "utf-8")
    _write_results(results, "Task1_{}.txt", images)
    return truth, results


def _write_results(folder, pattern, images):
    for name in NAMES:
        rows = (
            _row(f"image{at:02}", one.score, *one.shape)
            for at, (_, found) in enumerate(images)
            for one in found
            if one.label == name
        )
        (folder / pattern.format(name)).write_text("".join(rows), "utf-8")


def _row(*values):
    return " ".join(map(str, values)) + "\n"


@dataclass(frozen=True)
class Photo(ts.TestSample):
    id: int
    site: int = 0


@dataclass(frozen=True)
class Truth(ts.GroundTruth):
    objects: list[LabeledBoundingBox | LabeledRotatedBox]
    negative_labels: list[str] = field(default_factory=list)
    not_exhaustive_labels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Found(ts.Inference):
    objects: list[ScoredLabeledBoundingBox | ScoredLabeledRotatedBox]


def own_types(images, name="model"):
    """Return predictions and a test case that declare what any of the rules read."""

    def annotation(one, upright, rotated, *score, **extras):
        points = np.reshape(one.shape, (-1, 2)).tolist()
        cls, shape = (upright, points) if len(points) == 2 else (rotated, [points])
        return cls(*shape, one.label, *score, extras=extras)

    pairs, inferences = [], []
    for at, (true, found) in enumerate(images):
        kinds = LabeledBoundingBox, LabeledRotatedBox
        objects = [
            annotation(one, *kinds, difficult=one.difficult, frequency=FREQUENCIES[one.label])
            for one in true
        ]
        pairs.append((Photo(at, at % 3), Truth(objects, NAMES[at % 4 :: 2], NAMES[at % 5 :: 4])))
        kinds = ScoredLabeledBoundingBox, ScoredLabeledRotatedBox
        inferences.append(Found([annotation(one, *kinds, one.score) for one in found]))
    return ts.Predictions(name, inferences), ts.TestCase("photos", pairs, labels=NAMES)
