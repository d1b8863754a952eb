import json

import numpy as np
import pytest

from coco_reference import (
    IOU_TYPES,
    defined_mean,
    expects_awkward_files,
    pycocotools_on,
    random_files,
    summary_of,
)
from support import VISION, from_scratch, needs_shared, score_coco, score_files
from truthset.evaluators import DetectionEvaluator
from truthset.formats import read_coco

pytestmark = expects_awkward_files

GEOMETRIES = {iou_type: geometry for geometry, iou_type in IOU_TYPES.items()}


def exactly(expected):
    return pytest.approx(expected, abs=1e-12)


@needs_shared
def test_every_published_run():
    files = sorted(VISION.glob("*/expected.json"))
    runs = [
        (file.parent, run) for file in files for run in json.loads(file.read_text()).get("runs", [])
    ]
    assert len(runs) >= 9
    for folder, run in runs:
        evaluation = score_files(
            folder / run["gt"], folder / run["pred"], GEOMETRIES[run["iou_type"]]
        )
        expected = {name: None if value == -1 else value for name, value in run["stats"].items()}
        assert dict(list(evaluation.metrics.items())[: len(expected)]) == exactly(expected), folder
        labels = read_coco(folder / run["gt"]).labels
        found = {
            label: one["map"] for label, one in evaluation.labels.items() if one["map"] is not None
        }
        assert found == exactly({labels[int(n)]: ap for n, ap in run["ap_per_category"].items()}), (
            folder
        )


@pytest.mark.full
@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("seed", range(40))
def test_random_files(tmp_path, geometry, seed):
    truth, results = random_files(seed, geometry)
    evaluation, reference = (
        score_coco(tmp_path, truth, results, geometry),
        pycocotools_on(truth, results, geometry),
    )
    assert summary_of(evaluation.metrics) == exactly(list(reference.stats))
    for position, category in enumerate(reference.params.catIds):
        expected = defined_mean(reference.eval["precision"][:, :, position, 0, -1])
        assert evaluation.labels.get(f"class {category}", {}).get("map") == exactly(expected)

    odd = [image["id"] for image in truth["images"] if image["id"] % 2]
    if odd:
        reference = pycocotools_on(truth, results, geometry, imgIds=odd)
        assert summary_of(evaluation.where("id % 2 = 1").metrics) == exactly(list(reference.stats))


@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("seed", range(6))
def test_objects_score_as_their_files_do(tmp_path, geometry, seed):
    truth, results = random_files(seed, geometry)
    evaluation = score_coco(tmp_path, truth, results, geometry)
    labels = [category["name"] for category in truth["categories"]]
    again = from_scratch(evaluation, DetectionEvaluator(geometry), labels)
    assert (again.metrics, again.labels) == (evaluation.metrics, evaluation.labels)


@pytest.mark.parametrize("seed", range(12))
def test_other_thresholds_ranges_and_caps(tmp_path, seed):
    """With 21 thresholds and 4 ranges, a match's lanes no longer fit in one word."""
    truth, results = random_files(seed, "box")
    thresholds = np.linspace(0, 1, 21)
    ranges = {"all": (0, 1e4), "tiny": (0, 256), "rest": (256, 4096), "huge": (1e6, 1e7)}
    metrics = score_coco(
        tmp_path,
        truth,
        results,
        thresholds=thresholds[::-1],
        area_ranges=ranges,
        max_detections=[7, 2],
    ).metrics
    reference = pycocotools_on(
        truth, results, "box", iouThrs=thresholds, areaRng=list(ranges.values()), maxDets=[2, 7]
    )
    precision, recall = reference.eval["precision"], reference.eval["recall"]
    expected = {
        "map_75": defined_mean(precision[15, :, :, 0, 1]),
        "map": defined_mean(precision[..., 0, 1]),
    }
    expected |= {"mar_2": defined_mean(recall[..., 0, 0]), "mar_7": defined_mean(recall[..., 0, 1])}
    for view, name in list(enumerate(ranges))[1:]:
        expected[f"map_{name}"] = defined_mean(precision[..., view, 1])
        expected[f"mar_{name}"] = defined_mean(recall[..., view, 1])
    assert {name: metrics[name] for name in expected} == exactly(expected)


@pytest.mark.parametrize("seed", range(5))
def test_other_sigmas(tmp_path, seed):
    truth, results = random_files(seed, "keypoints")
    sigmas = np.linspace(0.01, 0.2, 17)
    expected = exactly(
        list(pycocotools_on(truth, results, "keypoints", kpt_oks_sigmas=sigmas).stats)
    )
    for given in (sigmas, {category["name"]: sigmas for category in truth["categories"]}):
        assert (
            summary_of(score_coco(tmp_path, truth, results, "keypoints", sigmas=given).metrics)
            == expected
        )


@pytest.mark.parametrize("seed", range(5))
def test_without_labels(tmp_path, seed):
    truth, results = random_files(seed, "box")
    for records in (truth["annotations"], results):  # pycocotools breaks ties by class first.
        records.sort(key=lambda record: record["category_id"])
    evaluation = score_coco(tmp_path, truth, results, by_label=False)
    assert summary_of(evaluation.metrics) == exactly(
        list(pycocotools_on(truth, results, "box", useCats=0).stats)
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.filterwarnings("ignore:the box stands in")
def test_a_box_stands_in_for_a_mask_and_a_mask_for_a_box(tmp_path, seed):
    truth, boxes = random_files(seed, "box")
    expected = pycocotools_on(truth, boxes, "mask").stats
    assert summary_of(score_coco(tmp_path, truth, boxes, "mask").metrics) == exactly(list(expected))
    truth, masks = random_files(seed, "mask")
    masks = [{key: value for key, value in one.items() if key != "bbox"} for one in masks]
    expected = pycocotools_on(truth, masks, "box").stats
    assert summary_of(score_coco(tmp_path, truth, masks, "box").metrics) == exactly(list(expected))


@pytest.mark.parametrize("seed", range(12))
def test_matches_counts_and_curves(tmp_path, seed):
    truth, results = random_files(seed, "box")
    evaluation, reference = (
        score_coco(tmp_path, truth, results),
        pycocotools_on(truth, results, "box"),
    )
    cells = [cell for cell in reference.evalImgs if cell and cell["aRng"] == [0, 1e10]]
    judged = [
        (cell["image_id"], score, int(target))
        for cell in cells
        for score, target, ignored in zip(
            cell["dtScores"], cell["dtMatches"][0], cell["dtIgnore"][0], strict=True
        )
        if not ignored
    ]
    assert sorted(judged) == sorted(
        (one.sample.id, match.source.score, match.target.id if match.target else 0)
        for one in evaluation
        for match in one.matches
        if match.status in ("matched", "false_positive")
    )
    confident = [target > 0 for _, score, target in judged if score >= 0.5]
    objects = sum((cell["gtIgnore"] == 0).sum() for cell in cells)
    counts = sum(confident), confident.count(False), objects - sum(confident)
    for name, count in zip(
        ("true_positives", "false_positives", "false_negatives"), counts, strict=True
    ):
        assert evaluation.metrics[name] == sum(one.metrics[name] for one in evaluation) == count

    assert len(evaluation.plots) == (10 if objects else 0)
    for level, plot in enumerate(evaluation.plots):
        for curve in plot.curves[1:]:
            position = reference.params.catIds.index(int(curve.label.split()[1]))
            assert curve.y == exactly(list(reference.eval["precision"][level, :, position, 0, -1]))


def test_work_split_into_many_jobs_gives_the_same(tmp_path, monkeypatch):
    truth, results = random_files(3, "mask")
    expected = score_coco(tmp_path, truth, results, "mask")
    for name in (
        "truthset_evaluators.detection.ranking._ROWS_PER_JOB",
        "truthset_evaluators.detection.summary._ROWS_PER_JOB",
        "truthset_evaluators.detection.masks.MaskGeometry.pairs_per_job",
        "truthset_schemas.pixels.spans._CHARACTERS_PER_JOB",
        "truthset._io.json.tape._ROWS_PER_JOB",
        "truthset._io.json.tape._BYTES_PER_JOB",
    ):
        monkeypatch.setattr(name, 7)
    found = score_coco(tmp_path, truth, results, "mask")
    assert (found.metrics, list(found)) == (expected.metrics, list(expected))
