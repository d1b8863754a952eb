"""Panoptic quality: COCO's files, panopticapi, and users' own types."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import truthset as ts
from peers import peer_python
from support import SHARED, needs_shared, truthset_json, write_json
from truthset.annotation import Instance, LabeledMask, Mask
from truthset.evaluators import PanopticEvaluator
from truthset.formats import (
    PanopticGroundTruth,
    PanopticInference,
    read_panoptic,
    read_panoptic_predictions,
)

CATEGORIES = [{"id": n, "name": f"class {n}", "isthing": int(n < 3)} for n in range(1, 5)]
PEER = """
import contextlib, json, sys
from panopticapi.evaluation import pq_compute
with contextlib.redirect_stdout(sys.stderr):
    result = pq_compute("truth.json", "found.json")
print(json.dumps(result))
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(side, images, edit=None):
    """Each image is an array of ids, and a dict of (category, is_crowd) by id."""
    Path(side).mkdir(exist_ok=True)
    annotations = []
    for number, (ids, segments) in enumerate(images):
        ids = np.array(ids)
        Image.fromarray((ids[..., None] >> (0, 8, 16)).astype(np.uint8)).save(
            f"{side}/{number}.png"
        )
        info = [
            {"id": key, "category_id": kind, "iscrowd": crowd, "area": int((ids == key).sum())}
            for key, (kind, crowd) in segments.items()
        ]
        annotations.append(
            {"image_id": number, "file_name": f"{number}.png", "segments_info": info}
        )
    document = {"annotations": annotations, "categories": [dict(one) for one in CATEGORIES]}
    if edit:
        edit(document)
    write_json(Path(f"{side}.json"), document)


def score():
    case = read_panoptic("truth.json")
    return ts.evaluate(read_panoptic_predictions("found.json", case), case, PanopticEvaluator())


@needs_shared
@pytest.mark.parametrize("name", ["coco-sample", "synthetic"])
def test_public_files_give_panopticapis_numbers(name):
    folder = SHARED / "data" / "panoptic" / name
    expected = json.loads((folder / "expected.json").read_text())
    result = truthset_json(
        "evaluate", "panoptic", folder / "truth.json", folder / "predictions.json"
    )
    assert {key: result["metrics"][key] for key in expected["values"]} == pytest.approx(
        expected["values"], abs=1e-12
    )
    names, labels = read_panoptic(folder / "truth.json").labels, result["labels"]
    assert len(labels) == len(expected["per_category_id"])
    for key, row in expected["per_category_id"].items():
        assert [*labels[names[int(key)]].values()] == pytest.approx([*row.values()], abs=1e-12)


@pytest.mark.full
def test_random_images_give_panopticapis_numbers():
    random, truth, found = np.random.default_rng(0), [], []
    keys = np.array([0, 1, 300, 70_000, 2**24 - 1, 5, 6, 7])
    for _ in range(200):
        true = keys[random.integers(0, 6, (2, 3))].repeat(2, axis=1)
        said = np.where(random.random(true.shape) < 0.7, true, random.choice(keys, true.shape))
        kinds = {key: int(random.integers(1, 5)) for key in keys.tolist()}
        crowd = random.choice(keys)
        truth.append((true, {k: (kinds[k], int(k == crowd)) for k in kinds if k and k in true}))
        found.append((said, {k: (kinds[k], 0) for k in kinds if k and k in said}))
    write("truth", truth)
    write("found", found)
    done = subprocess.run([peer_python("more-tasks"), "-c", PEER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected, ours = json.loads(done.stdout.splitlines()[-1]), score()
    rows = [(f"_{group.lower()}", expected[group], ours.metrics) for group in ("Things", "Stuff")]
    rows += [("", row, ours.labels[f"class {key}"]) for key, row in expected["per_class"].items()]
    for suffix, theirs, metrics in [("", expected["All"], ours.metrics), *rows]:
        for name in ("pq", "sq", "rq"):
            assert metrics[name + suffix] == pytest.approx(theirs[name], abs=1e-12)


def test_every_crowd_of_a_class_excuses_and_no_stuff_is_undefined():
    write("truth", [([[1, 1, 2, 3, 3]], {1: (1, 1), 2: (1, 1), 3: (1, 0)})])
    write("found", [([[8, 8, 8, 9, 9]], {8: (1, 0), 9: (1, 0)})])
    metrics = score().metrics
    assert (metrics["pq_things"], metrics["pq_stuff"], metrics["false_positives"]) == (1, None, 0)


def test_a_wrong_true_area_is_replaced_with_a_warning():
    image = [([[1, 1]], {1: (1, 0)})]
    write("truth", image, lambda data: data["annotations"][0]["segments_info"][0].update(area=9))
    write("found", image)
    with pytest.warns(ts.TruthsetWarning, match="`area` of 1 segment"):
        assert score().score == 1


def segments(document):
    return document["annotations"][0]["segments_info"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: segments(d)[1].update(id=3), r"segment 3 as segments_info\[1\], but no pixel"),
        (lambda d: segments(d).pop(), "image 0 does not list the segments 2 of"),
        (lambda d: segments(d)[1].update(id=1), "segment id 1 more than once"),
        (lambda d: segments(d)[1].update(id=0), r"segments_info\[1\].id cannot be 0"),
        (lambda d: segments(d)[0].update(category_id=9), "image 0 has the category_id 9"),
        (lambda d: segments(d)[0].pop("category_id"), r"\[0\].category_id is missing"),
        (lambda d: d["annotations"].append(d["annotations"][0]), "image_id '0' more than once"),
    ],
)
@pytest.mark.parametrize("side", ["truth", "found"])
def test_a_bad_file_is_refused_with_its_place(side, edit, message):
    for name in ("truth", "found"):
        write(name, [([[1, 2]], {1: (1, 0), 2: (3, 0)})], edit if name == side else None)
    with pytest.raises(ts.TruthsetError, match=f"{side}.json: .*{message}"):
        score()


@pytest.mark.parametrize(
    ("ids", "edit", "message"),
    [
        ([[1, 1]], lambda d: d["annotations"].clear(), "no annotation for 1 sample"),
        ([[1, 1]], lambda d: d["categories"][0].update(id=0), "gives 'class 1' the id 0"),
        ([[1], [1]], None, r"size \[2, 1\], but another mask of that sample has \[1, 2\]"),
    ],
)
def test_predictions_for_another_dataset_are_refused(ids, edit, message):
    write("truth", [([[1, 1]], {1: (1, 0)})])
    write("found", [(ids, {1: (1, 0)})], edit)
    with pytest.raises(ts.TruthsetError, match=f"found.json: .*{message}"):
        score()


@dataclass(frozen=True)
class Scene(ts.GroundTruth):
    regions: list[Instance]


@dataclass(frozen=True)
class Parsed(ts.Inference):
    masks: list[LabeledMask]


def own(predicted, **options):
    masks = Mask.from_array([[1, 1, 0, 0]]), Mask.from_array([[0, 0, 1, 1]])
    regions = map(lambda m, name: Instance((0, 0), (1, 1), name, mask=m), masks, ["cat", "sky"])
    case = ts.TestCase("own", [(ts.Image("1.png"), Scene(list(regions)))])
    found = Parsed([LabeledMask.from_array([row], label=name) for name, row in predicted.items()])
    evaluator = PanopticEvaluator(**options)
    return ts.evaluate(ts.Predictions("m", [found]), case, evaluator, store=ts.Store())


def test_users_masks_are_scored_and_reopened():
    made = own({"cat": [1, 1, 1, 0], "sky": [0, 0, 0, 1]}, stuff=["sky"])
    metrics = ts.Store().evaluation(made.id).where("true").metrics
    assert (metrics["pq_things"], metrics["pq_stuff"], made[0].score) == (2 / 3, 0, 1 / 3)
    assert own({}).metrics["false_negatives"] == 2


def test_masks_that_overlap_are_refused():
    with pytest.raises(ts.TruthsetError, match=r"Parsed.masks\[0\] .* overlaps segment 1"):
        own({"cat": [1, 1, 1, 0], "sky": [0, 0, 1, 1]})


@pytest.mark.parametrize(("stuff", "named"), [(["Sky", "road"], "'Sky'"), (["sea"], "'sea'")])
def test_stuff_that_is_misnamed_gives_a_warning(stuff, named):
    rows = {"sky": [1, 0], "road": [0, 1]}
    masks = [LabeledMask.from_array([row], label=name) for name, row in rows.items()]
    case = ts.TestCase("street", [(ts.Image("a.png"), PanopticGroundTruth(masks))])
    found = ts.Predictions("m", [PanopticInference(masks)])
    with pytest.warns(ts.TruthsetWarning, match=f"stuff names {named}, but the classes are"):
        ts.evaluate(found, case, PanopticEvaluator(stuff=stuff))
    assert not ts.evaluate(found, case, PanopticEvaluator(stuff=["sky", "sea"])).warnings
