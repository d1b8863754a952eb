"""Every way to write a rotated box gives the same corners, and KITTI's rows the right boxes."""

import json
import math

import numpy as np
import pytest
from PIL import Image

import truthset as ts
from support import truthset_json
from truthset._tasks.detection.command import Angles, Geometry, Repeats, Rules, detection
from truthset.annotation import RotatedBox
from truthset.formats import read_dota, read_kitti, read_kitti_predictions
from truthset.matching import match

pytestmark = pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")

# 50 by 10 about (100, 50), with its right end lower. A mirror image of it overlaps it by 0.12.
CORNERS = [83, 31, 123, 61, 117, 69, 77, 39]
BOW_TIE = [83, 31, 117, 69, 123, 61, 77, 39]
RADIANS = math.atan2(3, 4)
DEGREES, UPRIGHT = math.degrees(RADIANS), [75, 45, 50, 10]


def text(numbers):
    return " ".join(map(str, numbers))


def fractions(corners):
    return text(np.divide(corners, [200, 100] * 4))


def tags(name, /, **values):
    return f"<{name}>{''.join(f'<{key}>{one}</{key}>' for key, one in values.items())}</{name}>"


def voc(shape, name="set/a.xml"):
    size = tags("size", width=200, height=100)
    return {name: f"<annotation>{size}<object><name>tug</name>{shape}</object></annotation>"}


def coco(*shapes):
    dataset = {
        "images": [{"id": 1, "file_name": "a.png", "width": 200, "height": 100}],
        "categories": [{"id": 1, "name": "tug"}],
        "annotations": [{"image_id": 1, "category_id": 1} | shape for shape in shapes],
    }
    return {"set.json": json.dumps(dataset)}


def results(**shape):
    record = {"image_id": "a", "file_name": "a.png", "category_id": 1, "score": 0.9}
    return {"found.json": json.dumps([record | shape])}


def yolo(row, task="task: obb"):
    return {"set/data.yaml": f"val: images/val\nnames: [tug]\n{task}", "set/labels/val/a.txt": row}


BNDBOX = tags("bndbox", xmin=75, ymin=45, xmax=125, ymax=55)
NUMBERED = dict(zip([axis + at for at in "1234" for axis in "xy"], CORNERS, strict=True))
SIDES = "left_top", "right_top", "right_bottom", "left_bottom"
NAMED = dict(zip([f"{axis}_{at}" for at in SIDES for axis in "xy"], CORNERS, strict=True))
DOTA = {"set/labelTxt/a.txt": f"imagesource:GoogleEarth\ngsd:0.25\n{text(CORNERS)} tug 0\n"}
TASK1 = {"found/Task1_tug.txt": f"a 0.9 {text(CORNERS)}\n"}


def robndbox(angle):
    return tags("robndbox", cx=100, cy=50, w=50, h=10, angle=angle)


@pytest.fixture
def run(tmp_path):
    def score(files, geometry=None, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name).write_bytes(data)
        for folder in ("set/images/val", "set/images"):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        is_yolo = "set/data.yaml" in files
        Image.new("L", (200, 100)).save(tmp_path / f"set/images/{'val/' * is_yolo}a.png")
        paths = [name + ".json" * (f"{name}.json" in files) for name in ("set", "found")]
        options = {key: Angles(one) if "angles" in key else one for key, one in options.items()}
        options.setdefault("rules", Rules.coco)
        case, found, evaluator = detection(
            *(tmp_path / name for name in paths), geometry and Geometry(geometry), **options
        )
        return ts.evaluate(found, case, evaluator)

    return score


def overlap(evaluation):
    (pair,) = evaluation[0].matches
    return round(pair.affinity, 9)


TRUTHS = {
    "DOTA": (DOTA, {}),
    "YOLO": (yolo(f"0 {fractions(CORNERS)}"), {}),
    "YOLO, undeclared": (yolo(f"0 {fractions(CORNERS)}", ""), {"geometry": "rotated"}),
    "roLabelImg": (voc(robndbox(RADIANS)), {}),
    "roLabelImg in degrees": (voc(robndbox(DEGREES)), {"angles": "degrees"}),
    "beside a bndbox": (voc(BNDBOX + robndbox(RADIANS)), {"geometry": "rotated"}),
    "named corners": (voc(tags("robndbox", **NAMED)), {}),
    "numbered corners": (voc(tags("bndbox", **NUMBERED)), {}),
    "CVAT's VOC": (
        voc(
            f"{BNDBOX}<attributes>{tags('attribute', name='rotation', value=DEGREES)}</attributes>"
        ),
        {"angles": "radians-ccw"},
    ),
    "a rotation tag": (voc(f"{BNDBOX}<rotation>{-RADIANS}</rotation>"), {"angles": "radians-ccw"}),
    "an angle tag": (voc(f"{BNDBOX}<angle>{DEGREES}</angle>"), {"angles": "degrees"}),
    "CVAT's COCO": (coco({"bbox": UPRIGHT, "attributes": {"rotation": DEGREES + 180}}), {}),
    "hotcoco": (
        coco({"bbox": UPRIGHT, "obb": [100, 50, 50, 10, RADIANS]}),
        {"geometry": "rotated"},
    ),
    "Detectron2": (coco({"bbox": [100, 50, 50, 10, -DEGREES]}), {"angles": "degrees-ccw"}),
    "an angle key": (coco({"bbox": UPRIGHT, "theta": RADIANS}), {"angles": "radians"}),
    "a bbox of corners": (coco({"bbox": CORNERS}), {}),
    "a segmentation": (coco({"bbox": UPRIGHT, "segmentation": [CORNERS]}), {"geometry": "rotated"}),
}
PREDICTIONS = {
    "DOTA": (TASK1, {}),
    "named after a class": ({"found/tug.txt": f"a 0.9 {text(CORNERS)}"}, {}),
    "YOLO": ({"found/a.txt": f"0 {fractions(CORNERS)} 0.9"}, {}),
    "Ultralytics' JSON": (results(rbox=[100, 50, 50, 10, RADIANS], poly=CORNERS), {}),
    "an rbox": (results(rbox=[100, 50, 50, 10, DEGREES]), {"predicted_angles": "degrees"}),
    "VOC": (voc(f"{robndbox(RADIANS)}<score>0.9</score>", "found/a.xml"), {}),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_each_form_of_ground_truth_gives_the_same_box(run, name):
    files, options = TRUTHS[name]
    evaluation = run(files | TASK1, **options)
    assert (overlap(evaluation), evaluation.warnings) == (1, [])
    assert evaluation.configuration["geometry"] == "rotated"


@pytest.mark.parametrize("truth", ["DOTA", "YOLO", "roLabelImg"])
@pytest.mark.parametrize("name", PREDICTIONS)
def test_each_form_of_predictions_gives_the_same_box(run, name, truth):
    files, options = PREDICTIONS[name]
    evaluation = run(TRUTHS[truth][0] | files, **options)
    assert (overlap(evaluation), evaluation.warnings) == (1, [])
    (one,) = evaluation
    assert match(one.inference.objects, one.ground_truth.objects)[0].affinity == pytest.approx(1)


@pytest.mark.parametrize(
    "files",
    [
        coco({"bbox": [100, 50, 50, 10, 0.6]}),
        coco({"rbox": [100, 50, 50, 10, 0.6]}),
        coco({"obb": [100, 50, 50, 10, 37]}),
        coco({"bbox": UPRIGHT, "rotation": 37}),
        coco({"bbox": UPRIGHT, "angle": 0.6}),
        voc(robndbox(37)),
        voc(f"{BNDBOX}<rotation>37</rotation>"),
    ],
)
def test_the_units_of_an_angle_are_never_guessed(run, files):
    with pytest.raises(ts.TruthsetError, match="--angles"):
        run(files | TASK1, "rotated")


def test_a_voc_angle_is_never_passed_over_silently(run):
    upright = results(bbox=UPRIGHT)
    evaluation = run(voc(f"{BNDBOX}<angle>37</angle>") | upright)
    assert overlap(evaluation) == 1
    assert "the <angle> in" in evaluation.warnings[0]
    with pytest.raises(ts.TruthsetError, match="object 1 has the rotation '37°', which should be"):
        run(voc(f"{BNDBOX}<rotation>37°</rotation>") | upright, angles="degrees")


@pytest.mark.parametrize("name", TRUTHS)
def test_sql_has_the_area_inside_the_corners(run, name):
    files, options = TRUTHS[name]
    evaluation = run(files | TASK1, **options)
    query = "SELECT area FROM true_objects UNION ALL SELECT area FROM predicted_objects"
    assert evaluation.sql(query).fetchall() == [(pytest.approx(500),)] * 2


@pytest.mark.full
def test_a_model_is_run_on_labels_whose_angles_are_declared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").mkdir()
    (tmp_path / "set/a.xml").write_text(voc(f"{BNDBOX}<angle>{DEGREES}</angle>")["set/a.xml"])
    (tmp_path / "tugs.py").write_text(f"""
import dataclasses, truthset as ts
box = ts.annotation.ScoredLabeledRotatedBox({np.reshape(CORNERS, (4, 2)).tolist()}, "tug", 1)
@dataclasses.dataclass(frozen=True)
class Found(ts.Inference):
    box: ts.annotation.ScoredLabeledRotatedBox
model = ts.Model("tugs", lambda sample: Found(box))
""")
    options = "--geometry", "rotated", "--angles", "degrees", "--no-store"
    result = truthset_json("run", "set", "--model", "tugs:model", *options)
    assert result["score"] == pytest.approx(1)


def test_the_usual_units_are_reported_and_doubtful_degrees_are_warned_of(run):
    files = voc(robndbox(RADIANS)) | TASK1
    (choice,) = (one for one in run(files).reader_choices if one.subject == "angles")
    assert (choice.value, choice.assumed) == ("radians, clockwise about the centre", True)
    assert "small enough to be radians" in run(files, angles="degrees").warnings[0]


@pytest.mark.parametrize(
    ("files", "place"),
    [
        (TASK1 | {"set/labelTxt/a.txt": f"gsd:1\n\n{text(BOW_TIE)} tug"}, "a.txt: line 3"),
        (DOTA | {"found/Task1_tug.txt": f"\na 0.9 {text(BOW_TIE)}"}, "Task1_tug.txt: line 2"),
        (TASK1 | yolo(f"0 0.5 0.5 0.1 0.1\n0 {fractions(BOW_TIE)}"), "val/a.txt: line 2"),
        (DOTA | {"found/a.txt": f"\n0 {fractions(BOW_TIE)} 0.9"}, "found/a.txt: line 2"),
        (DOTA | results(poly=BOW_TIE), r"found.json: \[0\].poly"),
        (TASK1 | voc(tags("bndbox", **dict(zip(NUMBERED, BOW_TIE, strict=True)))), "xml: object 1"),
    ],
)
def test_sides_that_cross_are_refused_with_their_place(run, files, place):
    with pytest.raises(ts.TruthsetError, match=f"{place} has sides that cross"):
        run(files, "rotated")


@pytest.mark.parametrize(
    "row",
    [
        f"{text(CORNERS[:7])} tug 0",
        f"{text(CORNERS)} 5 tug 0",
        f"{text(CORNERS)} tug 0.93",
        f"{text(CORNERS)} tug 0 0",
        f"{text(CORNERS)} 0",
        text(CORNERS),
        f"nan {text(CORNERS[1:])} tug",
    ],
)
def test_a_malformed_dota_label_is_refused_with_its_line(run, row):
    with pytest.raises(ts.TruthsetError, match=r"b.txt: line 2 is .* should be `x1 y1"):
        run(DOTA | TASK1 | {"set/labelTxt/b.txt": f"{text(CORNERS)} tug\n{row}"})


@pytest.mark.parametrize(
    "row", [f"a {text(CORNERS)}", f"a inf {text(CORNERS)}", f"a 1 {text(CORNERS)} x"]
)
def test_a_malformed_dota_result_is_refused_with_its_line(run, row):
    with pytest.raises(ts.TruthsetError, match=r"Task1_tug.txt: line 1 is .* should be `image"):
        run(DOTA | {"found/Task1_tug.txt": row})


def test_a_dota_dataset(run, tmp_path):
    rows = f"gsd:null\n{text(CORNERS)} storage tank 2\n{text(CORNERS)} tug\n{text(CORNERS)} tug\n"
    files = {name.replace("set/", "set/val/"): DOTA[name] for name in DOTA} | TASK1
    files |= {"set/val/labelTxt/b.txt": rows, "set/val/labelTxt/c.txt": ""}
    files |= {
        "set/train/labelTxt/d.txt": rows,
        "found/Task1_ferry.txt": "",
        "found/Task2_tug.txt": "x",
    }
    evaluation = run(files, repeats=Repeats.drop)
    assert (evaluation.metrics["recall"], evaluation.warnings) == (0.5, [])
    case = read_dota(tmp_path / "set")
    assert (case.name, list(case.sample_ids)) == ("set-val", ["a", "b", "c"])
    assert [image.metadata.get("gsd") for image, _ in case] == [0.25, None, None]
    tank, tug, _ = case[1][1].objects
    assert (tank.label, tank.ignore, tug.ignore) == ("storage tank", True, False)
    assert tug.rotated_box == RotatedBox(np.reshape(CORNERS, (4, 2)).tolist())
    assert (tug.top_left, tug.bottom_right, tug.stated_area) == ((77, 31), (123, 69), 500)


@pytest.mark.parametrize("truth", [DOTA, voc(robndbox(RADIANS)), coco({"poly": CORNERS})])
def test_ignoring_rotation_scores_the_upright_box_around_it(run, truth):
    evaluation = run(truth | {"found/Task2_tug.txt": "a 0.9 77 31 123 69"}, ignore_rotation=True)
    assert (overlap(evaluation), evaluation.configuration["geometry"]) == (1, "box")


def test_yolos_oriented_boxes_are_not_scored_rotated_against_the_users_wish(run):
    with pytest.raises(ts.TruthsetError, match="--polygons"):
        run(TRUTHS["YOLO"][0] | TASK1, ignore_rotation=True)


@pytest.mark.parametrize("name", ["DOTA", "KITTI"])
def test_files_with_no_objects(run, name):
    files = DOTA | {"found/Task1_ferry.txt": ""} if name == "DOTA" else KITTI
    truth, found = files
    assert run(files | {found: ""}).score == 0
    assert run({truth: "gsd:1" if name == "DOTA" else DONT_CARE, found: ""}).score is None


def test_boxes_that_cross_inside_one_upright_box_are_not_repeats(run):
    mirrored = np.abs(np.subtract(CORNERS, [200, 0] * 4)).tolist()
    evaluation = run(coco({"poly": CORNERS}, {"poly": mirrored}) | TASK1)
    assert (evaluation.metrics["recall"], evaluation.warnings) == (0.5, [])


CAR = "Car 0.25 1 -1.5 10 20 60 50 1.5 2 4 3 1.75 20 0.5"
DONT_CARE = "DontCare -1 -1 -10 5 5 9 9 -1 -1 -1 -1000 -1000 -1000 -10"
FLAT = "Car -1 -1 -10 10 20 60 50 -1 -1 -1 -1000 -1000 -1000 -10"
KITTI = {"set/training/label_2/000001.txt": f"{CAR}\n{DONT_CARE}\n", "found/000001.txt": f"{CAR} 7"}


def test_a_kitti_row_becomes_a_box_with_z_up(run):
    evaluation = run(KITTI | {"set/training/calib/000001.txt": "P0: 1 0 0 0 0 1 0 0 0 0 1 0"})
    ((car,), (found,)) = evaluation[0].ground_truth.objects, evaluation[0].inference.objects
    assert (car.center, car.dimensions, car.rotations) == ((3, 20, -1), (4, 2, 1.5), (0, 0, -0.5))
    assert (car.box.top_left, car.truncated, car.occluded, car.alpha) == ((10, 20), 0.25, 1, -1.5)
    assert (found.score, overlap(evaluation), evaluation.warnings) == (7, 1, [])


def test_writing_3d_boxes_as_coco_warns_that_they_become_2d(run, tmp_path):
    run(KITTI)
    with pytest.warns(ts.TruthsetWarning, match="wrote 2D boxes for KittiGroundTruth.objects"):
        ts.formats.write_coco(read_kitti(tmp_path / "set"), tmp_path / "flat.json")


def test_kittis_2d_boxes_are_scored_if_asked_for_or_if_there_are_no_others(run):
    far = {"found/000001.txt": f"{CAR.replace(' 20 0.5', ' 60 0.5')} 0.9"}
    assert (run(KITTI | far).score, overlap(run(KITTI | far, "box"))) == (0, 1)
    flat = {"found/000001.txt": f"{FLAT} 0.9"}
    with pytest.raises(ts.TruthsetError, match=r"no 3D box.*--geometry box"):
        run(KITTI | flat)
    assert overlap(run(flat | {"set/training/label_2/000001.txt": FLAT})) == 1
    lidar = {"found/000001.txt": f"{CAR.replace('10 20 60 50', '0 0 0 0')} 0.9"}
    assert overlap(run(KITTI | lidar)) == 1
    with pytest.raises(ts.TruthsetError, match="has no box"):
        run(KITTI | lidar, "box")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (CAR, "is .* rotation_y score`"),
        (f"0 1 {CAR} 0.9", "is .* should be"),
        (f"{CAR.replace('1.5 2 4', '1.5 -2 4')} 0.9", "has a negative height"),
        (f"{CAR.replace('20 0.5', '20 90')} 0.9", "has a rotation_y that is too large"),
        (f"{FLAT} 0.9", "has no 3D box"),
    ],
)
def test_a_bad_kitti_row_is_refused_with_its_line(run, row, cause):
    with pytest.raises(ts.TruthsetError, match=f"found/000001.txt: line 2 {cause}"):
        run(KITTI | {"found/000001.txt": f"{CAR} 0.5\n{row}"})


def test_kitti_results_for_only_some_frames_are_warned_of_until_the_split_is_named(run, tmp_path):
    files = KITTI | {"set/training/label_2/000002.txt": CAR, "set/ImageSets/val.txt": "000001\n"}
    assert "no file for 1 frame" in run(files).warnings[0]
    assert run(files, split="val").warnings == []
    with pytest.raises(ts.TruthsetError, match="no split 'test'"):
        read_kitti(tmp_path / "set", split="test")
    (tmp_path / "found" / "000009.txt").touch()
    with pytest.raises(ts.TruthsetError, match="lacks: '000009'"):
        read_kitti_predictions(tmp_path / "found", read_kitti(tmp_path / "set"))


@pytest.mark.parametrize("files", [DOTA | TASK1, KITTI])
@pytest.mark.parametrize(
    "save",
    [
        lambda rows: f"\n{rows}\n\n".replace("\n", "\r\n").encode("utf-16"),
        lambda rows: rows.replace(" ", "\t").encode("utf-8-sig"),
        lambda rows: rows.replace(" ", ","),
        lambda rows: rows.replace(" ", ", "),
        lambda rows: rows.replace(" ", ";").replace(".", ","),
    ],
)
def test_files_as_people_save_them_read_as_the_clean_ones_do(run, files, save):
    clean, saved = run(files)[0], run({name: save(rows) for name, rows in files.items()})[0]
    assert (saved.ground_truth, saved.inference) == (clean.ground_truth, clean.inference)
