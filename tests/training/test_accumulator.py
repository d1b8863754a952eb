"""`Accumulator` in one process, on NumPy arrays and on stand-ins for tensors."""

import copy
import json
import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import truthset as ts
from support import python
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator, SegmentationEvaluator
from truthset.formats import BatchReader, ReaderChoice
from truthset.measures import Mean
from truthset_schemas.errors import InputError, StoreError, UsageError, UserCodeError

BOX = [[10.0, 10, 50, 50]]


def found(**changes):
    return {"boxes": np.array(BOX), "labels": np.array([1]), "scores": np.array([0.9])} | changes


def true(**changes):
    return {"boxes": np.array(BOX), "labels": np.array([1])} | changes


def choices(metric):
    return {c.subject: (c.value, c.assumed) for c in metric.evaluation.reader_choices}


def scored(evaluator, predictions, targets, **options):
    metric = ts.Accumulator(evaluator, **options)
    metric.update(predictions, targets)
    return metric.compute()


def random_images(seed, count=12):
    """Predictions and targets with boxes, masks, keypoints, crowds and areas. Scores have ties."""
    random = np.random.default_rng(seed)

    def image(boxes, labels, points):
        masks = np.zeros((len(boxes), 100, 120), np.uint8)
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            mask[top:bottom, left:right] = 1
        return {"boxes": boxes.astype("f4"), "labels": labels, "masks": masks, "keypoints": points}

    for image_id in random.permutation(count).tolist():
        size = int(random.integers(0, 5))
        corners = random.integers(4, 40, (size, 2))
        boxes = np.hstack([corners, corners + random.integers(12, 55, (size, 2))])
        labels, points = random.integers(1, 3, size), random.uniform(0, 90, (size, 17, 3))
        points[..., 2] = random.integers(0, 3, (size, 17))
        rows = random.integers(0, max(size, 1), 2 * size)
        moved = boxes[rows] + random.integers(-4, 5, (len(rows), 4))
        prediction = image(
            moved, labels[rows], points[rows] + random.normal(0, 2, (2 * size, 1, 3))
        )
        prediction["scores"] = random.integers(1, 5, len(rows)) / 4
        prediction["masks"] = prediction["masks"][:, None] * np.float32(0.6) + np.float32(0.1)
        extras = {"iscrowd": random.random(size) < 0.2, "area": random.uniform(200, 12000, size)}
        yield prediction, image(boxes, labels, points) | extras | {"image_id": np.array([image_id])}


def pycocotools_stats(images, kind):
    from pycocotools import mask as rle
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def rows(side, image_id):
        for row, (left, top, right, bottom) in enumerate(side["boxes"].tolist()):
            pixels = np.asfortranarray(side["masks"][row].reshape(100, 120) > 0.5, np.uint8)
            yield {
                "image_id": image_id,
                "category_id": int(side["labels"][row]),
                "bbox": [left, top, right - left, bottom - top],
                "segmentation": rle.encode(pixels),
                "keypoints": side["keypoints"][row].ravel().tolist(),
                "num_keypoints": int((side["keypoints"][row, :, 2] > 0).sum()),
            } | {
                name: side[key][row].item()
                for name, key in (("score", "scores"), ("iscrowd", "iscrowd"), ("area", "area"))
                if key in side
            }

    ids = [target["image_id"].item() for _, target in images]
    results, objects = (
        [
            row
            for pair, image_id in zip(images, ids, strict=True)
            for row in rows(pair[at], image_id)
        ]
        for at in (0, 1)
    )
    for result in results if kind == "segm" else ():
        del result["bbox"]  # Or its area would be the box's.
    truth = COCO()
    truth.dataset = {
        "images": [{"id": image_id, "height": 100, "width": 120} for image_id in ids],
        "annotations": [row | {"id": number} for number, row in enumerate(objects, 1)],
        "categories": [{"id": 1}, {"id": 2}],
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return [value for value in evaluation.stats if value != -1]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("geometry", "kind"), [("box", "bbox"), ("mask", "segm"), ("keypoints", "keypoints")]
)
def test_shuffled_batches_of_torchvision_dicts_score_as_in_pycocotools(geometry, kind, seed):
    images = list(random_images(seed))
    metric = ts.Accumulator(DetectionEvaluator(geometry))
    for start in range(0, len(images), 5):
        metric.update(*zip(*images[start : start + 5], strict=True))
    numbers = metric.compute()
    summary = [value for name, value in numbers.items() if name.startswith(("map", "mar"))]
    assert summary == pytest.approx(pycocotools_stats(images, kind), abs=1e-12)
    assert {type(value) for value in numbers.values()} == {float}


def test_masks_need_no_boxes_and_their_logits_must_be_declared():
    predictions, targets = zip(*random_images(2), strict=True)
    expected = scored(DetectionEvaluator("mask"), predictions, targets)
    bare = [[side | {"boxes": None} for side in sides] for sides in (predictions, targets)]
    assert scored(DetectionEvaluator("mask"), *bare, box_format="cxcywh") == expected
    logits = [side | {"masks": side["masks"] - 0.5} for side in predictions]
    assert scored(DetectionEvaluator("mask"), logits, targets, mask_threshold=0) == expected
    with pytest.raises(InputError, match=r"masks\[0\] runs from -0.4 .*mask_threshold=0"):
        scored(DetectionEvaluator("mask"), logits, targets)
    sides = [found(masks=np.ones((1, 2, 2)))], [true(masks=np.ones((1, 3, 3)))]
    with pytest.raises(InputError, match=r"have the sizes \(2, 2\), \(3, 3\)"):
        scored(DetectionEvaluator("mask"), *sides)
    with pytest.raises(InputError, match=r"predictions\[0\] has no 'masks'"):
        scored(DetectionEvaluator("mask"), [found()], [true()])


@pytest.mark.parametrize(
    ("box_format", "box"),
    [(None, [10, 20, 50, 40]), ("xywh", [10, 20, 40, 20]), ("cxcywh", [30, 30, 40, 20])],
)
def test_the_box_format_is_declared_or_stated_as_assumed(box_format, box):
    metric = ts.Accumulator(DetectionEvaluator(), box_format=box_format)
    metric.update([found(boxes=[box])], [true(boxes=[box])])
    metric.compute()
    kept = metric.evaluation[0].ground_truth.objects[0]
    assert (kept.top_left, kept.bottom_right) == ((10, 20), (50, 40))
    assert choices(metric)["box format"] == (box_format or "xyxy", box_format is None)


def test_another_skeleton_is_refused_at_its_first_batch():
    sides = [found(keypoints=np.ones((1, 5, 3)))], [true(keypoints=np.ones((1, 5, 3)))]
    with pytest.raises(InputError, match=r"predictions\[0\]: keypoints has 5 points.* for 17"):
        ts.Accumulator(DetectionEvaluator("keypoints")).update(*sides)
    assert scored(DetectionEvaluator("keypoints", sigmas=[0.1] * 5), *sides)["recall"] == 1


def test_boxes_in_fractions_of_the_image_are_pointed_out():
    with pytest.warns(ts.TruthsetWarning, match="predicted boxes seem to be fractions"):
        scored(DetectionEvaluator(), [found(boxes=[[0.1, 0.1, 0.5, 0.5]])], [true()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": [found()]}, "1 prediction and 2 targets"),
        ({"predictions": found()}, "predictions cannot be .* a list with a dict for each image"),
        ({"predictions": [found(), None]}, r"predictions\[1\] cannot be None"),
        ({"predictions": [found(), true()]}, r"predictions\[1\] has no 'scores'"),
        ({"predictions": [found(), found(scores=[np.nan])]}, r"predictions\[1\]: .*finite score"),
        ({"targets": [true(), {"bbox": BOX, "labels": [1]}]}, r"targets\[1\] has no 'boxes'"),
        ({"targets": [true(), true(boxes=[[9, 9, 5, 5]])]}, r"targets\[1\]: box 0.*inverted"),
        ({"targets": [true(), true(labels=[7])]}, r"targets\[1\]: labels has 7"),
        ({"targets": [true(), true(iscrowd=[0, 1])]}, r"targets\[1\]: iscrowd needs a value"),
        ({"targets": [true(), true(area=[np.inf])]}, r"targets\[1\]: area\[0\] is infinite"),
        ({"targets": [true(), true(area=[-4])]}, r"targets\[1\]: area\[0\] is negative"),
        ({"targets": [true(), true(iscrowd=[np.nan])]}, r"targets\[1\]: iscrowd\[0\] is NaN"),
        ({"ids": [5]}, "ids has 1 item for 2 samples"),
        ({"ids": [5, 6.5]}, "the id of row 1 cannot be 6.5"),
        ({"ids": None}, "without ids, but earlier rows have dicts of arrays, with ids"),
        (
            {"ids": [5, 0], "targets": [true(), true(labels=[0])]},
            "row 1 and row 0 of batch 0 both have the id 0, but their targets differ",
        ),
        ({"metadata": {"site": ["a"]}}, r"metadata\['site'\] has 1 item for 2 samples"),
        ({"metadata": {"site": "ab"}}, r"metadata\['site'\] cannot be 'ab'"),
        ({"metadata": [{}, {"site": object()}]}, r"metadata\[1\]: 'site'"),
        ({"samples": [ts.Text("a"), "b"]}, r"samples\[1\] cannot be 'b'"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(arguments, message):
    metric = ts.Accumulator(DetectionEvaluator(), classes=["ground", "crate"])
    metric.update([found()], [true()], ids=[0])
    good = {"predictions": [found()] * 2, "targets": [true()] * 2, "ids": [5, 6]}
    with pytest.raises(ts.TruthsetError, match=f"^batch 1: .*{message}"):
        metric.update(**good | arguments)
    metric.update(**good)
    assert metric.compute()["true_positives"] == len(metric.evaluation) == 3


@pytest.fixture
def logits():
    random = np.random.default_rng(0)
    labels = np.arange(60) % 6
    return random.normal(0, 2, (60, 6)) + 2 * np.eye(6)[labels], labels


def test_logits_probabilities_and_class_numbers_score_as_in_scikit_learn(logits):
    values, labels = logits
    probabilities, evaluator = softmax(values, axis=1), ClassificationEvaluator()
    numbers = scored(evaluator, values, labels, scores="logits")
    assert numbers["top_5_accuracy"] == sk.top_k_accuracy_score(labels, values, k=5)
    auc = sk.roc_auc_score(labels, probabilities, multi_class="ovr")
    assert numbers["roc_auc_ovr_macro"] == pytest.approx(auc)
    for targets in (labels, labels[:, None], labels.astype("f2"), np.eye(6)[labels]):
        assert scored(evaluator, probabilities, targets) == pytest.approx(numbers)
    assert scored(evaluator, np.log(probabilities), labels, scores="logits") == pytest.approx(
        numbers
    )
    hard = scored(evaluator, values.argmax(axis=1), labels)
    assert hard["f1_macro"] == pytest.approx(sk.f1_score(labels, values.argmax(1), average="macro"))
    assert "calibration_error" not in scored(evaluator, values, labels, scores="raw")


def test_undeclared_scores_are_judged_once_for_all_batches_and_the_guess_is_stated():
    metric = ts.Accumulator(ClassificationEvaluator())
    metric.update([0.2, 0.4], [1, 1])
    assert metric.compute()["accuracy"] == 0
    assert choices(metric)["scores"] == ("probabilities", True)
    metric.update([-3.0], [0])
    with pytest.warns(ts.TruthsetWarning, match="taken as logits, and given a sigmoid"):
        assert metric.compute()["accuracy"] == 1
    with pytest.warns(ts.TruthsetWarning, match="do not add up to 1"):
        scored(ClassificationEvaluator(), [[0.1, 0.2, 0.3]], [2])
    with pytest.raises(InputError, match="scores='logits' if the evaluator's threshold"):
        scored(ClassificationEvaluator(threshold=0.3), [2.0], [1])
    with pytest.raises(InputError, match="the evaluator's threshold is 0"):
        ts.Accumulator(ClassificationEvaluator(threshold=0), scores="logits")


@pytest.mark.parametrize("classes", [None, ["cat", "dog"], ["yes", "no"], ["1", "0"]])
def test_a_single_score_is_for_class_1_whatever_its_name(logits, classes):
    values, labels = logits[0][:, :1], logits[1][:, None] == 0
    numbers = scored(ClassificationEvaluator(), values, labels, scores="logits", classes=classes)
    assert numbers["accuracy"] == sk.accuracy_score(labels, values >= 0)
    assert numbers["roc_auc"] == pytest.approx(sk.roc_auc_score(labels, values))


def test_multilabel_logits_get_a_sigmoid(logits):
    values, flags = logits[0], np.random.default_rng(1).random((60, 6)) < 0.3
    numbers = scored(ClassificationEvaluator(threshold=0.7), values, flags, scores="logits")
    expected = sk.f1_score(flags, expit(values) >= 0.7, average="micro")
    assert numbers["f1_micro"] == pytest.approx(expected)
    hard = scored(ClassificationEvaluator(), expit(values) >= 0.7, flags)
    assert hard["f1_micro"] == pytest.approx(expected)


def test_integers_that_are_declared_to_be_scores_are_not_flags():
    quantized = np.array([[3, -8], [0, 1], [1, 0]], np.int8)
    assert scored(ClassificationEvaluator(), quantized, [0, 1, 1], scores="logits") == scored(
        ClassificationEvaluator(), quantized / 1, [0, 1, 1], scores="logits"
    )


def test_ignored_rows_are_left_out_and_counted():
    metric = ts.Accumulator(ClassificationEvaluator(), ignore_label=-100)
    metric.update([[np.nan, np.nan], [0.2, 0.8]], [-100, 1])
    assert metric.compute()["accuracy"] == 1
    assert [result.sample.id for result in metric.evaluation] == [1]
    assert choices(metric)["left out"] == ("1 sample", False)


@pytest.mark.parametrize(
    ("predictions", "targets", "message"),
    [
        ([[0.5, 0.5], [0.5, np.nan]], [0, 1], r"predictions\[1, 1\] is nan"),
        ([[0.5, 0.5], [2.0, -1.0]], [0, 1], r"predictions\[1, 0\] is 2.0, but scores="),
        ([[0.5, 0.5]], [2], r"targets\[0\] is 2, but predictions has 2 columns"),
        ([[0.5, 0.5]], [-100], r"targets\[0\] is -100.*ignore_label"),
        ([[0.5, 0.5]], [[0.3, 0.7]], r"targets\[0, 0\] is 0.3, but a row of flags"),
        ([[0.5, 0.5]], [[0, 0, 1]], r"predictions has the shape \(1, 2\), but targets \(1, 3\)"),
        ([[0.5, 0.3, 0.2]], [0], "row 0 has 3 scores .* but earlier rows have 2 scores"),
        ([[[0.5, 0.5]]], [0], r"predictions has the shape \(1, 1, 2\)"),
        ([[0.5, 0.5], [1.0]], [0, 1], "predictions cannot be"),
        ([[0.5, 0.5]], ["cat"], "targets cannot be"),
    ],
)
def test_bad_classes_are_named_by_row(predictions, targets, message):
    metric = ts.Accumulator(ClassificationEvaluator(), scores="probabilities")
    metric.update([[0.9, 0.1]], [0])
    with pytest.raises(InputError, match=f"^batch 1: {message}"):
        metric.update(predictions, targets)
    assert metric.compute()["accuracy"] == len(metric.evaluation) == 1


def test_label_maps_and_their_scores_give_scikit_learns_iou():
    random, evaluator = np.random.default_rng(0), SegmentationEvaluator()
    scores, maps = random.normal(size=(4, 3, 8, 9)), random.choice([0, 1, 2, 255], (4, 8, 9))
    kept = maps != 255
    expected = sk.jaccard_score(maps[kept], scores.argmax(1)[kept], average="macro")
    for predictions in (scores, scores.argmax(1), list(scores), scores.argmax(1)[:, None]):
        numbers = scored(evaluator, predictions, maps, classes=["sky", "road", "car"])
        assert numbers["mean_iou"] == pytest.approx(expected)
    one, binary = scores[:, :1], maps == 1
    expected = sk.jaccard_score(binary.ravel(), one.ravel() >= 0, average="macro")
    assert scored(evaluator, one, binary, scores="logits")["mean_iou"] == pytest.approx(expected)
    for predictions, targets, message in [
        (expit(one), binary, "say where class 1 starts"),
        (scores[..., :4], maps, r"predictions\[0\] has the shape \(3, 8, 4\)"),
        (scores[:, :2], maps, r"targets\[0\] has the class 2, but .* 2 channels"),
        (scores, np.where(kept, maps, -1), r"targets\[0\] has -1.*ignore_value"),
        (np.where(scores > 1, np.nan, scores), maps, r"predictions\[0\] has a score that is NaN"),
        (maps[0], maps[0], r"predictions cannot be of shape \(8, 9\)"),
    ]:
        with pytest.raises(InputError, match=message):
            scored(evaluator, predictions, targets)


class OnDevice:
    """A tensor that NumPy can read only after `detach` and `cpu`, as one on a GPU."""

    def __init__(self, values):
        self.values = np.array(values)
        self.ndim, self.shape, self.dtype = self.values.ndim, self.values.shape, self.values.dtype

    def __array__(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return map(OnDevice, self.values)

    def detach(self):
        return SimpleNamespace(cpu=lambda: self.values)

    def tolist(self):
        return self.values.tolist()

    def item(self):
        return self.values.item()


@pytest.mark.parametrize("geometry", ["box", "mask", "keypoints", "classes", "maps"])
def test_tensors_are_fetched_from_their_device_and_later_changes_do_not_count(geometry, logits):
    if geometry == "classes":
        evaluator, sides = ClassificationEvaluator(), (softmax(logits[0], 1), logits[1])
    elif geometry == "maps":
        evaluator, sides = (
            SegmentationEvaluator(),
            np.random.default_rng(0).integers(3, size=(2,) * 4),
        )
    else:
        evaluator, sides = DetectionEvaluator(geometry), list(zip(*random_images(3), strict=True))
    tensors = []

    def moved(value):
        if isinstance(value, tuple):
            return [{key: moved(part) for key, part in image.items()} for image in value]
        tensors.append(OnDevice(value))
        return tensors[-1]

    metric, count = ts.Accumulator(evaluator), len(sides[0])
    metric.update(*map(moved, sides), metadata={"gain": moved(np.arange(1, count + 1))})
    for tensor in tensors:
        tensor.values[...] = 0
    assert metric.compute() == scored(evaluator, *sides)
    assert len(metric.evaluation.by("gain")) == count


@dataclass(frozen=True)
class Depths(ts.GroundTruth):
    metres: list[float]


@dataclass(frozen=True)
class Guess(ts.Inference):
    metres: list[float]


class DepthError(ts.Evaluator):
    measures = {
        "error": Mean("error", lower_is_better=True),
        "far_error": Mean("far_error", lower_is_better=True),
    }

    def evaluate_sample(self, sample, ground_truth, inference):
        error = float(np.abs(np.subtract(ground_truth.metres, inference.metres)).mean())
        return ts.SampleResult(score=error < 1, metrics={"error": error, "far_error": None})


def test_users_own_types_and_samples_give_what_evaluate_gives():
    samples = [ts.Image(f"{number}.png") for number in range(3)]
    truths, buffer = [Depths([1, 2])] * 3, np.array([1.0, 2.0])
    metric, guesses = ts.Accumulator(DepthError()), []
    for sample, truth in zip(samples, truths, strict=True):
        guesses.append(Guess(buffer))
        metric.update(iter(guesses[-1:]), [truth], samples=[sample])
        buffer += 1
    assert metric.compute() == {"error": 1.0, "score": 1 / 3}
    case = ts.TestCase("depths", zip(samples, truths, strict=True))
    assert list(metric.evaluation) == list(
        ts.evaluate(ts.Predictions("m", guesses), case, DepthError())
    )
    with pytest.raises(UsageError, match="for DepthError, it takes a list of Inference objects"):
        metric.update(np.ones((1, 2)), np.ones((1, 2)))
    with pytest.raises(UsageError, match=r"targets\[0\] cannot be Guess"):
        metric.update(guesses, guesses)


class DepthReader(BatchReader):
    def __init__(self, evaluator, classes, *, scale=1):
        super().__init__(evaluator, classes)
        self.scale = scale

    def read(self, predictions, targets):
        pairs = zip(predictions, targets, strict=True)
        return [(Guess(guess * self.scale), Depths(truth)) for guess, truth in pairs]

    def join(self, rows):
        return *super().join(rows)[:2], [ReaderChoice("scale", str(self.scale))]


TASK = ts.Task("depth", evaluator=DepthError, batch_reader=f"{__name__}:DepthReader")


def test_another_packages_task_reads_its_own_arrays(monkeypatch):
    places = {"depth": [f"{__name__}:TASK"]}
    monkeypatch.setattr("truthset._core.tasks.entry_points", lambda group: places)
    metric = ts.Accumulator(DepthError(), scale=2)
    metric.update(np.ones((3, 2)), np.ones((3, 2)))
    with pytest.raises(ts.TruthsetError, match=r"batch 1 cannot be read: ValueError: zip"):
        metric.update(np.ones((3, 2)), np.ones((2, 2)))
    assert metric.compute()["error"] == 1
    assert choices(metric)["scale"] == ("2", True)
    with pytest.raises(UsageError, match=r"no option 'scores'.* are 'scale'"):
        ts.Accumulator(DepthError(), scores="logits")


def test_each_epoch_is_stored_once_on_one_version_of_the_test_case():
    store = ts.Store()
    metric = ts.Accumulator(ClassificationEvaluator(), store=store, model="net", tests="val")
    with pytest.raises(InputError, match="call update first"):
        metric.compute()
    for epoch, order in enumerate([np.array([0, 1, 2]), np.array([2, 0, 1])]):
        metric.update([], [])
        metric.update(order * epoch, order, ids=order, metadata={"odd": order % 2 == 1})
        with pytest.raises(InputError, match="step cannot be"):
            metric.compute(step=0.5)
        details = {"step": epoch, "tags": {"lr": 0.1}, "model_version": "a"}
        assert metric.compute(**details) == metric.compute(**details)
        with pytest.raises(InputError, match="call reset before the next epoch"):
            metric.update(order, order, ids=order)
        metric.reset()
    assert metric.evaluation.step == 1
    rows = [(e.model, e.tests_version, e.step, e.tags, e.score) for e in store.evaluations()]
    assert rows == [("net", 1, 0, {"lr": 0.1}, 1 / 3), ("net", 1, 1, {"lr": 0.1}, 1)]
    assert store.evaluations()[0].where("odd").score == 0


def test_a_repeated_id_in_one_process_counts_once_with_a_warning():
    metric = ts.Accumulator(ClassificationEvaluator())
    metric.update([0, 1, 1], [0, 1, 0], ids=["a", "b", "a"])
    with pytest.warns(ts.TruthsetWarning, match="Only the first of each counts: 'a'"):
        assert metric.compute()["accuracy"] == 1


def test_a_failed_compute_keeps_the_batches(tmp_path):
    class Flaky(DepthError):
        errors = [OSError("no route")]

        def evaluate_sample(self, *row):
            if self.errors:
                raise self.errors.pop()
            return super().evaluate_sample(*row)

    metric = ts.Accumulator(Flaky(), store=tmp_path / "store")
    metric.update([Guess([1])], [Depths([3])])
    with pytest.raises(UserCodeError, match="no route"):
        metric.compute()
    (tmp_path / "store").write_text("in the way")
    with pytest.raises(StoreError):
        metric.compute()
    (tmp_path / "store").unlink()
    assert metric.compute()["error"] == 2


def test_a_copy_has_the_batches():
    metric = ts.Accumulator(DetectionEvaluator(), store=ts.Store())
    metric.update([found()], [true()])
    numbers = metric.compute()
    for other in (copy.deepcopy(metric), pickle.loads(pickle.dumps(metric))):
        assert other.compute() == numbers


def test_it_needs_no_torch_and_another_process_slices_what_it_stored():
    metric = ts.Accumulator(SegmentationEvaluator(), store=ts.Store())
    metric.update([[[0, 1]], [[1, 1]]], [[[0, 1]]] * 2, metadata=[{"site": "a"}, {"site": "b"}])
    metric.compute()
    done = python(
        "-Werror",
        "-c",
        "import sys; sys.modules['torch'] = None; import truthset as ts\n"
        "metric = ts.Accumulator(ts.evaluators.ClassificationEvaluator())\n"
        "metric.update([1], [1]); part = ts.Store().evaluation('model').where('site = \\'b\\'')\n"
        "print([metric.compute()['accuracy'], part.score, part[0].sample.id])",
    )
    assert json.loads(done.stdout or "0") == [1, 0.25, 1], done.stderr
