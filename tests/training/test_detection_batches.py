"""Dicts of arrays under other benchmarks' rules, and the mistakes that would change their score."""

import json

import numpy as np
import pytest

import truthset as ts
from support import SHARED, needs_shared
from truthset.evaluators import DetectionEvaluator

BOXES = np.array([[10.0, 10, 50, 50], [60, 60, 90, 90]])
FOUND = {"boxes": BOXES[:1], "labels": [1], "scores": [0.9]}
TRUE = {"boxes": BOXES[:1], "labels": [1]}


def accumulated(evaluator, predictions, targets, **options):
    metric = ts.Accumulator(evaluator, **options)
    metric.update(predictions, targets)
    return metric


def test_a_difficult_object_need_not_be_found():
    target = {"boxes": BOXES, "labels": [1, 1], "difficult": [0, 1]}
    assert accumulated(DetectionEvaluator(rules="voc12"), [FOUND], [target]).compute()["mar"] == 1


def test_padding_is_not_scored_as_a_class():
    target = {"boxes": BOXES * [[1], [0]], "labels": [1, -1]}
    with pytest.raises(ts.TruthsetError, match=r"targets\[0\]: labels has -1, .* padding"):
        accumulated(DetectionEvaluator(), [FOUND], [target])
    named = accumulated(DetectionEvaluator(), [FOUND], [target], classes={-1: "other", 1: "car"})
    assert named.compute()["recall"] == 0.5


def test_grey_masks_need_a_threshold_but_those_of_0_and_255_do_not():
    mask, evaluator = np.zeros((1, 60, 60), np.uint8), DetectionEvaluator("mask")
    mask[0, 10:50, 10:50] = 255
    grey, target = FOUND | {"masks": mask.clip(3, 250)}, TRUE | {"masks": mask}
    with pytest.raises(ts.TruthsetError, match=r"runs from 3 to 250.*pass mask_threshold"):
        accumulated(evaluator, [grey], [target])
    with pytest.raises(ts.TruthsetError, match=r"targets\[0\]: masks\[0\] runs from 3 to 250"):
        accumulated(evaluator, [grey], [grey], mask_threshold=127)
    for found, options in ((grey, {"mask_threshold": 127}), (FOUND | {"masks": mask}, {})):
        assert accumulated(evaluator, [found], [target], **options).compute()["mar_1"] == 1
    with pytest.raises(ts.TruthsetError, match=r"targets\[0\] has 1 mask and 2 labels"):
        accumulated(evaluator, [FOUND | target], [{"masks": mask, "labels": [1, 1]}])


def test_rotated_boxes_are_scored_by_their_corners():
    rising = np.array([[[0.0, 2], [2, 0], [22, 20], [20, 22]]])
    falling = rising * [-1, 1] + [22, 0]  # The same upright box is around both.
    nothing = {"boxes": np.zeros((0, 8)), "labels": []}
    predictions = [FOUND | {"boxes": corners.reshape(1, 8)} for corners in (rising, falling)]
    targets, evaluator = [TRUE | {"boxes": rising}] * 2, DetectionEvaluator(rules="dota")
    metric = accumulated(evaluator, [*predictions, nothing], [*targets, nothing])
    assert metric.compute()["recall"] == metric.compute()["precision"] == 0.5
    assert "box format" not in {choice.subject for choice in metric.evaluation.reader_choices}
    assert accumulated(evaluator, [nothing] * 2, targets).compute()["map"] == 0


@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (DetectionEvaluator("rotated"), r"shape \(1, 4\), but rotated boxes .* corners"),
        (DetectionEvaluator("3d"), "give Inference and GroundTruth objects"),
        (DetectionEvaluator(rules="lvis"), r"targets\[0\]: neg_category_ids cannot be None"),
    ],
)
def test_what_could_not_be_scored_is_refused_before_the_epoch_is_over(evaluator, message):
    with pytest.raises(ts.TruthsetError, match=f"^batch 0: .*{message}"):
        accumulated(evaluator, [FOUND], [TRUE])


@pytest.mark.parametrize(
    ("negative", "partial", "false_positives"), [([], [], 1), ([2], [], 2), ([], [1], 0)]
)
def test_lvis_lists_decide_which_predictions_count(negative, partial, false_positives):
    found = {"boxes": BOXES[[0, 1, 1]], "labels": [1, 1, 2], "scores": [0.9] * 3}
    lists = {"neg_category_ids": negative, "not_exhaustive_category_ids": np.array(partial, int)}
    lists["frequency"] = ["r"]
    other = TRUE | lists | {"labels": [2], "neg_category_ids": []}
    sides = [found, FOUND | {"labels": [2]}], [TRUE | lists, other]
    metric = accumulated(DetectionEvaluator(rules="lvis"), *sides, classes={1: "cup", 2: "jug"})
    assert metric.compute()["false_positives"] == false_positives


@needs_shared
@pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
def test_lvis_as_arrays_gives_the_numbers_of_its_own_api():
    truth, results, expected = (
        json.loads((SHARED / "data/lvis/val-100" / f"{name}.json").read_text())
        for name in ("gt", "pred", "expected")
    )

    def arrays(image, records, **keys):
        own = [record for record in records if record["image_id"] == image["id"]]
        keys |= {"boxes": "bbox", "labels": "category_id"}
        return {name: [record[key] for record in own] for name, key in keys.items()}

    frequencies = {category["id"]: category["frequency"] for category in truth["categories"]}
    metric = ts.Accumulator(DetectionEvaluator(rules="lvis"), box_format="xywh")
    for image in truth["images"]:
        target = image | arrays(image, truth["annotations"], area="area")
        target["frequency"] = [frequencies[number] for number in target["labels"]]
        metric.update([arrays(image, results, scores="score")], [target], ids=[image["id"]])
    numbers = metric.compute()
    for name, value in expected["values"].items():
        assert numbers[name] == pytest.approx(value, abs=1e-9)
