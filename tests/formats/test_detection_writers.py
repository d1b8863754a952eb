"""`write_coco` and `write_yolo`: what they write scores as before, or they say why not."""

import datetime
import json
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from PIL import Image

import truthset as ts
from coco_reference import (
    HEIGHT,
    WIDTH,
    expects_awkward_files,
    pycocotools_on,
    random_files,
    summary_of,
)
from support import BLANK, VISION, highway, needs_shared, score_coco, score_files, small_coco
from truthset.annotation import (
    BoundingBox,
    Instance,
    Keypoints,
    LabeledBoundingBox,
    LabeledKeypoints,
    LabeledMask,
    LabeledPolygon,
    Mask,
    ScoredLabeledMask,
    ScoredLabeledPolygon,
)
from truthset.evaluators import DetectionEvaluator
from truthset.formats import (
    CocoGroundTruth,
    CocoImage,
    read_coco,
    read_yolo,
    read_yolo_predictions,
    write_coco,
    write_yolo,
)

GEOMETRIES = ("box", "mask", "keypoints")
CRATE = Instance((10, 10), (50, 40), "crate")
leaves_out_visibility = pytest.mark.filterwarnings("ignore:.*left out 'visibility'")


def case_of(*objects, names=("a.jpg",)):
    images = [CocoImage(name, at, name, 100, 80) for at, name in enumerate(names, 1)]
    return ts.TestCase("yard", [(image, CocoGroundTruth(list(objects))) for image in images])


def read_back(folder, **options):
    return read_yolo(folder, image_sizes=folder / "images.json", **options)


def load(path):
    return json.loads(path.read_text())


@expects_awkward_files
@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("seed", range(4))
def test_coco_files_score_as_before_here_and_in_pycocotools(tmp_path, geometry, seed):
    before = score_coco(tmp_path, *random_files(seed, geometry), geometry)
    files = tmp_path / "out" / "truth.json", tmp_path / "out" / "found.json"
    write_coco(before, files[0], predictions=files[1])
    assert score_files(*files, geometry).metrics == before.metrics
    theirs = pycocotools_on(*map(load, files), geometry)
    assert summary_of(before.metrics) == pytest.approx(theirs.stats, abs=1e-12)
    assert list(read_coco(files[0])) == list(read_coco(tmp_path / "gt.json"))


@leaves_out_visibility
def test_users_types_keep_their_score_and_their_slices(tmp_path):
    case, predictions = highway()
    before = ts.evaluate(predictions, case, DetectionEvaluator())
    with pytest.warns(ts.TruthsetWarning, match="wrote Labels.objects, and left out 'visibility'"):
        write_coco(case, tmp_path / "highway.json.gz")
    again = read_coco(tmp_path / "highway.json.gz")
    after = ts.evaluate(predictions, again, DetectionEvaluator())
    assert after.metrics == before.metrics
    for name in ("weather", "lane"):
        assert after.by(name).df().equals(before.by(name).df())
    assert [image.metadata["sample_id"] for image, _ in again] == list(case.sample_ids)

    write_yolo(case, tmp_path / "yolo", image_sizes=(512, 512), copy_images=False)
    after = ts.evaluate(predictions, read_back(tmp_path / "yolo"), DetectionEvaluator())
    assert after.metrics == before.metrics


@leaves_out_visibility
def test_a_stored_slices_failures_are_written_with_their_predictions(tmp_path):
    case, predictions = highway()
    store = ts.Store(tmp_path / "store")
    run = ts.evaluate(predictions, case, DetectionEvaluator(), store=store).id
    rain = ts.Store(tmp_path / "store").evaluation(run).where("weather = 'rain'")
    failing = rain.where("metrics.false_positives + metrics.false_negatives > 0")
    assert 0 < len(failing) < len(rain)
    files = tmp_path / "truth.json", tmp_path / "found.json"
    write_coco(rain, files[0], failures=True, predictions=files[1])
    after = score_files(*files)
    assert [one.sample.file_name for one in after] == [one.sample.locator for one in failing]
    assert after.metrics == failing.metrics

    for number, found in enumerate([tmp_path / "0" / "found", tmp_path / "beside"]):
        folder, options = tmp_path / str(number), {"image_sizes": (512, 512), "copy_images": False}
        write_yolo(rain, folder, failures=True, predictions=found, **options)
        again = read_back(folder)
        found = read_yolo_predictions(found, again, repeats="keep")
        assert ts.evaluate(found, again, DetectionEvaluator()).metrics == failing.metrics


@expects_awkward_files
@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("seed", range(3))
def test_yolo_files_score_as_before(tmp_path, geometry, seed):
    truth, results = random_files(seed, geometry)
    for one in truth["annotations"]:
        one["iscrowd"] = 0
        del one["area"]
    for one in results if geometry == "mask" else ():
        one.pop("bbox", None)
    # Fractions round, so no overlap or area may lie exactly on a limit.
    settings = {"thresholds": [0.501, 0.751], "area_ranges": {"small": (0, 1500.5)}}
    before = score_coco(tmp_path, truth, results, geometry, **settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*outside the image")
        write_yolo(before, tmp_path / "yolo", predictions=tmp_path / "found", copy_images=False)
        again = read_back(tmp_path / "yolo", repeats="keep")
        found = read_yolo_predictions(tmp_path / "found", again, confidence="last", track_ids=False)
        after = ts.evaluate(found, again, DetectionEvaluator(geometry, **settings))
    assert after.metrics == pytest.approx(before.metrics, abs=1e-12)
    assert [one.sample_id for one in after] == [one.sample_id for one in before]


@pytest.mark.parametrize("seed", range(3))
def test_a_mask_with_holes_and_islands_becomes_one_polygon_of_the_same_pixels(tmp_path, seed):
    random = np.random.default_rng(seed)
    masks = [Mask.from_array(random.random((80, 100)) < share) for share in (0.002, 0.995)]
    masks.append(Mask.from_array(np.kron(random.random((8, 10)) < 0.5, np.ones((10, 10), int))))
    for parts in (1, 1, 1, 2, 2, 3):
        corners = random.integers(0, 50, (parts, 1, 2))
        points = (corners + random.uniform(0, 30, (parts, 7, 2))).round(1)
        masks.append(Mask((80, 100), polygons=points.tolist()))
    case = case_of(*(replace(CRATE, mask=mask) for mask in masks))
    write_yolo(case, tmp_path, geometry="mask", copy_images=False)
    for before, after in zip(masks, read_back(tmp_path)[0][1].objects, strict=True):
        assert np.array_equal(after.mask.to_array(), before.to_array())


@dataclass(frozen=True)
class Parcel(LabeledPolygon):
    size: str = "large"
    seen: datetime.date = datetime.date(2026, 1, 2)


@dataclass(frozen=True)
class Shapes(ts.GroundTruth):
    parcels: list[Parcel] = field(default_factory=list)
    stains: list[LabeledMask] = field(default_factory=list)
    hands: list[LabeledKeypoints] = field(default_factory=list)


@dataclass(frozen=True)
class Found(ts.Inference):
    parcels: list[ScoredLabeledPolygon]
    stains: list[ScoredLabeledMask]


@pytest.mark.filterwarnings("ignore:.*and left out")
@pytest.mark.parametrize("geometry", ["box", "mask"])
@pytest.mark.parametrize("name", ["parcels", "stains"])
def test_bare_polygons_and_masks_are_written_from_the_field_that_was_scored(
    tmp_path, name, geometry
):
    def shapes(side):
        points = [(5, 5), (side, 5), (5, side)]
        return points, Mask((HEIGHT, WIDTH), polygons=[points]).to_array()

    (points, pixels), (near, near_pixels) = shapes(47), shapes(43)  # Small masks in medium boxes.
    truth = Shapes([Parcel(points, "a", note="wet")], [LabeledMask.from_array(pixels, label="a")])
    found = Found(
        [ScoredLabeledPolygon(near, "a", 0.9)],
        [ScoredLabeledMask.from_array(near_pixels, label="a", score=0.9)],
    )
    evaluator = DetectionEvaluator(geometry, ground_truth_field=name, inference_field=name)
    case = ts.TestCase("post", [(ts.Image("s3://post/1.jpg"), truth)])
    before = ts.evaluate(ts.Predictions("m", [found]), case, evaluator)
    files = tmp_path / "truth.json", tmp_path / "found.json"
    write_coco(before, files[0], predictions=files[1], image_sizes=(WIDTH, HEIGHT))
    assert score_files(*files, geometry).metrics == before.metrics
    theirs = pycocotools_on(*map(load, files), geometry)
    assert summary_of(before.metrics) == pytest.approx(theirs.stats, abs=1e-12)
    if name == "parcels":
        extras = read_coco(files[0])[0][1].objects[0].extras
        assert extras == {"id": 1, "size": "large", "seen": "2026-01-02", "note": "wet"}
        with pytest.raises(ts.TruthsetError, match=r"size of 's3://post/1\.jpg'.*image_sizes"):
            write_coco(before, tmp_path / "unsized.json")


def test_bare_keypoints_get_the_box_of_their_labelled_points(tmp_path):
    @dataclass(frozen=True)
    class Hands(ts.GroundTruth):
        hands: list[LabeledKeypoints]

    hand = LabeledKeypoints([(0, 0), (10, 20), (30, 50)], "hand", visibility=[0, 1, 2])
    write_coco(ts.TestCase("hands", [(ts.Image("a.jpg"), Hands([hand]))]), tmp_path / "a.json")
    (written,) = load(tmp_path / "a.json")["annotations"]
    assert (written["bbox"], written["area"], written["num_keypoints"]) == (
        [10, 20, 20, 30],
        600,
        2,
    )


@pytest.mark.parametrize("ids", [(0, 1), (3, 3), ("a", "b")])
def test_annotation_ids_that_pycocotools_would_misread_are_replaced(tmp_path, ids):
    write_coco(case_of(*(replace(CRATE, extras={"id": one}) for one in ids)), tmp_path / "a.json")
    written = load(tmp_path / "a.json")["annotations"]
    assert [(one["id"], one["original_id"]) for one in written] == list(enumerate(ids, 1))


SQUARE = Mask((80, 100), polygons=[[(10, 10), (20, 10), (20, 20), (10, 20)]])
POSE = Keypoints([(20, 20)], oks_sigmas=[0.1])


@pytest.mark.parametrize(
    ("write", "changes", "words"),
    [
        (write_coco, {"ignore": True}, "will count the 1 object marked `ignore`.*of sample 1"),
        (write_coco, {"mask": SQUARE}, "measured on the mask"),
        (write_coco, {"keypoints": POSE}, "sigmas"),
        (write_coco, {"extras": {"iscrowd": 1}}, "own 'iscrowd'"),
        (write_coco, {"extras": {"head": CRATE}}, "further shape"),
        (write_yolo, {"crowd": True}, "left out 1 object marked `crowd` or `ignore`"),
        (write_yolo, {"ignore": True}, "left out 1 object marked `crowd` or `ignore`"),
        (write_yolo, {"mask": SQUARE}, "only the box"),
        (write_yolo, {"stated_area": 5}, "stated area"),
        (write_yolo, {"extras": {"occluded": True}}, "left out the objects' 'occluded'"),
        (write_yolo, {"bottom_right": (150, 40)}, "outside the image"),
    ],
)
def test_what_a_format_cannot_hold_is_named(tmp_path, write, changes, words):
    options = {"copy_images": False} if write is write_yolo else {}
    with pytest.warns(ts.TruthsetWarning, match=words) as caught:
        write(case_of(replace(CRATE, **changes)), tmp_path / "out", **options)
    assert [warning.filename for warning in caught] == [__file__]


def test_lvis_lists_and_frequencies_are_written_where_lvis_has_them(tmp_path):
    dataset = {
        "images": [{"id": 1, "file_name": "a.jpg", "neg_category_ids": [5]}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [0, 0, 9, 9]}],
        "categories": [{"id": 3, "name": "crate", "frequency": "r"}, {"id": 5, "name": "ball"}],
    }
    ((image, truth),) = case = read_coco(dataset)
    edited = replace(truth, negative_labels=["cone"], not_exhaustive_labels=["crate"])
    write_coco(ts.TestCase("a", [(image, edited)], labels=case.labels), tmp_path / "a.json")
    written = json.loads((tmp_path / "a.json").read_text())
    assert written["categories"] == [*dataset["categories"], {"id": 6, "name": "cone"}]
    lists = {"neg_category_ids": [6], "not_exhaustive_category_ids": [3]}
    assert written["images"] == [dataset["images"][0] | lists]
    again = read_coco(tmp_path / "a.json")[0][1]
    assert (again.negative_labels, again.objects[0].frequency) == (["cone"], "r")


def test_yolo_keeps_the_sigmas_of_keypoints(tmp_path):
    case = case_of(replace(CRATE, keypoints=POSE))
    write_yolo(case, tmp_path, geometry="keypoints", copy_images=False)
    assert read_back(tmp_path)[0][1].objects[0].keypoints.extras["oks_sigmas"] == [0.1]


def test_objects_without_labels_and_a_change_of_order_are_warned_of(tmp_path):
    @dataclass(frozen=True)
    class Boxes(ts.GroundTruth):
        boxes: list[BoundingBox]

    pairs = [(CocoImage("a.jpg", n, "a.jpg"), Boxes([BoundingBox((0, 0), (1, 1))])) for n in (2, 1)]
    with pytest.warns(ts.TruthsetWarning) as caught:
        write_coco(ts.TestCase("boxes", pairs), tmp_path / "a.json")
    unlabelled, unordered = (str(warning.message) for warning in caught)
    assert "its class is 'object'" in unlabelled
    assert "changes their order" in unordered


def test_bad_input_is_refused_and_nothing_is_written(tmp_path):
    perfect = score_coco(tmp_path, *small_coco())
    blank = ts.evaluate(ts.Predictions("m", [ts.Inference()]), case_of(CRATE), BLANK)
    poses = (replace(CRATE, keypoints=Keypoints([(1, 1)] * count)) for count in (1, 2))
    words = ts.TestCase("words", [(ts.Text("a"), ts.GroundTruth())])
    own = score_coco(tmp_path, *small_coco(), affinity=lambda source, target: 1.0)
    out = tmp_path / "new" / "out"
    for write, case, options, message in [
        (write_coco, [], {}, "takes a TestCase or an Evaluation"),
        (write_coco, words, {}, "GroundTruth has no boxes"),
        (write_coco, case_of(CRATE), {"failures": True}, "failures needs an Evaluation"),
        (write_coco, perfect, {"failures": True}, "no sample has a false positive or a miss"),
        (write_coco, perfect, {"predictions": out}, "cannot hold both"),
        (write_coco, perfect, {"geometry": "segm"}, "geometry cannot be 'segm'"),
        (write_coco, own, {}, "cannot hold the geometry 'affinity'"),
        (write_coco, blank, {"failures": True}, "choose them with where"),
        (
            write_coco,
            case_of(replace(CRATE, mask=replace(SQUARE, size=(9, 9)))),
            {},
            "mask of size",
        ),
        (write_yolo, highway(3)[0], {}, "needs the size of '0.jpg'"),
        (write_yolo, case_of(CRATE), {"geometry": "mask"}, "has no mask"),
        (write_yolo, case_of(*poses), {"geometry": "keypoints"}, "one skeleton"),
        (write_yolo, case_of(replace(CRATE, bottom_right=(900, 40))), {}, "far outside"),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            write(case, out, **options)
    assert not out.parent.exists()


def test_existing_files_are_kept(tmp_path):
    evaluation, kept = score_coco(tmp_path, *small_coco()), tmp_path / "kept.json"
    kept.write_text("mine")
    for path, options in [(kept, {}), (tmp_path / "new.json", {"predictions": kept})]:
        with pytest.raises(ts.TruthsetError, match="overwrite=True"):
            write_coco(evaluation, path, **options)
    for path in (tmp_path, kept):
        with pytest.raises(ts.TruthsetError, match="not an empty folder"):
            write_yolo(evaluation, path)
    assert kept.read_text() == "mine"
    assert not (tmp_path / "new.json").exists()
    write_coco(evaluation, kept, overwrite=True)
    assert len(read_coco(kept)) == 2


def test_any_file_name_and_class_name_stays_text_inside_the_folder(tmp_path):
    names = [
        "../../up.jpg",
        "/a/up.jpg",
        "c:\\b\\UP.png",
        "a\nb.jpg",
        ".hidden.jpg",
        "..",
        "nul.jpg",
    ]
    names += ["é" * 300, "classes.jpg", "a b#c.jpeg", "__MACOSX.jpg", "7.jpg", "007.jpg"]
    labels = ["no", "007", "a: b\n- c", "猫"]
    case = case_of(*(replace(CRATE, label=label) for label in labels), names=names)
    write_yolo(case, tmp_path / "a" / "b", copy_images=False)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {file.parent for file in files} == {tmp_path / "a/b", tmp_path / "a/b/labels/val"}
    again = read_back(tmp_path / "a" / "b")
    assert again.sample_ids == case.sample_ids
    assert all([one.label for one in truth.objects] == labels for _, truth in again)
    entries = load(tmp_path / "a/b/images.json")["images"]
    assert [entry.get("original_file_name", entry["file_name"]) for entry in entries] == names


def test_images_are_measured_and_copied(tmp_path):
    @dataclass(frozen=True)
    class Boxes(ts.GroundTruth):
        boxes: list[LabeledBoundingBox]

    box = LabeledBoundingBox((8, 4), (24, 12), "crate")
    Image.new("RGB", (64, 32)).save(tmp_path / "yard.png")
    case = ts.TestCase("yard", [(ts.Image(str(tmp_path / "yard.png")), Boxes([box]))])
    write_yolo(case, tmp_path / "yolo")
    assert (tmp_path / "yolo/labels/val/yard.txt").read_text() == "0 0.25 0.25 0.25 0.25\n"
    assert read_yolo(tmp_path / "yolo")[0][1].objects[0].bottom_right == (24, 12)
    with pytest.warns(ts.TruthsetWarning, match="another size"):
        write_yolo(case, tmp_path / "resized", image_sizes=(128, 64))
    with pytest.warns(ts.TruthsetWarning, match="1 image cannot be found.*'a.jpg'"):
        write_yolo(case_of(CRATE), tmp_path / "missing")


@needs_shared
@pytest.mark.full
@pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
@pytest.mark.parametrize(
    ("folder", "found", "geometry"),
    [
        ("coco-val2014-100", "pred_bbox.json", "box"),
        ("coco-val2014-100", "pred_segm.json", "mask"),
        ("coco-keypoints-crowded", "pred.json", "keypoints"),
    ],
)
def test_real_files_score_as_before(tmp_path, folder, found, geometry):
    before = score_files(VISION / folder / "gt.json", VISION / folder / found, geometry)
    files = tmp_path / "truth.json", tmp_path / "found.json"
    write_coco(before, files[0], predictions=files[1])
    assert score_files(*files, geometry).metrics == before.metrics
    if geometry != "keypoints":  # Those need their stated areas.
        before = before.where("NOT list_contains([o.crowd FOR o IN ground_truth.objects], true)")
        write_yolo(before, tmp_path / "yolo", predictions=tmp_path / "found", copy_images=False)
        again = read_back(tmp_path / "yolo")
        found = read_yolo_predictions(tmp_path / "found", again)
        after = ts.evaluate(found, again, DetectionEvaluator(geometry))
        assert after.score == pytest.approx(before.score, abs=1e-12 if geometry == "mask" else 1e-3)
