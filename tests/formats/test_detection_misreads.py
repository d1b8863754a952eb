"""Files that could be read in two ways are read rightly, or the user is told and has an option."""

import random
import struct

import numpy as np
import pytest
from PIL import Image

import truthset as ts
from support import small_coco, write_json
from truthset._io.images import image_size
from truthset._tasks.detection.command import ConfidenceColumn as Column
from truthset._tasks.detection.command import (
    Geometry,
    JoinBy,
    Repeats,
    RowFormat,
    TruthFormat,
    detection,
)
from truthset.evaluators import DetectionEvaluator
from truthset.formats import read_coco, read_coco_predictions, read_yolo, read_yolo_predictions

pytestmark = pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")

BOXES = ["0.2 0.2 0.2 0.2", "0.65 0.6 0.3 0.4"]
OUTLINES = ["0.1 0.1 0.3 0.1 0.3 0.3 0.2 0.35 0.1 0.3", "0.5 0.5 0.8 0.5 0.7 0.9"]
POSES = [
    "0.2 0.7 0.2 0.2 0.15 0.65 2 0.25 0.75 2 0.15 0.75 1 0.25 0.65 2 0.2 0.7 2",
    "0.7 0.2 0.2 0.2 0.65 0.15 2 0.75 0.25 2 0.65 0.25 1 0.75 0.15 2 0.7 0.2 2",
]
POSE_YAML = "kpt_shape: [5, 3]\nkpt_oks_sigmas: [0.1, 0.1, 0.1, 0.1, 0.1]"
SHAPES = {"box": (BOXES, ""), "mask": (OUTLINES, ""), "keypoints": (POSES, POSE_YAML)}
DIAGONAL, CROSSING = "0.1 0.8 0.8 0.1 0.9 0.2 0.2 0.9", "0.2 0.1 0.9 0.8 0.8 0.9 0.1 0.2"


def rows(shapes, *endings):
    return "\n".join(
        f"0 {shape} {end}" for shape, end in zip(shapes, endings or [""] * 9, strict=False)
    )


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def run(truth, predictions, geometry="box", **options):
    case, found, evaluator = detection(truth, predictions, Geometry(geometry), **options)
    return ts.evaluate(found, case, evaluator)


@pytest.fixture
def yolo(tmp_path):
    """Score the text of one image's predictions against that of its labels."""

    def score(labels, predicted, geometry="box", yaml="", names="[van, traffic light]", **options):
        files = {"labels/val/a.txt": labels, "pred/a.txt": predicted}
        write(tmp_path, files | {"data.yaml": f"val: images/val\nnames: {names}\n{yaml}"})
        options = {"image_sizes": "200x100"} | options
        return run(tmp_path / "data.yaml", tmp_path / "pred", geometry, **options)

    return score


@pytest.fixture
def coco(tmp_path):
    def score(truth, results, geometry="box", **options):
        files = write_json(tmp_path / "gt.json", truth), write_json(tmp_path / "p.json", results)
        return run(*files, geometry, **options)

    return score


def outcome(evaluation, *warned):
    """The score, after checking that there is a warning with each of these words, and no other."""
    assert len(evaluation.warnings) == len(warned), evaluation.warnings
    assert all(word in text for word, text in zip(warned, evaluation.warnings, strict=True))
    return round(evaluation.score, 9)


def choices(evaluation, source):
    return {
        choice.subject: (choice.value, choice.assumed)
        for choice in evaluation.reader_choices
        if choice.source == source
    }


@pytest.mark.parametrize("geometry", SHAPES)
@pytest.mark.parametrize("endings", [("0.9 1", "0.4 27"), ("0.9 5", "0.4")])
def test_a_track_id_after_the_confidence_is_left_out(yolo, geometry, endings):
    shapes, yaml = SHAPES[geometry]
    evaluation = yolo(rows(shapes), rows(shapes, *endings), geometry, yaml)
    assert outcome(evaluation) == 1
    assert [one.score for one in evaluation[0].inference.objects] == [0.9, 0.4]
    assert choices(evaluation, "predictions")["last number"] == ("track id", True)


@pytest.mark.parametrize("geometry", SHAPES)
@pytest.mark.parametrize("endings", [("1", "2"), ("", "")])
def test_rows_without_a_confidence_are_refused_until_that_is_declared(yolo, geometry, endings):
    shapes, yaml = SHAPES[geometry]
    with pytest.raises(ts.TruthsetError, match=r"save_conf.*--confidence-column none"):
        yolo(rows(shapes), rows(shapes, *endings), geometry, yaml)
    declared = yolo(
        rows(shapes), rows(shapes, *endings), geometry, yaml, confidence_column=Column.none
    )
    assert outcome(declared) == 1
    assert [one.score for one in declared[0].inference.objects] == [1, 1]


def test_poses_are_recognised_against_boxes_with_a_track_id_or_without_a_confidence(yolo):
    boxes = rows([" ".join(pose.split()[:4]) for pose in POSES])
    assert outcome(yolo(boxes, rows(POSES, "0.9 4", "0.8 7")), "poses of 5 points") == 1
    for endings in (("", ""), ("1", "2")):
        with pytest.raises(ts.TruthsetError, match="save_conf"):
            yolo(boxes, rows(POSES, *endings))


def test_whole_numbers_that_may_be_percentages_stay_confidences(yolo):
    predicted = rows(BOXES, "87", "45")
    assert outcome(yolo(rows(BOXES), predicted), "--no-track-ids") == 1
    assert outcome(yolo(rows(BOXES), predicted, track_ids=False)) == 1
    assert outcome(yolo(rows(BOXES), rows(BOXES, "1", "1"))) == 1
    with pytest.raises(ts.TruthsetError, match="tracker's ids"):
        yolo(rows(BOXES), predicted, track_ids=True)


def test_labels_may_have_track_ids_if_that_is_declared(yolo):
    files = rows(BOXES, "0", "1"), rows(BOXES, "0.9", "0.8")
    with pytest.raises(ts.TruthsetError, match="--track-ids"):
        yolo(*files)
    assert outcome(yolo(*files, track_ids=True)) == 1


@pytest.mark.parametrize("geometry", ["box", "mask"])
@pytest.mark.parametrize("points", ["", "0.4 0.4", "0.4 0.4 0.4 0.45"])
@pytest.mark.parametrize("ids", [("", "", ""), (" 2", " 3", " 4")])
def test_an_outline_without_an_area_is_a_false_positive(yolo, geometry, points, ids):
    endings = map("".join, zip(("0.9", "0.8", "0.95"), ids, strict=True))
    evaluation = yolo(rows(OUTLINES), rows([*OUTLINES, points], *endings), geometry)
    assert outcome(evaluation, "line 3 of a.txt") == round(2 / 3, 9)


def test_a_label_without_an_outline_is_left_out(yolo):
    evaluation = yolo(rows([*OUTLINES, ""]), rows(OUTLINES, "0.9", "0.8"), "mask")
    assert outcome(evaluation, "empty outline") == 1


def counts(evaluation):
    return [evaluation.metrics[f"{kind}s"] for kind in ("false_positive", "false_negative")]


def test_repeated_labels_are_dropped_as_ultralytics_does_and_predictions_kept(yolo):
    once, twice = rows(BOXES, "0.9", "0.8"), rows(BOXES * 2, "0.9", "0.8", "0.9", "0.8")
    dropped, kept = yolo(rows(BOXES * 2), once), yolo(rows(BOXES), twice)
    assert (outcome(dropped, "2 exact duplicates"), counts(kept)) == (1, [2, 0])
    assert "line 3 of a.txt" in kept.warnings[0]
    assert counts(yolo(rows(BOXES * 2), once, repeats=Repeats.keep)) == [0, 2]
    assert outcome(yolo(rows(BOXES), twice, repeats=Repeats.drop)) == 1


def test_repeats_in_coco_files_are_kept_as_pycocotools_does_with_a_warning(coco):
    truth, results = small_coco()
    plain = coco(truth, results).metrics
    truth["annotations"].append(truth["annotations"][0] | {"id": 9})
    evaluation = coco(truth, [*results, results[1]])
    outcome(evaluation, "annotations[2]", "first at [2]")
    assert counts(evaluation) == [1, 1]
    assert coco(truth, [*results, results[1]], repeats=Repeats.drop).metrics == plain
    truth["annotations"][2]["segmentation"] = [[10, 10, 110, 10, 110, 110]]
    assert not coco(truth, [*results, results[1] | {"score": 0.1}]).warnings


@pytest.mark.parametrize("limit", [0, 1000])
def test_dropping_repeats_leaves_the_first_of_each(tmp_path, monkeypatch, limit):
    monkeypatch.setattr("truthset._tasks.detection.coco.repeats._MAX_FULLY_SEARCHED", limit)
    case, draw = read_coco(write_json(tmp_path / "gt.json", small_coco()[0])), random.Random(0)
    keys = [tuple(draw.randint(1, 2) for _ in range(4)) for _ in range(60)]
    results = [
        {"image_id": i, "category_id": 1, "bbox": [x, 0, w, 1], "score": s} for i, x, w, s in keys
    ]
    path = write_json(tmp_path / "p.json", results)
    read = [
        (image, one.top_left[0], one.width, one.score)
        for image, found in enumerate(read_coco_predictions(path, case, repeats="drop"), 1)
        for one in found.objects
    ]
    assert read == sorted(dict.fromkeys(keys), key=lambda key: key[0])
    evaluation = ts.evaluate(read_coco_predictions(path, case), case, DetectionEvaluator())
    outcome(evaluation, f"kept {len(keys) - len(read)} exact duplicates")


def voc(*objects):
    box = "<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>40</xmax><ymax>20</ymax></bndbox>"
    tags = (f"<object><name>cat</name>{more.replace('BOX', box)}</object>" for more in objects)
    return f"<annotation>{''.join(tags)}</annotation>"


def test_repeats_in_voc_files(tmp_path):
    write(tmp_path, {"set/a.xml": voc("BOX", "BOX"), "p/cat.txt": "a 0.9 0 0 40 20\n" * 3})
    evaluation = run(tmp_path / "set", tmp_path / "p")
    outcome(evaluation, "a.xml: object 2", "cat.txt: line 2")
    assert counts(evaluation) == [1, 0]
    assert outcome(run(tmp_path / "set", tmp_path / "p", repeats=Repeats.drop)) == 1


def test_a_datasets_sigmas_apply_unless_others_are_given(yolo, tmp_path):
    off = rows([POSES[0].replace("0.15 0.65", "0.17 0.65")], "0.9")
    stated = yolo(rows(POSES[:1]), off, "keypoints", POSE_YAML)
    oks = (4 + np.exp(-(4**2) / (2 * 0.2**2 * 40 * 20))) / 5
    assert stated[0].matches[0].affinity == pytest.approx(oks)
    given = yolo(rows(POSES[:1]), off, "keypoints", POSE_YAML, sigmas="9,9,9,9,9")
    assert given[0].matches[0].affinity > 0.999
    case = read_yolo(tmp_path / "data.yaml", image_sizes=(200, 100))
    found, store = read_yolo_predictions(tmp_path / "pred", case), ts.Store(tmp_path / "store")
    in_python = ts.evaluate(found, case, DetectionEvaluator("keypoints"), store=store)
    assert store.evaluation(in_python.id).metrics == stated.metrics
    with pytest.raises(ts.TruthsetError, match=r"kpt_oks_sigmas .* each of the 5 keypoints"):
        yolo(rows(POSES), off, "keypoints", "kpt_shape: [5, 3]\nkpt_oks_sigmas: [0.1]")


@pytest.mark.parametrize("suffix", ["jp2", "mpo", "pfm", "dng", "AVIF", "heic"])
def test_an_image_of_any_of_ultralytics_types_is_in_the_dataset(tmp_path, suffix):
    write(tmp_path, {"a.txt": rows(BOXES), "b.txt": rows(BOXES)})
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg")
    if suffix in ("AVIF", "heic"):
        (tmp_path / f"b.{suffix}").write_bytes(heif_header((30, 10)))
    else:
        kind = {"jp2": "JPEG2000", "mpo": "MPO", "pfm": "PPM", "dng": "TIFF"}[suffix]
        Image.new("RGB", (30, 10)).save(tmp_path / f"b.{suffix}", kind)
    assert [(one.width, one.height) for one, _ in read_yolo(tmp_path)] == [(40, 20), (30, 10)]


def heif_header(size, *transforms):
    """A header whose first item is a thumbnail, and whose second is the primary image."""

    def box(kind, *parts):
        return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)

    sizes = [box(b"ispe", struct.pack(">4xII", *sides)) for sides in ((4, 4), size)]
    own = range(2, 3 + len(transforms))
    table = box(b"ipma", struct.pack(">4xIHBBHB", 2, 1, 1, 1, 2, len(own)), bytes(own))
    properties = box(b"iprp", box(b"ipco", *sizes, *(box(*one) for one in transforms)), table)
    meta = box(b"meta", bytes(4), box(b"pitm", struct.pack(">4xH", 2)), properties)
    return box(b"ftyp", b"heic") + meta


def test_a_heif_image_is_measured_after_its_crop_and_rotation(tmp_path):
    crop = b"clap", struct.pack(">8I", 62, 2, 11, 1, 0, 1, 0, 1)
    header = heif_header((64, 64), crop, (b"irot", b"\3"))
    (path := tmp_path / "a.heic").write_bytes(header)
    assert image_size(path) == (11, 31)
    for length in range(0, len(header) - 1, 7):
        path.write_bytes(header[:length])
        with pytest.raises(ts.TruthsetError, match="cannot be read as an image"):
            image_size(path)


def test_the_preview_in_a_raw_image_does_not_give_its_size(tmp_path):
    write(tmp_path, {"a.txt": rows(BOXES)})
    Image.new("RGB", (4, 2)).save(tmp_path / "a.dng", "TIFF", tiffinfo={254: 1})
    with pytest.raises(ts.TruthsetError, match=r"a\.dng: only its preview.*--image-sizes"):
        read_yolo(tmp_path)
    assert read_yolo(tmp_path, image_sizes=(400, 200))[0][0].width == 400


@pytest.fixture
def swapped():
    """COCO files in which image 1 is `002.png`, and results number images by their names."""
    truth, results = small_coco()
    for image in truth["images"]:
        image["file_name"] = f"val/00{3 - image['id']}.png"
    truth["annotations"][0]["bbox"] = [200, 200, 50, 50]
    pairs = zip(results, reversed(truth["annotations"]), strict=True)
    return truth, [result | {"bbox": true["bbox"]} for result, true in pairs]


def test_ids_that_are_also_names_of_other_images_are_warned_of(coco, swapped):
    assert outcome(coco(*swapped), "--join-by") == 0
    assert outcome(coco(*swapped, join_by=JoinBy("id"))) == 0
    by_name = coco(*swapped, join_by=JoinBy("name"))
    assert outcome(by_name) == 1
    assert choices(by_name, "predictions")["images paired"] == ("by file name", False)


def test_results_may_name_their_images_with_another_ending(coco, swapped):
    truth, results = swapped
    named = [one | {"file_name": f"00{one['image_id']}.JPG"} for one in results]
    assert outcome(coco(truth, named)) == 1
    images = [{"id": one["image_id"], "file_name": one["file_name"]} for one in named]
    assert outcome(coco(truth, {"images": images, "annotations": results})) == 1
    for image in truth["images"]:
        image["file_name"] = image["file_name"].replace(".png", "_png.rf.7f.jpg")
    assert outcome(coco(truth, named), "no file name like '001.JPG'") == 0


@pytest.mark.parametrize("per_class", [False, True])
def test_text_files_numbered_like_other_images_ids_are_warned_of(tmp_path, swapped, per_class):
    lines = {1: "0.9 10 10 110 110", 2: "0.9 200 200 250 250"}
    by_class = {"p/crate.txt": "\n".join(f"{stem} {line}" for stem, line in lines.items())}
    by_image = {f"p/{stem}.txt": f"crate {line}" for stem, line in lines.items()}
    write(tmp_path, by_class if per_class else by_image)
    files = write_json(tmp_path / "gt.json", swapped[0]), tmp_path / "p"
    assert outcome(run(*files), "--join-by") == 0
    assert outcome(run(*files, join_by=JoinBy("name"))) == 1


@pytest.mark.parametrize("yaml", ["task: obb", ""])
def test_oriented_boxes_are_not_scored_as_upright_ones(yolo, yaml):
    files = rows([DIAGONAL]), rows([CROSSING], "0.9")
    with pytest.raises(ts.TruthsetError, match=r"oriented box.*--geometry rotated.*--polygons"):
        yolo(*files, yaml=yaml)
    assert outcome(yolo(*files, "mask", yaml)) == 0
    assert outcome(yolo(*files, yaml=yaml, polygons=True)) == 1


def test_other_rows_of_four_points(yolo):
    upright, crossing = "0.1 0.1 0.9 0.1 0.9 0.9 0.1 0.9", rows([CROSSING], "0.9")
    assert outcome(yolo(rows([DIAGONAL]), crossing, yaml="task: segment")) == 1
    for shape, *warned in ([upright], ["0.1 0.1 0.9 0.1 0.6 0.9 0.4 0.9"]):
        assert outcome(yolo(rows([shape]), rows([shape], "0.9")), *warned) == 1
    rough = DIAGONAL.replace("0.9 0.2", "0.9 0.3")
    assert outcome(yolo(rows([rough]), "0 0.5 0.5 0.8 0.8 0.9"), "may be oriented") == 1
    for predicted in (crossing, "0 0.5 0.5 0.8 0.2 0.78 0.9"):
        with pytest.raises(ts.TruthsetError, match="oriented box"):
            yolo("0 0.5 0.5 0.8 0.8", predicted)


@pytest.mark.parametrize(
    "change",
    [
        lambda t, r: r[0].update(bbox=None, rbox=[5, 5, 4, 2, 0.7], poly=[1] * 8),
        lambda t, r: t["annotations"][1].update(bbox=[5, 5, 4, 2, 30]),
        lambda t, r: t["annotations"][1].update(attributes={"rotation": 30.0}),
        lambda t, r: r[1].update(rotation=-12),
    ],
)
def test_oriented_boxes_in_coco_files_are_refused_as_upright(coco, change):
    change(*(files := small_coco()))
    with pytest.raises(ts.TruthsetError, match=r"oriented box.*(--geometry rotated|--angles)"):
        coco(*files)


def test_an_angle_that_does_not_turn_the_box(coco):
    truth, results = small_coco()
    right = outcome(coco(truth, results))
    for attributes, options, *warned in (
        ({"rotation": 0.0}, {}),
        ({"rotation": 30}, {"ignore_rotation": True}),
        ({"angle": 30}, {}, "--ignore-rotation"),
    ):
        truth["annotations"][0]["attributes"] = attributes
        assert outcome(coco(truth, results, **options), *warned) == right


CVAT = "BOX<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
DOTA = "10 80 80 10 90 20 20 90"


@pytest.mark.parametrize(
    "files",
    [
        {"set/a.xml": voc(CVAT.format(30.5))},
        {
            "set/a.xml": voc(
                "<robndbox><cx>5</cx><cy>5</cy><w>4</w><h>2</h><angle>1</angle></robndbox>"
            )
        },
        {"set/labelTxt/a.txt": f"imagesource:GoogleEarth\n{DOTA} cat 0"},
        {"set/labels/a.txt": f"{DOTA} cat 0", "set/images/a.png": ""},
        {"set/a.xml": voc("BOX"), "p/Task1_cat.txt": f"a 0.9 {DOTA}"},
        {"set/a.xml": voc("BOX"), "p/cat.txt": f"a 0.9 {DOTA}"},
    ],
)
def test_oriented_boxes_in_voc_and_dota_files_are_refused_as_upright(tmp_path, files):
    write(tmp_path, {"p/cat.txt": "a 0.9 0 0 40 20"} | files)
    with pytest.raises(ts.TruthsetError, match=r"oriented box.*(--geometry rotated|--angles)"):
        run(tmp_path / "set", tmp_path / "p")


LABELS = f"0 {BOXES[0]}\n1 {BOXES[1]}"


@pytest.mark.parametrize(
    ("text", "options", "warned"),
    [
        ("van 0.9 20 10 60 30\ntraffic light 0.8 100 40 160 80", {}, ()),
        ("van,90,20,10,60,30\r\ntraffic light,80,100,40,160,80\r\n", {}, ()),
        ("0 0.9 20 10 60 30\n1.0 0.8 100 40 160 80", {}, ()),
        ("van 20 10 60 30 0.9\ntraffic light 100 40 160 80 0.8", {}, ()),
        ("Van 0.9 20 10 60 30\ntraffic light 0.8 100 40 160 80", {}, ("'Van'",)),
        ("van 0.9 20 10 40 20\ntraffic light 0.8 100 40 60 40", {}, ("left top width height",)),
        ("0 40 20 40 20 0.9\n1 130 60 60 40 0.8", {}, ("cx cy w h",)),
        ("0 0.9 20 10 40 20\n1 0.8 100 40 60 40", {"row_format": RowFormat.xywh}, ()),
        ("0 0.9 0.1 0.1 0.3 0.3\n1 0.8 0.5 0.4 0.8 0.8", {"row_format": RowFormat.xyxy}, ()),
        (f"van {BOXES[0]} 0.9\ntraffic light {BOXES[1]} 0.8", {}, ("cx cy w h",)),
        ("van 20 10 60 30\ntraffic light 100 40 160 80", {"confidence_column": Column.none}, ()),
    ],
)
def test_rows_of_a_name_a_confidence_and_a_box(yolo, text, options, warned):
    assert outcome(yolo(LABELS, text, **options), *warned) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("van 20 10 60 30", "line 1 .*--confidence-column none"),
        ("van 0.9 20 10 60 30 7", "line 1 .*an upright box"),
        ("van 0.9 20 10 60 30\n\nvan 0.8 190 9 2 2", "line 3 has a negative width.*--row-format"),
        ("van 0.9 20 10 60 30\nvan 0.8 1 1 nan 2", "line 2"),
    ],
)
def test_a_faulty_row_of_a_name_and_a_box_is_refused(yolo, text, words):
    with pytest.raises(ts.TruthsetError, match=words):
        yolo(LABELS, text)


def test_named_rows_serve_any_ground_truth_and_may_have_other_classes(tmp_path, yolo):
    write(tmp_path, {"set/cat.xml": voc("BOX"), "p/cat.txt": "cat 0.9 0 0 40 20\ndog 1 0 0 9 9"})
    assert outcome(run(tmp_path / "set", tmp_path / "p"), "no class 'dog'") == 1
    write(tmp_path, {"p/other.txt": "cat 0.9 0 0 40 20"})
    with pytest.raises(ts.TruthsetError, match="lacks: 'other'"):
        run(tmp_path / "set", tmp_path / "p")
    digits = yolo(f"0 {BOXES[0]}", "1 0.9 20 10 60 30", names="[1, 2]")
    assert outcome(digits, "by their names") == 1


def test_each_reader_records_its_choices_and_each_assumed_one_has_an_option(tmp_path, yolo, coco):
    evaluation = yolo(LABELS, "van 0.9 20 10 60 30", split="val")
    assert choices(evaluation, "ground_truth")["split"] == ("'val'", False)
    assert {
        subject: value
        for subject, (value, assumed) in choices(evaluation, "predictions").items()
        if assumed
    } == {"boxes": "x1 y1 x2 y2", "confidence": "second value"}
    assert not any(choice.assumed for choice in coco(*small_coco()).reader_choices)

    both = {"a.xml": voc("BOX"), "a.txt": "0 0.5 0.5 1 1", "classes.txt": "cat"}
    write(tmp_path / "set", both)
    write(tmp_path, {"p/a.txt": "cat 0.9 0 0 40 20"})
    files = tmp_path / "set", tmp_path / "p"
    assert choices(run(*files), "ground_truth")["format"] == ("VOC", True)
    declared = run(*files, truth_format=TruthFormat.yolo, image_sizes="40x20")
    assert (outcome(declared), choices(declared, "ground_truth")["format"]) == (1, ("YOLO", False))


@pytest.mark.parametrize("seed", range(10))
def test_damaged_rows_of_predictions_are_read_or_refused_with_our_error(yolo, seed):
    draw = random.Random(seed)
    for _ in range(6):
        shapes, yaml = SHAPES[draw.choice(list(SHAPES))]
        cells = rows(shapes, *draw.choices(["0.9", "0.9 3", "3", ""], k=2)).split(" ")
        start = draw.randrange(len(cells))
        cells[start : start + draw.randint(0, 9)] = draw.choices(["\n0", "van", "40", "-1"], k=1)
        column = draw.choice([None, *Column])
        try:
            evaluation = yolo(rows(shapes), " ".join(cells), yaml=yaml, confidence_column=column)
        except ts.TruthsetError as error:
            assert "pred" in str(error)  # noqa: PT017
        else:
            assert 0 <= evaluation.score <= 1.000001


@pytest.mark.parametrize("extra", ["\n0 0.5 0.5 0.1 0.1", " 0.1 0.8"], ids=["a box", "closed"])
def test_oriented_boxes_are_found_beside_upright_ones_and_when_closed(yolo, extra):
    with pytest.raises(ts.TruthsetError, match="oriented"):
        yolo(f"0 {DIAGONAL}{extra}", "0 0.5 0.5 0.8 0.8 0.9")


@pytest.mark.parametrize("key", ["rbox", "obb"])
def test_an_oriented_box_beside_a_bbox_is_never_ignored_silently(coco, key):
    truth, results = small_coco()
    truth["annotations"][1][key] = [60, 60, 100, 20, 0.5]
    assert outcome(coco(truth, results), "--ignore-rotation")
    assert outcome(coco(truth, results, ignore_rotation=True))


def test_track_ids_of_only_0_and_1_may_pass_for_confidences(yolo):
    assert outcome(yolo(rows(BOXES), rows(BOXES, 0, 1)), "may be a tracker's id")


def test_rows_with_confidences_cannot_be_declared_to_have_none(yolo):
    with pytest.raises(ts.TruthsetError, match=r"has 6 numbers.*leave out --confidence-column"):
        yolo(rows(BOXES), rows(BOXES, 0.9, 0.8), confidence_column=Column.none)
