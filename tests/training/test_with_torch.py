"""`Accumulator` on real tensors, beside torchmetrics, and on two ranks."""

import json
import subprocess
import sys

import numpy as np
import on_two_ranks
import pytest
import torch
from test_accumulator import DepthError, Depths, Guess, choices, random_images, scored
from torchmetrics import functional
from torchmetrics.detection import MeanAveragePrecision
from torchvision.tv_tensors import BoundingBoxes

import truthset as ts
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator, SegmentationEvaluator

pytestmark = pytest.mark.full


def as_tensors(images, dtype=torch.float32):
    def tensor(values):
        made = torch.from_numpy(values)
        return made.to(dtype).requires_grad_() if made.is_floating_point() else made

    return [{key: tensor(values) for key, values in image.items()} for image in images]


@pytest.mark.parametrize(("geometry", "kind"), [("box", "bbox"), ("mask", "segm")])
def test_detection_equals_torchmetrics(geometry, kind):
    images = sorted(random_images(4, 30), key=lambda pair: pair[1]["image_id"].item())
    predictions, targets = map(as_tensors, zip(*images, strict=True))
    numbers = scored(DetectionEvaluator(geometry), predictions, targets)
    # Its default thresholds have 32 bits.
    grids = np.linspace(0.5, 0.95, 10).tolist(), np.linspace(0, 1, 101).tolist()
    peer = MeanAveragePrecision("xyxy", kind, *grids)
    peer.update(
        [side | {"masks": side["masks"][:, 0] > 0.5} for side in predictions],
        [
            side | {"masks": side["masks"] > 0, "iscrowd": side["iscrowd"].long()}
            for side in targets
        ],
    )
    theirs = {k: v.item() for k, v in peer.compute().items() if k != "classes" and v != -1}
    assert len(theirs) == 12
    assert {name: numbers[name] for name in theirs} == pytest.approx(theirs, abs=1e-6)


def test_classes_and_label_maps_equal_torchmetrics():
    torch.manual_seed(0)
    labels, maps = torch.randint(7, (300,)), torch.randint(4, (3, 9, 9))
    logits = torch.randn(300, 7) + 2 * torch.eye(7)[labels]
    numbers = scored(ClassificationEvaluator(), logits, labels, scores="logits")
    common = {"task": "multiclass", "num_classes": 7}
    theirs = {
        "accuracy": functional.accuracy(logits, labels, **common),
        "top_5_accuracy": functional.accuracy(logits, labels, top_k=5, **common),
        "f1_macro": functional.f1_score(logits, labels, average="macro", **common),
        "roc_auc_ovr_macro": functional.auroc(logits, labels, **common),
        "average_precision_macro": functional.average_precision(logits, labels, **common),
        "calibration_error": functional.calibration_error(logits, labels, **common),
    }
    for name, value in theirs.items():
        assert numbers[name] == pytest.approx(value.item(), abs=1e-6), name
    scores, maps[:, 0] = torch.randn(3, 4, 9, 9, requires_grad=True), 255
    iou = functional.jaccard_index(scores, maps, "multiclass", num_classes=4, ignore_index=255)
    assert scored(SegmentationEvaluator(), scores, maps)["mean_iou"] == pytest.approx(iou.item())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_with_gradients_scores_as_its_values_do(dtype):
    def widened(value):
        if isinstance(value, list):
            return [{key: widened(part) for key, part in image.items()} for image in value]
        return (value.detach().double() if value.is_floating_point() else value).numpy()

    torch.manual_seed(0)
    images = [as_tensors(side, dtype) for side in zip(*random_images(5), strict=True)]
    logits = torch.randn(20, 3, 4, 4, dtype=dtype, requires_grad=True)
    labels = torch.randint(3, (20, 4, 4))
    for evaluator, sides in [
        *((DetectionEvaluator(geometry), images) for geometry in ("box", "mask", "keypoints")),
        (ClassificationEvaluator(), (logits[..., 0, 0].softmax(1), labels[:, 0, 0])),
        (SegmentationEvaluator(), (logits, labels)),
    ]:
        assert scored(evaluator, *sides) == scored(evaluator, *map(widened, sides))
    rows = list(logits[..., 0, 0])
    assert scored(ClassificationEvaluator(), rows, list(labels[:, 0, 0]), scores="logits")
    guess = Guess(torch.tensor([1.5], dtype=dtype, requires_grad=True))
    assert scored(DepthError(), [guess], [Depths([1])])["error"] == 0.5


def test_torchvisions_boxes_state_their_own_format():
    boxes = BoundingBoxes([[10, 10, 30, 30]], format="XYWH", canvas_size=(50, 50))
    found = BoundingBoxes([[10, 10, 40, 40]], format="XYXY", canvas_size=(50, 50))
    metric = ts.Accumulator(DetectionEvaluator())
    metric.update(
        [{"boxes": found, "labels": [1], "scores": [1]}], [{"boxes": boxes, "labels": [1]}]
    )
    assert metric.compute()["map"] == pytest.approx(1)
    assert "box format" not in choices(metric)


def test_a_nan_in_any_channel_is_refused_and_ties_go_to_the_first_class():
    scores, metric = torch.zeros(1, 3, 2, 2), ts.Accumulator(SegmentationEvaluator())
    metric.update(scores, torch.zeros(1, 2, 2))
    assert metric.compute()["pixel_accuracy"] == 1
    scores[0, 1, 0, 0] = torch.nan
    with pytest.raises(ts.TruthsetError, match=r"predictions\[0\] has a score that is NaN"):
        metric.update(scores, torch.zeros(1, 2, 2))


def test_a_tensor_with_no_data_is_refused():
    with pytest.raises(ts.TruthsetError, match=r"batch 0 cannot be read.*meta"):
        scored(ClassificationEvaluator(), torch.empty(2, 3, device="meta"), [0, 1])


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each rank saw, by scenario, and the store."""
    folder = tmp_path_factory.mktemp("ranks")
    commands = [[sys.executable, on_two_ranks.__file__, str(rank), folder] for rank in range(2)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    return {name: (first[name], second[name]) for name in first} | {"store": folder / "store"}


def in_one_process(rows):
    return on_two_ranks.given(rows).compute()


@pytest.mark.parametrize("scenario", ["padded", "again", "uneven", "first empty"])
def test_both_ranks_get_the_numbers_of_one_process(ranks, scenario):
    first, second = ranks[scenario]
    assert first["numbers"] == second["numbers"] == in_one_process(slice(None))
    assert (first["samples"], second["samples"]) == (on_two_ranks.COUNT, None)
    assert first["warnings"] == second["warnings"] == []


def test_two_ranks_store_once(ranks):
    (evaluation,) = ts.Store(ranks["store"]).evaluations()
    assert (evaluation.step, len(evaluation)) == (3, on_two_ranks.COUNT)
    assert "padding: 1 sample with a repeated id left out" in map(str, evaluation.reader_choices)


def test_without_ids_padding_counts_and_the_result_says_so(ranks):
    for seen in ranks["no ids"]:
        assert seen["numbers"] == in_one_process([*range(on_two_ranks.COUNT), 0])
        assert "Pass ids to update" in seen["warnings"][0]
    assert (
        "padding: none, so every sample of every rank counts (ids)" in ranks["uneven"][0]["choices"]
    )


def test_ranks_that_all_see_everything_count_it_once(ranks):
    assert ranks["unsharded"][1]["numbers"] == in_one_process(slice(None))


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("all empty", "there is nothing to score"),
        ("ids by rank", "on rank 1 both have the id 0, but their targets differ"),
        ("other widths", "but rank 1 has 2 scores"),
        ("other classes", "differ in classes"),
        ("bad step", "step cannot be 0.5"),
        ("bad evaluator", "ZeroDivisionError"),
        ("unpicklable", "Define your types at the top level"),
        ("bad store", "StoreError"),
    ],
)
def test_a_failure_on_one_rank_is_raised_on_both(ranks, scenario, message):
    assert all(message in seen["error"] for seen in ranks[scenario]), ranks[scenario]


def test_a_rank_that_has_gone_is_an_error_and_not_a_hang(ranks):
    assert "could not reach the other ranks" in ranks["peer gone"][0]["error"]


def test_own_types_are_gathered_and_a_rank_may_score_alone(ranks):
    assert [seen["numbers"] for seen in ranks["own types"]] == [{"score": 0.75}] * 2
    assert [seen["samples"] for seen in ranks["own group"]] == [2, 3]
    assert ranks["local"][1]["samples"] == 2


def test_collated_lists_in_metadata_are_never_given_to_the_wrong_sample():
    metric, labels = ts.Accumulator(ClassificationEvaluator()), torch.tensor([0, 1])
    collated = torch.utils.data.default_collate([{"size": [480, 640]}, {"size": [720, 1280]}])
    with pytest.raises(ts.TruthsetError, match="either could be the samples"):
        metric.update(labels, labels, metadata=collated)
    metric.update(labels, labels, metadata={"size": torch.stack(collated["size"], dim=1)})
    metric.compute()
    assert metric.evaluation[0].sample.metadata["size"] == [480, 640]
