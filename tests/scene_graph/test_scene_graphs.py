"""Numbered tests cover SGBench's faults, as listed in docs/reference/differences.md."""

import json
import math
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import truthset as ts
from peers import peer_python
from support import SHARED, needs_shared, python, truthset, truthset_json, write_json
from truthset import scene_graph as sg
from truthset.annotation import LabeledBoundingBox, Mask
from truthset.formats import (
    read_scene_graph_predictions,
    read_scene_graphs,
    write_scene_graph_predictions,
)
from truthset_schemas.pixels.layers import as_counts, spans_of_ids, spans_of_layers

pytestmark = pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
DATA = SHARED / "data" / "scene-graph"
BOXES = [[0, 0, 4, 4], [4, 0, 8, 4], [0, 4, 8, 6]]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mask_of(box, size=(6, 8)):
    mask = np.zeros(size, bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def true_image(own, relations, boxes=BOXES, classes=(0, 0, 1), size=(6, 8)):
    ids = np.zeros(size, "<u4")
    for number, box in enumerate(boxes, 1):
        ids[mask_of(box, size)] = number * 70001
    Image.fromarray(ids.view(np.uint8).reshape(*size, 4)[..., :3]).save(f"{own}.png")
    return {
        "image_id": own,
        "pan_seg_file_name": f"{own}.png",
        "relations": relations,
        "annotations": [
            {"bbox": box, "category_id": one} for box, one in zip(boxes, classes, strict=True)
        ],
        "segments_info": [
            {"id": n * 70001, "category_id": one} for n, one in enumerate(classes, 1)
        ],
    }


def found_image(own, triplets, boxes=BOXES, classes=(0, 0, 1), **more):
    instances = [{"bbox": box, "category": one} for box, one in zip(boxes, classes, strict=True)]
    return {"id": own, "annotation": instances, "triplets": triplets, **more}


def write(truths, found, layers=None, version=1, **more):
    names = {
        "predicate_classes": ["on", "near"],
        "thing_classes": ["cat"],
        "stuff_classes": ["rug"],
    }
    whole = {"data": truths, "test_image_ids": [one["image_id"] for one in truths], **names}
    write_json(Path("truth.json"), whole | more)
    if layers is None:
        return write_json(Path("found"), {"version": version, "images": found})
    with zipfile.ZipFile("found", "w") as archive:
        for image, own in zip(found, layers, strict=True):
            name = image.setdefault("seg_filename", f"{image['id']}.tiff")
            if own is not None:
                style = (
                    "rgb" if own.shape[0] in (3, 4) else "minisblack"
                )  # As SGBench's writer does.
                tifffile.imwrite(
                    name,
                    own.astype(np.uint8),
                    photometric=style,
                    planarconfig="separate" if style == "rgb" else None,
                )
                archive.write(name)
        archive.writestr("triplets.json", json.dumps({"version": version, "images": found}))
    return Path("found")


def score(masks=False, store=None, **options):
    case = read_scene_graphs("truth.json", gt_masks="." if masks else None)
    found = read_scene_graph_predictions("found", case)
    return ts.evaluate(found, case, sg.SceneGraphEvaluator(**options), store=store)


def write_random(seed, masks):
    random, truths, found, layers = np.random.default_rng(seed), [], [], []
    for number in range(25):
        count, copies = random.integers(2, 6), random.integers(2, 9)
        corners = random.integers(0, 8, (count, 2))
        boxes = np.hstack([corners, corners + random.integers(3, 7, (count, 2))])
        classes, picks = random.integers(0, 2, count), random.integers(0, count, copies)
        relations = random.integers(0, [count, count, 4], (random.integers(0, 9), 3)).tolist()
        truths.append(
            true_image(str(number), relations, boxes.tolist(), classes.tolist(), (13, 15))
        )
        truths[-1]["site"] = number % 3
        moved = (boxes[picks] + random.integers(0, 2, (copies, 4))).tolist()
        main, free = (random.integers(0, [copies, copies, 4], (n, 3)).tolist() for n in (130, 60))
        found.append(
            found_image(str(number), main, moved, classes[picks].tolist(), ng_triplets=free)
        )
        layers.append(np.array([mask_of(box, (13, 15)) for box in moved]))
    write(truths, found, layers if masks else None, predicate_classes=list("abcd"))


def sgbench(found, masks):
    command = [
        peer_python("sgbench"),
        "-m",
        "sgbench",
        "truth.json",
        found,
        *["--gt-masks", "."] * masks,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {
        name: float(value)
        for name, value in (line.split(": ") for line in done.stdout.splitlines())
    }


@pytest.mark.full
@pytest.mark.parametrize("seed", range(8))
def test_random_files_have_sgbenchs_numbers_also_once_we_have_written_them(seed):
    masks = bool(seed % 2)
    write_random(seed, masks)
    ours, theirs = score(masks).metrics, sgbench("found", masks)
    assert len(theirs) == 8
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-12)
    case, copy = (
        read_scene_graphs("truth.json", gt_masks="." if masks else None),
        "copy.zip" if masks else "copy.json",
    )
    found = read_scene_graph_predictions("found", case)
    write_scene_graph_predictions(found, case, copy)
    assert list(read_scene_graph_predictions(copy, case)) == list(found)
    assert sgbench(copy, masks) == theirs


FUNCTIONS = """
import json, sys, numpy as np
sg, random, found = __import__(sys.argv[1], fromlist=["recall"]), np.random.default_rng(0), []
for turn in range(200):
    true = random.random((4, 5, 7)) < 0.5
    own = true[random.integers(0, 4, 6)] ^ (random.random((6, 5, 7)) < 0.2)
    if turn % 2:
        true, own = (random.integers(0, 3, (n, 4)) + [0, 0, 4, 4] for n in (4, 6))
    mapping = sg.match_instances(true, random.integers(0, 2, 4), own, random.integers(0, 2, 6))
    truth = random.integers(0, [4, 4, 3], (8, 3))
    matched = sg.remap_triplets(mapping, random.integers(0, [6, 6, 3], (40, 3)))
    found += [*mapping.tolist(), *matched.ravel().tolist(), sg.instance_recall(4, mapping)]
    found += [sg.recall(20, False, truth, matched, 3), *sg.recall(10, True, truth, matched, 4)]
    found += [sg.pair_recall(9, truth, matched), *sg.predicate_rank(truth, matched, 4)]
print(json.dumps(list(map(float, found))))
"""


@pytest.mark.full
def test_the_functions_are_sgbenchs():
    theirs = subprocess.check_output([peer_python("sgbench"), "-c", FUNCTIONS, "sgbench"])
    ours = python("-c", FUNCTIONS, "truthset.scene_graph")
    assert ours.returncode == 0, ours.stderr
    np.testing.assert_allclose(json.loads(ours.stdout), json.loads(theirs), atol=1e-12)


def test_importing_loads_nothing_heavier_than_numpy():
    heavy = {
        "pyarrow",
        "pydantic",
        "duckdb",
        "numba",
        "llvmlite",
        "PIL",
        "tifffile",
        "torch",
        "scipy",
    }
    loaded = python("-c", "import sys, truthset.scene_graph; print(*sys.modules)").stdout.split()
    assert "numpy" in loaded
    assert not heavy.intersection(loaded)


@needs_shared
def test_real_masks_have_every_number_of_both_releases_of_sgbench():
    folder, theirs = (
        DATA / "coco-masks",
        json.loads((DATA / "expected.json").read_text())["coco-masks"],
    )
    files = folder / "ground_truth.json", folder / "predictions.zip"
    ours = truthset_json("evaluate", "scene-graph", *files, "--gt-masks", folder, "--workers", 0)[
        "metrics"
    ]
    older = {
        name.replace("abs", "").replace("predicate_ranks", "PRank"): one
        for name, one in theirs["pre_1_0_commit_4d80b80"].items()
    }
    wanted = older | theirs["cli"]
    assert {name: ours[name] for name in wanted} == pytest.approx(wanted, abs=1e-12)
    done = truthset("evaluate", "scene-graph", *files)
    assert (done.returncode, "--gt-masks" in done.stderr) == (2, True)


@needs_shared
def test_real_boxes_have_sgbenchs_numbers_in_each_image():
    folder, theirs = (
        DATA / "psg-boxes",
        json.loads((DATA / "expected.json").read_text())["psg-boxes"],
    )
    case = read_scene_graphs(folder / "ground_truth.json")
    found = read_scene_graph_predictions(folder / "predictions.json", case)
    ours = ts.evaluate(found, case, sg.SceneGraphEvaluator(k=(1, 5, 20, 50, 100)))
    wanted = {
        name: theirs["mR@20_over_predicates_present_derived"] if one is None else one
        for name, one in theirs["cli"].items()
    }
    assert {name: ours.metrics[name] for name in wanted} == pytest.approx(wanted, abs=1e-12)
    assert ours.metrics["predicates"] == 14
    for image in ours:
        own = theirs["per_image"][image.sample_id]
        assert all(
            image.metrics[name] == pytest.approx(own[name])
            for name in ("R@1", "R@5", "R@20", "InstR")
        )
    strict = ts.evaluate(found, case, sg.SceneGraphEvaluator(graph_constraint=True))
    assert strict.metrics["R@20"] == pytest.approx(
        theirs["R@20_first_predicate_per_matched_pair_derived"]
    )


def test_each_triplet_has_its_rank_or_the_cause_of_its_miss():
    relations = [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 2, 1], [0, 1, 0]]
    write(
        [true_image("1", relations)],
        [found_image("1", [[1, 0, 1], [1, 0, 1], [0, 1, 0]], classes=(0, 0, 0))],
    )
    evaluation = score()
    query = (
        "SELECT status, target_label, metrics.rank, metrics.cause, metrics.object FROM matches "
        "WHERE metrics.kind = 'triplet'"
    )
    assert sorted(evaluation.sql(query).fetchall(), key=str) == [
        ("false_negative", "near", None, "instance", "rug"),
        ("false_negative", "near", None, "pair", "cat"),
        ("false_negative", "on", None, "predicate", "cat"),
        ("false_positive", None, 1, None, "cat"),
        ("ignored", "on", None, None, "cat"),
        ("ignored", None, None, None, "cat"),
        ("matched", "on", 2, None, "cat"),
    ]
    matched = [one.target for one in evaluation[0].matches if one.status == "matched"]
    assert matched == [*evaluation[0].ground_truth.instances[:2], sg.Relation(0, 1, "on")]
    assert (
        evaluation.labels["on"]["R@20"],
        evaluation.metrics["ngR@20"],
        evaluation.metrics["PRank"],
    ) == (0.5, None, None)


@pytest.mark.parametrize("masks", [False, True])
def test_a_slice_equals_its_images_alone_also_from_a_store(masks):
    write_random(1, masks)
    fresh = score(masks, store="store", k=3, graph_constraint=True)
    stored, evaluator = (
        ts.Store("store").evaluation(fresh.id),
        sg.SceneGraphEvaluator(**fresh.configuration),
    )
    assert list(stored) == list(fresh)
    for whole in (fresh, stored):
        for part in whole.by("site").values():
            case = ts.TestCase("part", [(one.sample, one.ground_truth) for one in part])
            alone = ts.evaluate(
                ts.Predictions("again", [one.inference for one in part]), case, evaluator
            )
            assert (part.score, part.metrics, part.labels) == (
                alone.score,
                alone.metrics,
                alone.labels,
            )
            assert evaluator.aggregate(list(part)) == part.metrics
            assert part.plots == alone.plots


def test_users_own_types_are_scored():
    @dataclass(frozen=True)
    class Marks(ts.GroundTruth):
        things: list[LabeledBoundingBox]
        links: list[sg.Relation]

    things = [LabeledBoundingBox(box[:2], box[2:], "cat") for box in BOXES]
    case = ts.TestCase(
        "own",
        [(ts.Image("1"), Marks(things, [sg.Relation(0, 1, "on")])), (ts.Image("2"), Marks([], []))],
    )
    found = [
        sg.SceneGraphPrediction(things[::-1], [sg.Relation(2, 1, "on")]),
        sg.SceneGraphPrediction([], []),
    ]
    evaluation = ts.evaluate(ts.Predictions("own", found), case, sg.SceneGraphEvaluator())
    assert (evaluation.score, [one.score for one in evaluation]) == (1, [1, None])
    with pytest.raises(ts.TruthsetError, match=r"relations\[0\] joins the instances 0 and 3"):
        sg.SceneGraph(things, [sg.Relation(0, 3, "on")])


def test_layers_and_ids_give_the_run_lengths_of_their_masks():
    random = np.random.default_rng(0)
    for _ in range(150):
        size = random.integers(1, 12, 2).tolist()
        layers, image = (
            random.random((3, *size)) < random.random(),
            random.integers(0, 3, size).astype(np.uint32),
        )
        ids = np.array([2, 0, 7, 2])
        for spans, masks in (
            (spans_of_layers(layers * np.uint8(255)), layers),
            (spans_of_ids(image, ids), image == ids[:, None, None]),
        ):
            text, offsets = as_counts(spans, math.prod(size))
            assert [one.tobytes().decode() for one in np.split(text, offsets[1:-1])] == [
                Mask.from_array(one).counts for one in masks
            ]


@pytest.mark.parametrize("count", [1, 3, 4, 5])
def test_masks_survive_their_files(count):
    masks = np.random.default_rng(count).random((count, 6, 3)) < 0.5
    sg.write_layered_seg_mask(masks, "masks.tiff")
    assert np.array_equal(sg.load_layered_seg_mask("masks.tiff"), masks)
    true_image("1", [])
    assert np.array_equal(sg.load_rgb_seg_mask("1.png", [140002]), [mask_of(BOXES[1])])
    assert sg.rgb2id([1, 2, 3]) == 1 + 512 + 196608


@pytest.mark.parametrize(
    "options",
    [{}, {"rowsperstrip": 4}, {"predictor": True}, {"tile": (16, 16)}, {"compression": "lzw"}],
)
def test_pages_are_read_however_they_are_packed_unless_their_sizes_differ(options):
    def written(*pages):
        with tifffile.TiffWriter("masks.tif") as file:
            for page in pages:
                file.write(page * np.uint8(255), **{"compression": "zlib", **options})
        return sg.load_layered_seg_mask("masks.tif")

    masks = np.random.default_rng(0).random((2, 6, 9)) < 0.5
    assert np.array_equal(written(*masks), masks)
    for other in (masks[1, :5], masks[1].T, np.vstack(masks)):
        with pytest.raises(ts.TruthsetError, match="cannot be read as a TIFF"):
            written(masks[0], other)


def test_1_the_documented_layout_is_read():
    documented = {"id": "1", "bboxes": BOXES, "categories": [0, 0, 1], "triplets": [[0, 1, 0]]}
    write(
        [true_image(own, [[0, 1, 0]]) for own in "12"], [documented, found_image("2", [[0, 1, 0]])]
    )
    assert score().score == 1
    del documented["bboxes"]
    write([true_image("1", [[0, 1, 0]])], [documented], [np.array(list(map(mask_of, BOXES)))])
    assert score(masks=True).score == 1


def test_2_and_5_pair_recall_takes_the_predicates_and_keeps_the_whole_truth():
    for truth in ([[0, 1, 0], [1, 2, 0]], [[1, 2, 0], [0, 1, 0]]):
        assert (
            sg.pair_recall(k=1, gt_triplets=truth, matched_triplets=[[0, 1, 5]], num_predicates=56)
            == 0.5
        )


def test_3_and_4_mean_recall_has_every_image_and_only_predicates_that_occur():
    write([true_image(own, [[0, 1, 0]]) for own in "12"], [found_image("1", [[0, 1, 0]])])
    evaluation = score()
    assert [evaluation.metrics[name] for name in ("R@20", "mR@20", "predicates", "InstR")] == [
        0.5,
        0.5,
        1,
        0.5,
    ]
    assert "nothing for 1 image" in evaluation.warnings[0]


def test_6_further_guesses_count_with_a_warning_unless_they_are_voided():
    twice = found_image("1", [[0, 1, 1], [3, 1, 0]], [*BOXES, BOXES[0]], (0, 0, 1, 0))
    write([true_image("1", [[0, 1, 0]])], [twice])
    assert (score().score, score(graph_constraint=True).score) == (1, 0)
    assert "1 of 2 triplets" in score().warnings[0]


def test_7_and_8_ids_are_text_and_an_image_may_have_no_instance():
    write(
        [true_image(own, [[0, 1, 0]]) for own in "12"],
        [found_image(1, [[0, 1, 0]]), found_image(2, [], [], [])],
    )
    assert [one.score for one in score()] == [1, 0]


@pytest.mark.parametrize(
    ("triplet", "fault"),
    [([-1, 1, 0], "subject"), ([0, 3, 0], "object"), ([0, 1, 99], "predicate")],
)
def test_9_an_index_out_of_range_is_refused(triplet, fault):
    write([true_image("7", [[0, 1, 0]])], [found_image("7", [[0, 1, 0], triplet])])
    with pytest.raises(ts.TruthsetError, match=rf"found: image '7'.triplets\[1\].*whose {fault}"):
        score()
    with pytest.raises(ts.TruthsetError, match="count from 0"):
        sg.recall(1, False, [[0, 1, 0]], sg.remap_triplets([0, 1, 2], [triplet]), 2)


def test_10_and_11_empty_boxes_match_nothing_and_masks_may_have_any_type():
    assert sg.match_instances([[0, 0, 0, 0]], [0], [[9, 9, 9, 9]], [0]).tolist() == [-1]
    masks = np.array(list(map(mask_of, BOXES)))
    for found in (masks * np.uint8(255), masks * 1.0):
        assert sg.match_instances(masks, [0] * 3, found, [0] * 3).tolist() == [0, 1, 2]
    with pytest.raises(ts.TruthsetError, match="fractions"):
        sg.match_instances(masks, [0] * 3, masks * 0.3, [0] * 3)


def test_12_a_float_k_is_relative_and_an_empty_truth_has_no_recall():
    truth, found = [[0, 1, 0], [1, 2, 0]], [[0, 1, 0], [1, 2, 0]]
    assert [sg.recall(k, False, truth, found, 1) for k in (1, 1.0, 0.5, math.inf)] == [
        0.5,
        1,
        0.5,
        1,
    ]
    assert math.isnan(sg.recall(20, False, [], found, 1))


def test_13_any_tiff_name_and_one_layer_will_do_and_other_masks_are_refused():
    truths = [true_image("7", [[0, 0, 0]])]

    def with_layers(layers):
        write(
            truths, [found_image("7", [[0, 0, 0]], BOXES[:1], [0], seg_filename="a.tif")], [layers]
        )

    with_layers(mask_of(BOXES[0]))
    assert score(masks=True).score == 1
    with pytest.raises(ts.TruthsetError, match=r"image '7'.*--gt-masks"):
        score()
    for layers, message in (
        (np.ones((1, 8, 6)), r"\(1, 8, 6\).*\(1, 6, 8\)"),
        (None, "not in the archive"),
    ):
        with_layers(layers)
        with pytest.raises(ts.TruthsetError, match=f"'a.tif', of image '7'.*{message}"):
            score(masks=True)
    Path("7.png").unlink()
    with pytest.raises(ts.TruthsetError, match=r"image '7': 7\.png: cannot be read"):
        score(masks=True)


def test_a_tiff_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    write([true_image("7", [[0, 0, 0]])], [found_image("7", [])], [np.ones((3, 6, 8))])
    for module in ("_tasks.scene_graph.masks", "_tasks.scene_graph.predictions"):
        monkeypatch.setattr(f"truthset.{module}.MAX_MASK_BYTES", 100)
        with pytest.raises(ts.TruthsetError, match="which is the limit"):
            score(masks=True)


def test_14_an_unknown_version_no_test_image_and_strange_ids_are_refused():
    for own, options, message in [
        ("1", {"version": 99}, "version is 99"),
        ("1", {"test_image_ids": []}, "test_image_ids, which are empty"),
        ("9", {}, "none of its images, '9', is in 'truth'"),
    ]:
        write([true_image("1", [[0, 1, 0]])], [found_image(own, [])], **options)
        with pytest.raises(ts.TruthsetError, match=message):
            score()
