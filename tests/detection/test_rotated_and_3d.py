"""Rotated and 3D boxes: their IoU against shapely's, and their AP against pycocotools'."""

import contextlib
import io
import json
import math
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import truthset as ts
from support import SHARED, from_scratch, needs_shared, python, score_coco, truthset_json
from truthset import analysis
from truthset.annotation import (
    Annotation,
    BoundingBox,
    BoundingBox3D,
    LabeledBoundingBox,
    LabeledBoundingBox3D,
    LabeledPolygon,
    LabeledRotatedBox,
    Polygon,
    RotatedBox,
    ScoredLabeledBoundingBox,
    ScoredLabeledBoundingBox3D,
    ScoredLabeledPolygon,
    ScoredLabeledRotatedBox,
)
from truthset.evaluators import DetectionEvaluator
from truthset.formats import read_coco, read_coco_predictions
from truthset.matching import iou, match

NAMES = ["car", "bus", "van"]
DIAGONAL, CROSSING = [(1, 8), (8, 1), (9, 2), (2, 9)], [(2, 1), (9, 8), (8, 9), (1, 2)]


@dataclass(frozen=True)
class Scene(ts.Image):
    site: int


@dataclass(frozen=True)
class Truth(ts.GroundTruth):
    objects: list[ts.DataObject]


@dataclass(frozen=True)
class Found(ts.Inference):
    objects: list[ts.DataObject]


def score(true, found, geometry, **options):
    case = ts.TestCase("one", [(ts.Image("a.png"), Truth(true))])
    evaluator = DetectionEvaluator(geometry, **options)
    return ts.evaluate(ts.Predictions("model", [Found(found)]), case, evaluator)


def peer_iou(source, target):
    def solid(box):
        if not isinstance(box, BoundingBox3D):
            return shapely.Polygon(box.points), 0, 1
        (x, y, z), (length, width, height) = box.center, box.dimensions
        upright = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
        turned = shapely.affinity.rotate(upright, box.rotations[2], use_radians=True)
        return turned, z - height / 2, z + height / 2

    (first, low, high), (second, bottom, top) = solid(source), solid(target)
    shared = first.intersection(second).area * max(min(high, top) - max(low, bottom), 0)
    size = first.area * (high - low)
    return shared / (size if target.crowd else size + second.area * (top - bottom) - shared)


def random_run(geometry, seed, count=25):
    """Crowded scenes with tied scores, crowds, wrong labels and empty images."""
    random = np.random.default_rng(seed)

    def shape(numbers, **fields):
        x, y, z, length, width, height, angle = numbers
        if geometry == "3d":
            cls = ScoredLabeledBoundingBox3D if "score" in fields else LabeledBoundingBox3D
            return cls((x, y, z), (length, width, height), (0, 0, angle), **fields)
        points = np.array(RotatedBox.from_center((x, y), (length, width), radians=angle).points)
        points = np.roll(points + random.normal(0, 0.5, (4, 2)), random.integers(4), axis=0)
        cls = ScoredLabeledRotatedBox if "score" in fields else LabeledRotatedBox
        return cls(points[:: random.choice([1, -1])].tolist(), **fields)

    pairs, inferences = [], []
    for number in range(count):
        true, found = [], []
        for _ in range(random.integers(0, 7)):
            sizes, label = random.uniform(12, 130, 3), random.choice(NAMES)
            numbers = np.array([*random.uniform(0, 150, 3), *sizes, random.uniform(-4, 4)])
            true.append(shape(numbers, label=label, crowd=bool(random.random() < 0.1)))
            for _ in range(random.integers(0, 3)):
                moved = numbers + random.normal(0, 1, 7) * [4, 4, 4, 1.5, 1.5, 1.5, 0.1]
                named = label if random.random() < 0.8 else "car"
                found.append(shape(moved, label=named, score=random.integers(1, 9) / 8))
        pairs.append((Scene(f"{number}.png", number % 3), Truth(true)))
        inferences.append(Found(found))
    return ts.TestCase("scenes", pairs, labels=NAMES), ts.Predictions("model", inferences)


def peer_evaluation(evaluation):
    def dataset(side):
        records = [
            {"image_id": at, "category_id": NAMES.index(box.label), "iscrowd": box.crowd}
            | {"shape": box, "score": getattr(box, "score", 1), "area": getattr(box, "area", 1)}
            for at, one in enumerate(evaluation)
            for box in getattr(one, side).objects
        ]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": at} for at in range(len(evaluation))],
            "categories": [{"id": at} for at in range(len(NAMES))],
            "annotations": [record | {"id": at} for at, record in enumerate(records, 1)],
        }
        coco.createIndex()
        return coco

    class Peer(COCOeval):
        def computeIoU(self, *key):
            found = sorted(self._dts[key], key=lambda record: -record["score"])
            rows = [[peer_iou(a["shape"], b["shape"]) for b in self._gts[key]] for a in found]
            return np.array(rows) if found and self._gts[key] else []

    with contextlib.redirect_stdout(io.StringIO()):
        peer = Peer(dataset("ground_truth"), dataset("inference"), "bbox")
        peer.params.iouThrs = np.array(evaluation.configuration["thresholds"])
        peer.evaluate()
        peer.accumulate()
        peer.summarize()
    return peer


def test_the_iou_of_any_two_quadrilaterals_is_shapelys():
    """Whole numbers give shared corners, collinear sides and dents, far from the origin."""
    random, boxes = np.random.default_rng(0), []
    for at in range(600):
        points = random.integers(0, 5, (4, 2)) if at % 2 else random.uniform(0, 5, (4, 2))
        if shapely.Polygon(points).is_valid:
            boxes.append(RotatedBox((points + 2e4).tolist(), crowd=at % 7 == 0))
        elif not at % 2:
            with pytest.raises(ts.TruthsetError, match="sides that cross"):
                RotatedBox(points.tolist())
    assert sum(box.area < shapely.Polygon(box.points).convex_hull.area - 0.1 for box in boxes) > 50
    for shift in (0, 1, 2, 3):
        for source, target in zip(boxes, boxes[shift:], strict=False):
            assert iou(source, target) == pytest.approx(peer_iou(source, target), abs=1e-10)


def test_an_overlap_of_exactly_a_half_is_a_half_at_every_angle():
    for degrees in range(0, 360, 7):
        whole = RotatedBox.from_center((900.1, 70.3), (40, 10), degrees=degrees)
        half = RotatedBox.from_center((900.1, 70.3), (20, 10), degrees=degrees)
        assert (iou(half, whole), iou(whole, whole)) == (0.5, 1)


def test_iou_and_match_take_rotated_and_3d_boxes():
    assert iou(RotatedBox(DIAGONAL), RotatedBox(CROSSING)) == pytest.approx(2 / 26)
    assert iou(RotatedBox(DIAGONAL), BoundingBox((1, 1), (9, 9))) == pytest.approx(14 / 64)
    assert iou(RotatedBox([(1, 1)] * 4), RotatedBox([(1, 1)] * 4)) == 0
    car = BoundingBox3D((0, 0, 0), (4, 2, 2), (0, 0, 0))
    turned = BoundingBox3D((0, 0, 1), (4, 2, 2), (0, 0, math.pi / 2))
    assert iou(turned, car) == pytest.approx(4 / 28)
    assert iou(BoundingBox3D((0, 0, 2), (4, 2, 2), (0, 0, 0)), car) == 0
    assert [pair.affinity for pair in match([turned, car], [car])] == [0, 1]
    with pytest.raises(ts.TruthsetError, match="cannot compare"):
        iou(car, RotatedBox(DIAGONAL))


@pytest.mark.parametrize(
    ("rotations", "cause"),
    [((0.1, 0, 0), "only about z"), ((0, -0.01, 1), "only about z"), ((0, 0, 45), "degrees")],
)
def test_a_tilted_box_or_one_in_degrees_is_refused(rotations, cause):
    level = LabeledBoundingBox3D((0, 0, 0), (4, 2, 2), (1e-17, 0, 0), "car")
    other = ScoredLabeledBoundingBox3D((0, 0, 0), (4, 2, 2), rotations, "car", 0.5)
    with pytest.raises(ts.TruthsetError, match=cause):
        iou(other, level)
    with pytest.raises(ts.TruthsetError, match=rf"objects\[0\] of sample.*{cause}"):
        score([level], [other], "3d")


def test_a_rotated_box_is_made_from_one_angle_in_named_units():
    box = ScoredLabeledRotatedBox.from_center((0, 0), (10, 0), degrees=30, label="a", score=0.5)
    assert box.points[1] == pytest.approx((5 * math.sqrt(3) / 2, 2.5))  # Its right end is lower.
    assert Annotation.from_json(box.to_json()) == box
    assert type(Annotation.from_json(Polygon(DIAGONAL).to_json())) is Polygon
    for size, angles in (
        ((2, 1), {}),
        ((2, 1), {"degrees": 0, "radians": 0}),
        ((2, -1), {"degrees": 1}),
    ):
        with pytest.raises(ts.TruthsetError, match="from_center"):
            RotatedBox.from_center((0, 0), size, **angles)
    with pytest.raises(ts.TruthsetError, match="four corners"):
        RotatedBox(DIAGONAL[:3])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("geometry", ["rotated", "3d"])
def test_the_numbers_are_pycocotools_on_shapelys_overlaps(geometry, seed):
    case, found = random_run(geometry, seed)
    evaluation = ts.evaluate(found, case, DetectionEvaluator(geometry))
    peer = peer_evaluation(evaluation)
    precision = peer.eval["precision"][:, :, :, 0, -1].mean(axis=1)
    assert 0.05 < evaluation.score < 0.9
    if geometry == "rotated":
        ours = [-1 if value is None else value for value in evaluation.metrics.values()]
        assert ours[:12] == pytest.approx(peer.stats, abs=1e-9)
    else:
        ours = [evaluation.metrics[name] for name in ("map_25", "map_50", "map_70")]
        assert ours == pytest.approx(precision.mean(axis=1), abs=1e-9)
    by_class = [evaluation.labels[name]["map"] for name in NAMES]
    assert by_class == pytest.approx(precision.mean(axis=0), abs=1e-9)


@pytest.mark.full
def test_the_numbers_of_obb_files_are_hotcocos(tmp_path):
    import hotcoco

    random = np.random.default_rng(0)
    images = [{"id": at, "file_name": f"{at}.png", "width": 300, "height": 300} for at in range(40)]
    boxes = random.uniform([0, 0, 5, 5, -3], [300, 300, 150, 150, 3], (300, 5))

    def records(boxes):
        return [
            {"image_id": at % 40, "category_id": at % 3, "id": at + 1, "score": random.random()}
            | {"obb": box, "bbox": [0, 0, *box[2:4]], "area": box[2] * box[3], "iscrowd": 0}
            for at, box in enumerate(boxes.tolist())
        ]

    categories = [{"id": at, "name": name} for at, name in enumerate(NAMES)]
    truth = {"images": images, "categories": categories, "annotations": records(boxes)}
    results = records(boxes + random.normal(0, 1, boxes.shape) * [3, 3, 1, 1, 0.1])
    with pytest.warns(ts.TruthsetWarning, match="upright"):
        score_coco(tmp_path, truth, results, "rotated")
    case = read_coco(tmp_path / "gt.json", angles="auto")
    found = read_coco_predictions(tmp_path / "pred.json", case, angles="auto")
    ours = list(ts.evaluate(found, case, DetectionEvaluator("rotated")).metrics.values())
    coco = hotcoco.COCO(str(tmp_path / "gt.json"))
    peer = hotcoco.COCOeval(coco, coco.loadRes(str(tmp_path / "pred.json")), "obb")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    assert ours[:12] == pytest.approx(list(peer.stats), abs=1e-9)


@needs_shared
@pytest.mark.parametrize(
    ("folder", "truth", "predictions", "geometry"),
    [
        ("rotated/yolo-obb", "dataset", "predictions", "rotated"),
        ("kitti/object-30", "label_2", "results", "3d"),
    ],
)
def test_the_public_data_gives_the_peers_numbers(folder, truth, predictions, geometry):
    folder = SHARED / "data" / folder
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / truth, folder / predictions
    result = truthset_json("evaluate", "detection", *files, "--geometry", geometry, "--no-store")
    for name, value in expected["values"].items():
        assert result["metrics"][name] == pytest.approx(value, abs=1e-12)
    for label, values in expected["per_class"].items():
        ours = {name: result["labels"][label][f"m{name}"] for name in values}
        assert ours == pytest.approx(values, abs=1e-12)


def test_3d_boxes_have_an_ap_at_each_stated_threshold_in_any_units():
    van = LabeledBoundingBox3D((0, 0, 0), (6000, 2000, 2500), (0, 0, 1), "van")  # Millimetres.
    short = ScoredLabeledBoundingBox3D((0, 0, 0), (2000, 2000, 2500), (0, 0, 1), "van", 0.9)
    metrics = score([van], [short], "3d", thresholds=[0.1, 0.35]).metrics
    assert {name: metrics[name] for name in metrics if "map" in name} == pytest.approx(
        {"map": 0.5, "map_10": 1, "map_35": 0}
    )


@dataclass(frozen=True)
class Vessel(ts.DataObject):
    hull: RotatedBox
    extent: BoundingBox
    label: str
    score: float = 1.0


def test_users_types_and_polygons_are_scored_by_their_corners():
    extent = BoundingBox((1, 1), (9, 9))
    true, crossing = ([Vessel(RotatedBox(one), extent, "tug")] for one in (DIAGONAL, CROSSING))
    assert score(true, true, "rotated").score == pytest.approx(1)
    assert score(true, crossing, "rotated").score == 0
    assert score(true, crossing, "box").score == pytest.approx(1)

    closed = [
        LabeledPolygon([*DIAGONAL, DIAGONAL[0]], "tug"),
        LabeledBoundingBox((0, 0), (2, 3), "a"),
    ]
    upright = ScoredLabeledRotatedBox.from_center((1, 1.5), (3, 2), degrees=90, label="a", score=1)
    found = [ScoredLabeledPolygon(DIAGONAL, "tug", 0.5), upright]
    assert score(closed, found, "rotated").score == pytest.approx(1)


def test_shapes_of_another_geometry_are_never_scored_silently():
    true = [LabeledRotatedBox(DIAGONAL, "tug")]
    with pytest.raises(ts.TruthsetError, match="geometry='rotated'"):
        score(true, [ScoredLabeledRotatedBox(CROSSING, "tug", 1)], "box")
    bow_tie = [DIAGONAL[at] for at in (0, 2, 1, 3)]
    for points, cause in ((DIAGONAL[:3], "not four corners"), (bow_tie, "sides that cross")):
        with pytest.raises(ts.TruthsetError, match=rf"Found.objects\[0\].*{cause}"):
            score(true, [ScoredLabeledPolygon(points, "tug", 1)], "rotated")
    angled = [ScoredLabeledBoundingBox((1, 1), (9, 9), "tug", 1, angle=45)]
    with pytest.warns(ts.TruthsetWarning, match="only upright boxes"):
        score(true, angled, "rotated")
    with pytest.raises(ts.TruthsetError, match="3D box"):
        score([LabeledBoundingBox((1, 1), (9, 9), "tug")], angled, "3d")


@pytest.mark.parametrize(
    ("geometry", "box"),
    [
        ("box", ScoredLabeledBoundingBox((1, 1), (9, 9), "tug", 1)),
        ("rotated", ScoredLabeledRotatedBox(DIAGONAL, "tug", 1)),
        ("3d", ScoredLabeledBoundingBox3D((0, 0, 0), (1, 1, 1), (0, 0, 0), "tug", 1)),
    ],
)
@pytest.mark.parametrize("declared", [None, ts.DataObject, Annotation])
def test_a_side_with_no_objects(geometry, box, declared):
    truth, inference = (
        make_dataclass(
            "Boxes", [("boxes", list[declared or type(box)])], bases=(base,), frozen=True
        )
        for base in (ts.GroundTruth, ts.Inference)
    )
    for true, found, expected in (([box], [], 0), ([], [box], None), ([], [], None)):
        case = ts.TestCase("one", [(ts.Image("a.png"), truth(true))], labels=["tug"])
        predictions = ts.Predictions("model", [inference(found)])
        assert ts.evaluate(predictions, case, DetectionEvaluator(geometry)).score == expected


def test_an_empty_field_is_not_scored_in_place_of_objects_of_another_geometry():
    both = make_dataclass("Both", [("cars", list[BoundingBox3D])], bases=(Found,), frozen=True)
    found = both([], [ScoredLabeledBoundingBox3D((0, 0, 0), (1, 1, 1), (0, 0, 0), "tug", 1)])
    case = ts.TestCase("one", [(ts.Image("a.png"), Truth([LabeledRotatedBox(DIAGONAL, "tug")]))])
    with pytest.raises(ts.TruthsetError, match="Both has no rotated boxes"):
        ts.evaluate(ts.Predictions("model", [found]), case, DetectionEvaluator("rotated"))


def test_a_prediction_without_a_score_is_told_of_its_own_geometrys_class():
    boxes = [LabeledRotatedBox(DIAGONAL, "tug")]
    with pytest.raises(ts.TruthsetError, match="such as ScoredLabeledRotatedBox"):
        score(boxes, boxes, "rotated")


@pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
@pytest.mark.parametrize("geometry", ["rotated", "3d"])
def test_a_stored_evaluation_is_sliced_and_analysed_as_its_own_iou_would_be(geometry, tmp_path):
    case, found = random_run(geometry, 4)
    evaluator = DetectionEvaluator(geometry)
    store = ts.Store(tmp_path)
    stored = ts.Store(tmp_path).evaluation(ts.evaluate(found, case, evaluator, store=store).id)
    part = stored.where("sample.site = 1")
    assert part.metrics == from_scratch(part, evaluator).metrics
    estimate = analysis.interval(stored)
    assert estimate.low < stored.score < estimate.high

    rows = store.sql(
        "WITH g AS (SELECT evaluation_id, sample_id, sample.site AS slice FROM samples) "
        "SELECT name, value FROM metrics_by('g') WHERE label IS NULL AND slice::INT = 1"
    ).fetchall()
    assert dict(rows) == pytest.approx(dict(part.metrics), abs=1e-12)

    thresholds = stored.configuration["thresholds"]
    custom = DetectionEvaluator(affinity=peer_iou, thresholds=thresholds)
    ours, theirs = map(analysis.error_types, (stored, ts.evaluate(found, case, custom)))
    assert [one.count for one in ours.values()] == [one.count for one in theirs.values()]
    assert sum(one.count > 0 for one in ours.values()) >= 4


def test_objects_are_sliced_by_the_measures_of_their_own_geometry():
    def ships(cls, **fields):
        return [
            cls.from_center((x, 0), size, degrees=degrees, label="ship", **fields)
            for x, size, degrees in ((0, (10, 40), 30), (100, (20, 10), 0))
        ]

    ships = score(ships(LabeledRotatedBox), ships(ScoredLabeledRotatedBox, score=1)[:1], "rotated")
    for predicate in ("length > 39", "degrees = 120", "aspect_ratio > 3", "area > 399"):
        assert analysis.where_objects(ships, predicate).score == pytest.approx(1)
        assert analysis.where_objects(ships, f"NOT {predicate}").score == 0

    near, far = ((3, 4, 9), (4, 2, 1), (0, 0, 0), "car"), ((30, 40, 0), (2, 2, 1), (0, 0, 0), "car")
    true = [LabeledBoundingBox3D(*near), LabeledBoundingBox3D(*far)]
    cars = score(true, [ScoredLabeledBoundingBox3D(*near, 0.9)], "3d")
    for predicate in ("distance = 5", "volume = 8", "length > 3"):
        assert analysis.where_objects(cars, predicate).score == pytest.approx(1)
        assert analysis.where_objects(cars, f"NOT {predicate}").score == 0


@needs_shared
@pytest.mark.full
@pytest.mark.parametrize(
    "files", [("kitti/object-30", "label_2", "results"), ("rotated/dota-synthetic", ".", "results")]
)
def test_a_store_of_files_reopens_in_a_process_that_has_no_reader(files, tmp_path):
    paths = (SHARED / "data" / files[0] / name for name in files[1:])
    result = truthset_json("evaluate", "detection", *paths, "--store", tmp_path)
    script = """
import json, sys, truthset as ts
store = ts.Store(sys.argv[1])
evaluation = store.evaluation(sys.argv[2])
errors = sum(one.count for one in ts.analysis.error_types(evaluation).values())
counted = store.sql("SELECT count(*) FROM true_objects").fetchall()[0][0]
objects = sum(len(one.ground_truth.objects) for one in evaluation)
again = ts.analysis.where_objects(evaluation, "length > 0").score
print(json.dumps([again, errors, counted - objects]))
"""
    done = python("-c", script, tmp_path, result["evaluation_id"])
    assert done.returncode == 0, done.stderr
    again, errors, uncounted = json.loads(done.stdout)
    assert (again, uncounted) == (result["score"], 0)
    assert errors > 20
