import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import truthset as ts
from support import VISION, needs_shared, truthset, truthset_json, write_json
from truthset._tasks.detection.any_format import format_of
from truthset.evaluators import DetectionEvaluator
from truthset.formats import (
    read_coco,
    read_voc,
    read_voc_predictions,
    read_yolo,
    read_yolo_classification,
    read_yolo_predictions,
)
from truthset.maite import load_image
from truthset_schemas.cases import content_of

CVAT = VISION / "cvat-voc-100"
LABELS = {"a": "0 0.25 0.5 0.5 0.5\n1 0.75 0.5 0.25 1\n", "-b.rf.1": "1 0.5 0 1 0 1 0.5", "c": None}
BOXES = [[("no", (20, 0), (40, 10))], [("cat", (0, 5), (20, 15)), ("no", (25, 0), (35, 20))], []]
YAML = "names: [cat, no]\n"


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is Image:
            Image.new("RGB", (40, 20)).save(path)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def dataset(images, labels, change=lambda text: text):
    files = {f"{images}/{stem}.JPG": Image for stem in LABELS}
    return files | {f"{labels}/{stem}.txt": text and change(text) for stem, text in LABELS.items()}


def boxes(case):
    return [
        [(one.label, one.top_left, one.bottom_right) for one in truth.objects] for _, truth in case
    ]


ULTRALYTICS, ROBOFLOW = dataset("images/val", "labels/val"), dataset("valid/images", "valid/labels")
DARKNET = dataset("obj_train_data", "obj_train_data") | {
    "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
    "obj.names": "cat\nno\n",
    "train.txt": "".join(f"data/obj_train_data/{stem}.JPG\n" for stem in LABELS),
}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (
            ULTRALYTICS
            | {
                "data.yaml": "path: /home/else/set\ntrain: images/train\nval: "
                "images/val\nnames:\n  1: no\n  0: cat\n",
                "labels/val.cache": b"\x80",
            },
            "data.yaml",
        ),
        (
            dataset("set/images/val", "set/labels/val")
            | {"set.yml": YAML + "path: ../datasets/set\nval: [images/val]\ntest:\n"},
            "set.yml",
        ),
        (
            ULTRALYTICS
            | {
                "data.yaml": YAML + "val: val.txt",
                "val.txt": "\r\n".join(f".\\images\\val\\{stem}.JPG" for stem in LABELS),
            },
            ".",
        ),
        (ULTRALYTICS | {"data.yaml": YAML + "val: C:\\Users\\x\\set\\images\\val"}, "data.yaml"),
        (ULTRALYTICS | {"data.yaml": YAML}, "labels/val"),
        (ULTRALYTICS | {"classes.txt": "cat\nno"}, "."),
        (
            ROBOFLOW
            | {
                "data.yaml": YAML + "nc: 2\ntrain: ../train/images\nval: ../valid/images",
                "README.roboflow.txt": "hi",
            },
            ".",
        ),
        (ROBOFLOW | {"data.yaml": YAML + "val: val/images"}, "data.yaml"),
        (ROBOFLOW | {"data.yaml": YAML}, "valid"),
        (ROBOFLOW | {"data.yaml": YAML}, "valid/images"),
        (DARKNET, "obj.data"),
        (DARKNET, "train.txt"),
        (DARKNET, "."),
        (DARKNET, "obj_train_data"),
        (
            dataset("images", "labels")
            | {"classes.txt": "cat\nno\n", "notes.json": "{}", "labels/._a.txt": b"\0"},
            ".",
        ),
        (dataset(".", ".") | {"classes.txt": "cat\nno\n"}, "."),
    ],
)
def test_every_layout_gives_the_same_boxes(tmp_path, files, named):
    path = write(tmp_path, files) / named
    assert format_of(path) == "yolo"
    case = read_yolo(path)
    assert (boxes(case), case.labels, case.sample_ids) == (
        BOXES,
        {0: "cat", 1: "no"},
        ["-b.rf.1", "a", "c"],
    )
    assert load_image(case[0][0]).shape == (3, 20, 40)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: ("\ufeff" + text.replace("\n", " \r\n\r\n")).encode(),
        lambda text: text.replace(" ", "\t").encode("utf-16"),
        lambda text: text.replace(".", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: "# labels\n" + text.replace("1 0.", "1.0 0."),
    ],
)
def test_a_label_file_as_people_save_it_gives_the_same_boxes(tmp_path, change):
    assert (
        boxes(read_yolo(write(tmp_path, dataset("images", "labels", change) | {"data.yaml": YAML})))
        == BOXES
    )


def test_polygons_keep_their_mask_and_poses_their_keypoints(tmp_path):
    assert read_yolo(write(tmp_path, ROBOFLOW | {"data.yaml": YAML}))[0][1].objects[
        0
    ].mask.polygons == [[(20, 0), (40, 0), (40, 10)]]
    write(
        tmp_path,
        {
            "data.yaml": YAML + "kpt_shape: [2, 3]",
            "valid/labels/-b.rf.1.txt": "0 0.5 0.5 1 1 0.5 0.5 2 0 0 0",
        },
    )
    (pose,) = read_yolo(tmp_path)[0][1].objects
    assert (pose.bottom_right, pose.keypoints.points, pose.keypoints.visibility) == (
        (40, 20),
        [(20, 10), (0, 0)],
        [2, 0],
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_boxes_and_pixels_agree_when_exif_turns_an_image(tmp_path, orientation, suffix):
    upright = np.zeros((40, 20, 3), np.uint8)
    upright[:20, :10] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.rot90(upright, {1: 0, 3: 2, 6: 1, 8: 3}[orientation])
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif.tobytes())
    ((sample, truth),) = read_yolo(write(tmp_path, {"a.txt": "0 0.25 0.25 0.5 0.5"}))
    assert (sample.width, sample.height, truth.objects[0].bottom_right) == (20, 40, (10, 20))
    assert np.array_equal(load_image(sample)[0] > 127, upright[..., 0] > 0)


def test_an_image_of_another_size_than_its_annotations_is_refused(tmp_path):
    write(tmp_path, {"a.png": Image})
    with pytest.raises(
        ts.TruthsetError, match="it is 40x20 pixels, but its annotations are for 80x40"
    ):
        load_image(ts.formats.CocoImage(str(tmp_path / "a.png"), 1, "a.png", 80, 40))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"valid/labels/a.txt": "\n2 0.5 0.5 1 1"}, r"a\.txt: line 2 has the class 2"),
        ({"valid/labels/a.txt": "0 10 10 5 5"}, "not pixels"),
        ({"valid/labels/a.txt": "0 0.5 0.5 -0.1 1"}, "negative"),
        ({"valid/labels/a.txt": "0 0.5 nan 1 1"}, "only finite numbers"),
        ({"valid/labels/a.txt": "cat 0.5 0.5 1 1"}, "only finite numbers"),
        ({"valid/labels/a.txt": "0 0.5 0.5 1 1 0.9"}, "has 6 numbers"),
        ({"valid/images/a.JPG": b"not a picture"}, r"a\.JPG: cannot be read as an image"),
        ({"data.yaml": YAML + "nc: 3"}, "nc is 3, but there are 2"),
        ({"data.yaml": "names: [cat"}, "not valid YAML"),
        ({"data.yaml": YAML + "test: other/test/images"}, "its images are not here"),
    ],
)
def test_a_faulty_dataset_is_refused_with_its_file(tmp_path, files, message):
    with pytest.raises(ts.TruthsetError, match=message):
        read_yolo(write(tmp_path, ROBOFLOW | {"data.yaml": YAML} | files) / "data.yaml")


@given(st.text("01 .,-\n#e", max_size=30), st.text("[]{}:,a0 \n-&*", max_size=12))
def test_damaged_files_are_read_or_refused_with_our_error(tmp_path, label, description):
    write(tmp_path, ROBOFLOW | {"data.yaml": f"names: {description}", "valid/labels/a.txt": label})
    try:
        case = read_yolo(tmp_path / "data.yaml")
    except ts.TruthsetError:
        return
    assert len(case) == 3


def score(case, predictions):
    return round(ts.evaluate(predictions, case, DetectionEvaluator(rules="coco")).score, 13)


def test_predictions_in_text_have_their_confidence_last_or_second(tmp_path):
    case = read_yolo(write(tmp_path / "set", ROBOFLOW | {"data.yaml": YAML}))
    last = write(
        tmp_path / "run",
        {
            "labels/a.txt": "0 0.25 0.5 0.5 0.5 0.9\n1 0.75 0.5 0.25 1 0.8",
            "labels/-b.rf.1.txt": "1 0.5 0 1 0 1 0.5 0.7",
        },
    )
    second = write(
        tmp_path / "other",
        {
            "a.txt": "0 0.9 0.25 0.5 0.5 0.5\n1 0.8 0.75 0.5 0.25 1",
            "-b.rf.1.txt": "1 0.7 0.75 0.25 0.5 0.5",
        },
    )
    assert (
        score(case, read_yolo_predictions(last, case))
        == score(case, read_yolo_predictions(second, case, confidence="second"))
        == 1
    )
    with pytest.warns(ts.TruthsetWarning, match="second number"):
        assert score(case, read_yolo_predictions(second, case)) == 1
    for files, message in (
        ({"a.txt": LABELS["a"]}, "cx cy w h confidence"),
        ({"a.txt": "2 0.5 0.5 1 1 1"}, "line 1 has the class 2"),
        ({"z.txt": ""}, "lacks: 'z'"),
    ):
        with pytest.raises(ts.TruthsetError, match=message):
            read_yolo_predictions(write(second, files), case)


def test_ultralytics_json_may_count_classes_from_0_or_from_1(tmp_path):
    files = {"000007.jpg": Image, "000007.txt": "1 0.5 0.5 1 1", "classes.txt": "a\nb\nc\nd"}
    case = read_yolo(write(tmp_path, files))

    def read(*categories, **options):
        results = [
            {"image_id": 7, "category_id": one, "bbox": [0, 0, 40, 20], "score": 1 / (1 + at)}
            for at, one in enumerate(categories)
        ]
        return score(
            case, read_yolo_predictions(write_json(tmp_path / "p.json", results), case, **options)
        )

    assert read(1, 0) == read(2, 4) == read(3, classes={3: "b"}) == read(2, first_class=1) == 1
    for category, start in ((1, "as the ground truth does"), (2, "from 1")):
        with pytest.warns(ts.TruthsetWarning, match=f"numbered {start}"):
            assert read(category) == 1
    for categories, message in (([3], "--first-class"), ([1, 9], "class numbers 9")):
        with pytest.raises(ts.TruthsetError, match=message):
            read(*categories)


@needs_shared
def test_real_yolo_exports_score_as_their_coco_twins():
    optics = VISION / "yolo-roboflow-optics"
    expected = json.loads((optics / "expected.json").read_text())["runs"][0]["stats"]["map"]
    assert truthset_json(
        "evaluate", "detection", optics / "data.yaml", optics / "predictions.json"
    )["score"] == pytest.approx(expected, abs=1e-12)
    for name in ("pred.json", "detections_as_dataset.json"):
        report = truthset_json(
            "evaluate", "detection", CVAT / "yolo", CVAT / name, "--image-sizes", CVAT / "gt.json"
        )
        assert (round(report["score"], 5), report["warnings"]) == (0.34693, [])
    done = truthset("evaluate", "detection", CVAT / "yolo", CVAT / "pred.json")
    assert (done.returncode, "--image-sizes" in done.stderr) == (2, True)
    assert [
        len(read_yolo(VISION / "yolo-roboflow-bok-choy", split=one))
        for one in (None, "train", "valid", "test")
    ] == [10, 6, 10, 4]


@needs_shared
def test_sizes_may_come_as_a_table_or_a_dict(tmp_path):
    sizes = {
        one["file_name"]: (one["width"], one["height"])
        for one in json.loads((CVAT / "gt.json").read_text())["images"]
    }
    write(
        tmp_path,
        {
            "sizes.csv": "File;Width;Height\n"
            + "".join(f"{name};{w};{h}\n" for name, (w, h) in sizes.items())
        },
    )
    assert read_yolo(CVAT / "yolo", image_sizes=sizes) == read_yolo(
        CVAT / "yolo", image_sizes=tmp_path / "sizes.csv"
    )
    assert read_yolo(CVAT / "yolo", image_sizes=(640, 480))[0][0].width == 640


def voc_file(objects, size=(40, 20)):
    tags = "".join(
        f"<object><name>{label}</name>{more}<bndbox><xmin>{a[0]}</xmin><ymin>{a[1]}</ymin>"
        f"<xmax>{b[0]}</xmax><ymax>{b[1]}</ymax></bndbox></object>"
        for label, a, b, more in objects
    )
    sides = f"<width>{size[0]}</width><height>{size[1]}</height>"
    return f"<annotation><size>{sides}</size>{tags}</annotation>"


@needs_shared
def test_the_same_labels_score_the_same_as_voc_with_predictions_in_any_format(tmp_path):
    coco = read_coco(CVAT / "gt.json")
    found = ts.formats.read_coco_predictions(CVAT / "pred.json", coco)
    files, names = {}, list(coco.labels.values())
    for (image, truth), inference in zip(coco, found, strict=True):
        stem, size = image.file_name[:-4], (image.width, image.height)
        files[f"voc/Annotations/{stem}.xml"] = voc_file(
            [(one.label, one.top_left, one.bottom_right, "") for one in truth.objects], size
        )
        files[f"xml/{stem}.xml"] = voc_file(
            [
                (one.label, one.top_left, one.bottom_right, f"<score>{one.score}</score>")
                for one in inference.objects
            ]
        )
        for one in inference.objects:
            name, corners = (
                f"devkit/comp4_det_test_{one.label}.txt",
                np.array([one.top_left, one.bottom_right]),
            )
            files[name] = (
                files.get(name, "") + " ".join(map(str, [stem, one.score, *corners.ravel()])) + "\n"
            )
            row = [
                names.index(one.label),
                *(corners.mean(axis=0) / size),
                *((corners[1] - corners[0]) / size),
                one.score,
            ]
            files[f"yolo/{stem}.txt"] = (
                files.get(f"yolo/{stem}.txt", "") + " ".join(map(str, row)) + "\n"
            )
    write(tmp_path, files)
    for predictions in ("xml", "devkit", CVAT / "detections_as_dataset.json"):
        assert truthset_json("evaluate", "detection", tmp_path / "voc", tmp_path / predictions)[
            "score"
        ] == pytest.approx(score(coco, found), abs=1e-12)
    assert truthset_json("evaluate", "detection", CVAT / "gt.json", tmp_path / "yolo")[
        "score"
    ] == pytest.approx(score(coco, found), abs=1e-3)
    (warning,) = truthset_json("evaluate", "detection", tmp_path / "voc", tmp_path / "yolo")[
        "warnings"
    ]
    assert "in another order" in warning


def test_voc_has_splits_difficult_objects_parts_and_one_numbering(tmp_path):
    hand = "<difficult>1</difficult><truncated>1</truncated>"
    hand += "<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part>"
    first = '<?xml version="1.0" encoding="UTF-16"?>\n' + voc_file(
        [("zébra", (1, 2), ("3,5", 4), ""), ("zébra", (9, 9), (12, 12), hand)], (0, 0)
    )
    files = {
        "Annotations/a.xml": first.encode("utf-16"),
        "Annotations/b.xml": voc_file([("ant", (0, 0), (1, 1), "")]),
    }
    write(
        tmp_path,
        files
        | {
            "JPEGImages/a.png": Image,
            "ImageSets/Main/val.txt": "a\n",
            "ImageSets/Main/train.txt": "b\n",
        },
    )
    case = read_voc(tmp_path)
    ((image, truth),) = case
    assert case.labels == read_voc(tmp_path, split="train").labels == {1: "ant", 2: "zébra"}
    assert (image.width, image.file_name, truth.objects[0].bottom_right) == (40, "a.png", (3.5, 4))
    assert (truth.objects[1].ignore, truth.objects[1].truncated) == (True, True)
    assert (
        score(
            case,
            read_voc_predictions(write(tmp_path / "found", {"zébra.txt": "a 0.9 1 2 3.5 4"}), case),
        )
        == 1
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc_file([("a", (5, 5), (1, 9), "")]), "object 1 has the corners"),
        (voc_file([("a", (5, "x"), (9, 9), "")]), "needs a number"),
        (voc_file([("", (0, 0), (9, 9), "")]), "has no name"),
        (voc_file([])[:-3], "not valid XML"),
        ("<annotations/>", "a VOC file is an <annotation>"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>', "entities"),
    ],
)
def test_a_faulty_voc_file_is_refused_with_its_name(tmp_path, text, message):
    with pytest.raises(ts.TruthsetError, match=rf"a\.xml: .*{message}"):
        read_voc(write(tmp_path, {"a.xml": text}))


@needs_shared
def test_class_folders_are_numbered_over_all_splits_and_join_a_table_by_file_name(tmp_path):
    root = shutil.copytree(
        VISION / "yolo-classify-flowers",
        tmp_path / "flowers",
        ignore=lambda folder, names: ["daisy"] * folder.endswith("test"),
    )
    assert format_of(root) == "folders"
    cases = (
        read_yolo_classification(root),
        read_yolo_classification(root, split="test"),
        read_yolo_classification(root / "test"),
    )
    assert [(len(one), one.labels[1]) for one in cases] == [
        (10, "dandelion"),
        (4, "dandelion"),
        (4, "dandelion"),
    ]
    rows = "".join(f"{sample.id.partition('/')[2]},rose\n" for sample, _ in cases[1])
    write(tmp_path, {"p.csv": "file,prediction\n" + rows})
    assert (
        truthset_json("evaluate", "classification", root, tmp_path / "p.csv", "--split", "test")[
            "score"
        ]
        == 0.25
    )


ROW, CAT = "0 0.5 0.5 1 1", voc_file([("cat", (0, 0), (40, 20), "")])


@pytest.mark.parametrize(
    ("read", "files"),
    [
        (read_yolo, lambda one: {f"images/{one}/{one}.jpg": Image, f"labels/{one}/{one}.txt": ROW}),
        (read_voc, lambda one: {f"{one}/{one}.xml": CAT}),
        (read_voc, lambda one: {f"Annotations/{one}.xml": CAT, f"ImageSets/Main/{one}.txt": one}),
        (read_yolo_classification, lambda one: {f"{one}/cat/{one}.jpg": Image}),
    ],
)
def test_a_split_is_the_one_that_is_named(tmp_path, read, files):
    def ids(split=None):
        return [
            one.removeprefix("cat/").removesuffix(".jpg")
            for one in read(tmp_path, split=split).sample_ids
        ]

    write(tmp_path, files("test_1") | files("test_2") | files("train") | files("valid"))
    assert (ids(), ids("val"), ids("test_2")) == (["valid"], ["valid"], ["test_2"])
    for split, message in (("test", "'test_1', 'test_2'"), ("test_3", "split 'test_3'")):
        with pytest.raises(ts.TruthsetError, match=message):
            ids(split)


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": YAML + "val: /home/test/training/set/images/val"},
        {"data.yaml": YAML + "val: images/val\nval2: images/train", "images/train/z.jpg": Image},
        {
            "data.yaml": YAML + "val: lists/a.txt",
            "lists/a.txt": "".join(f'"/x/images/val/{one}.JPG"\n' for one in LABELS),
        },
        {"data.yaml": YAML, "labels/val/a.txt": None, "labels/val/a.TXT": LABELS["a"]},
        {"data.yaml": YAML, "labels/val/a.txt": LABELS["a"].replace(" ", ";").replace(".", ",")},
    ],
)
def test_less_usual_paths_and_files_give_the_same_boxes(tmp_path, files):
    path = write(tmp_path, ULTRALYTICS | files) / "data.yaml"
    assert boxes(read_yolo(path)) == boxes(read_yolo(path, image_sizes=(640, 640))) == BOXES


def test_a_missing_split_does_not_become_all_images(tmp_path):
    write(tmp_path, ULTRALYTICS | {"data.yaml": YAML + "val: holdout/images"})
    with pytest.raises(ts.TruthsetError, match="its images are not here"):
        read_yolo(tmp_path)


def test_classes_from_a_folder_further_up_are_announced(tmp_path):
    write(tmp_path, dataset("other", "other") | {"data.yaml": YAML, "other/a.png": Image})
    case = read_yolo(tmp_path / "other")
    assert case.sample_ids == ["-b.rf.1", "a.JPG", "a.png", "c"]
    assert "classes were taken from" in content_of(case).provenance.warnings[0]


def test_classes_may_be_given_as_a_datasets_own_file(tmp_path):
    notes = {"categories": [{"id": 1, "name": "no"}, {"id": 0, "name": "cat"}]}
    files = {"a.yaml": YAML, "notes.json": json.dumps(notes), "gap.txt": "cat\n\nno\nyes"}
    write(tmp_path, dataset("set", "set") | files)
    for name in ("a.yaml", "notes.json"):
        assert boxes(read_yolo(tmp_path / "set", classes=tmp_path / name)) == BOXES
    with pytest.raises(ts.TruthsetError, match="empty line"):
        read_yolo(tmp_path / "set", classes=tmp_path / "gap.txt")


def test_a_pose_of_the_wrong_length_is_not_a_polygon(tmp_path):
    pose = ROW + " 0.5 0.5 1" * 3
    files = {"data.yaml": YAML + "kpt_shape: [3, 3]", "images/a.jpg": Image, "labels/a.txt": pose}
    case = read_yolo(write(tmp_path / "set", files))
    assert (
        score(case, read_yolo_predictions(write(tmp_path / "p", {"a.txt": pose + " 1"}), case)) == 1
    )
    with pytest.raises(ts.TruthsetError, match="3 points, with a confidence"):
        read_yolo_predictions(write(tmp_path / "p", {"a.txt": pose}), case)
    with pytest.raises(ts.TruthsetError, match="3 points"):
        read_yolo(write(tmp_path / "set", {"labels/a.txt": ROW + " 0.5" * 4}))


def test_a_confidence_that_can_only_be_second_is_read_there(tmp_path):
    case = read_yolo(write(tmp_path / "set", ROBOFLOW | {"data.yaml": YAML}))
    found = read_yolo_predictions(write(tmp_path / "p", {"c.txt": "0 87 0.5 0.5 1 1"}), case)
    assert [(one.score, one.bottom_right) for one in found[2].objects] == [(87, (40, 20))]
    with pytest.raises(ts.TruthsetError, match="negative width"):
        read_yolo_predictions(write(tmp_path / "p", {"c.txt": "0 0.5 0.5 -0.2 0.1 0.9"}), case)


@pytest.fixture
def roboflow_coco(tmp_path):
    images = [
        {"id": at, "file_name": f"{name}.jpg", "width": 40, "height": 20}
        for at, name in enumerate(["cat", "x"])
    ]
    objects = [
        {
            "id": at,
            "image_id": at,
            "category_id": at + 1,
            "bbox": [0, 0, 40, 20],
            "area": 800,
            "iscrowd": 0,
        }
        for at in (0, 1)
    ]
    classes = [{"id": at, "name": name} for at, name in enumerate(["pets", "cat", "dog"])]
    return write_json(
        tmp_path / "gt.json", {"images": images, "annotations": objects, "categories": classes}
    )


@pytest.mark.parametrize("options", [(), ("--first-class", "0")])
def test_yolo_text_skips_roboflows_parent_class(tmp_path, roboflow_coco, options):
    found = write(tmp_path / "p", {"cat.txt": ROW + " 0.9", "x.txt": "1 0.5 0.5 1 1 0.9"})
    assert truthset_json("evaluate", "detection", roboflow_coco, found, *options)[
        "score"
    ] == pytest.approx(1)


def test_predictions_join_a_coco_file_by_stem_and_never_partly_by_id(tmp_path, roboflow_coco):
    case = read_coco(roboflow_coco)
    results = [
        {"image_id": name, "category_id": at, "bbox": [0, 0, 40, 20], "score": 1}
        for at, name in ((2, "x"), (1, "cat"))
    ]
    path = write_json(tmp_path / "p.json", results)
    assert score(case, read_yolo_predictions(path, case, classes={1: "cat", 2: "dog"})) == 1
    with pytest.warns(ts.TruthsetWarning, match="taken as file names"):
        assert score(case, ts.formats.read_coco_predictions(path, case)) == 1
    with pytest.raises(ts.TruthsetError, match="lacks: '1'"):
        read_yolo_predictions(write(tmp_path / "p", {"cat.txt": "", "1.txt": ""}), case)


def test_a_voc_devkit_is_read_in_its_declared_encoding(tmp_path):
    text = '<?xml version="1.0" encoding="GBK"?>' + CAT.replace("cat", "汽车")
    files = {
        "Annotations/a.xml": text.encode("gbk"),
        "Annotations/b.xml": CAT,
        "ImageSets/Main/val.txt": "a.jpg",
    }
    write(tmp_path / "VOC2007", files)
    assert boxes(read_voc(tmp_path)) == [[("汽车", (0, 0), (40, 20))]]


@pytest.mark.parametrize(
    "names", [("comp3_det_val_cat.txt", "comp4_det_val_cat.txt"), ("1/a.xml", "2/a.xml")]
)
def test_two_runs_of_voc_predictions_in_one_folder_are_refused(tmp_path, names):
    case = read_voc(write(tmp_path / "set", {"a.xml": CAT}))
    with pytest.raises(ts.TruthsetError, match=r"same class|more than once"):
        read_voc_predictions(write(tmp_path / "p", dict.fromkeys(names, "a 1 0 0 9 9")), case)


def test_class_folders_take_the_models_order_of_classes(tmp_path):
    files = {
        "val/a/1.jpg": Image,
        "val/b/2.jpg": Image,
        "val/README.txt": "Pets",
        "val/3.jpg": Image,
    }
    root = write(tmp_path / "set", files)
    np.save(tmp_path / "p.npy", [[0.1, 0.9], [0.8, 0.2]])
    assert format_of(root) == "folders"
    report = truthset_json(
        "evaluate", "classification", root, tmp_path / "p.npy", "--classes", "b,a"
    )
    assert (report["score"], "'3.jpg'" in report["warnings"][0]) == (1, True)
    with pytest.raises(ts.TruthsetError, match="for detection"):
        read_yolo_classification(write(tmp_path / "boxes", ROBOFLOW))


def test_a_bad_size_is_reported_under_its_flag(tmp_path):
    write(tmp_path, {"labels/a.txt": LABELS["a"]})
    done = truthset("evaluate", "detection", tmp_path, tmp_path, "--image-sizes", "0x0")
    assert done.stderr.startswith("error: --image-sizes cannot be (0, 0)")
