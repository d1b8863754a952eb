"""`merge_classes` and `min_area` give the numbers of labels that were edited to the same end."""

import contextlib
import io
from dataclasses import dataclass, replace

import numpy as np
import pytest

import truthset as ts
from support import highway, score_coco
from truthset import analysis
from truthset.annotation import LabelMap, ScoredLabel
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator, SegmentationEvaluator
from truthset.testing import check_evaluator
from truthset_schemas.errors import InputError

MERGES = {"big": ["van", "bus"]}
RENAMED = {"van": "big", "bus": "big"}
BY_WEATHER = """
    WITH groups AS (SELECT evaluation_id, sample_id, sample.weather AS slice FROM samples)
    SELECT slice, label, name, value FROM metrics_by('groups')
"""


def renamed(holder):
    boxes = [replace(box, label=RENAMED.get(box.label, box.label)) for box in holder.objects]
    return replace(holder, objects=boxes)


def everything(evaluation):
    fog = evaluation.where("weather = 'fog'")
    return [
        (
            part.metrics,
            part.labels,
            analysis.error_types(part),
            analysis.confusion_matrix(part).cells,
            analysis.label_errors(part),
            analysis.where_objects(part, "label = 'big' AND width > 50").metrics,
            analysis.interval(part, draws=20).low,
        )
        for part in (evaluation, fog)
    ]


def assert_sql_agrees(evaluation):
    slices, rows = evaluation.by("weather"), evaluation.sql(BY_WEATHER).fetchall()
    for weather, label, name, value in rows:
        part = slices[weather]
        assert value == pytest.approx((part.metrics if label is None else part.labels[label])[name])
    assert {label for _, label, *_ in rows} == {None, *evaluation.labels}


@pytest.mark.filterwarnings("ignore:.* its interval is rough")
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.full)])
def test_detection_is_as_on_renamed_labels_with_a_range_of_areas(seed, tmp_path):
    case, predictions = highway(seed=seed)
    evaluator = DetectionEvaluator(merge_classes=MERGES, min_area=1500)
    ts.evaluate(predictions, case, evaluator, store=tmp_path)
    stored = ts.Store(tmp_path).evaluation("detector")
    ranges = {
        "all": (1500, 1e10),
        "small": (-2, -1),
        "medium": (1500, 96**2),
        "large": (96**2, 1e10),
    }
    expected = ts.evaluate(
        ts.Predictions("edited", map(renamed, predictions)),
        ts.TestCase("edited", [(sample, renamed(truth)) for sample, truth in case]),
        DetectionEvaluator(area_ranges=ranges),
    )
    assert everything(stored) == everything(expected)
    assert set(stored.labels) == {"big", "car"}
    assert_sql_agrees(stored)
    assert stored.configuration["merge_classes"] == {"big": ["bus", "van"]}
    assert stored.configuration["min_area"] == 1500


def test_a_subclass_that_scores_sample_by_sample_keeps_the_merged_classes():
    class OneByOne(DetectionEvaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            result = super().evaluate_sample(sample, ground_truth, inference)
            return replace(result, matches=[replace(match) for match in result.matches])

    case, predictions = highway(15)
    plain, own = (
        ts.evaluate(predictions, case, cls(merge_classes=MERGES))
        for cls in (DetectionEvaluator, OneByOne)
    )
    assert own.labels == plain.labels
    assert analysis.error_types(own) == analysis.error_types(plain)
    assert DetectionEvaluator(merge_classes=MERGES).aggregate(list(plain)) == plain.metrics
    check_evaluator(DetectionEvaluator(merge_classes=MERGES, min_area=900), predictions, case)


def test_min_area_is_pycocotools_lower_end_of_the_range_of_all_areas(tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def entries(holders):
        for image, holder in enumerate(holders):
            for box in holder.objects:
                shape = {"bbox": [*box.top_left, box.width, box.height], "area": box.area}
                yield {
                    "image_id": image,
                    "category_id": 1,
                    "score": getattr(box, "score", 0),
                } | shape

    case, predictions = highway()
    objects = enumerate(entries(truth for _, truth in case), 1)
    truth = {
        "info": {},
        "images": [{"id": image} for image in range(len(case))],
        "annotations": [entry | {"id": number, "iscrowd": 0} for number, entry in objects],
        "categories": [{"id": 1, "name": "thing"}],
    }
    ours = score_coco(tmp_path, truth, list(entries(predictions)), min_area=2000, thresholds=[0.5])
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = COCO(tmp_path / "gt.json")
        peer = COCOeval(dataset, dataset.loadRes(str(tmp_path / "pred.json")), "bbox")
        peer.params.areaRng[0][0] = 2000
        for step in (peer.evaluate, peer.accumulate, peer.summarize):
            step()
    assert ours.score == pytest.approx(peer.stats[1], abs=1e-12)


def test_min_area_is_refused_for_objects_that_have_no_area():
    @dataclass(frozen=True)
    class Spot(ts.DataObject):
        x: float
        score: float = 1

    @dataclass(frozen=True)
    class Spots(ts.GroundTruth, ts.Inference):
        spots: list[Spot]

    evaluator = DetectionEvaluator(distance=lambda a, b: abs(a.x - b.x), thresholds=[1], min_area=4)
    with pytest.raises(InputError, match="min_area needs objects"):
        evaluator.evaluate_sample(ts.Text("a"), Spots([Spot(1)]), Spots([Spot(1)]))


@dataclass(frozen=True)
class Day(ts.Text):
    weather: str


def classified(truths, outputs, labels=None, **settings):
    @dataclass(frozen=True)
    class Truth(ts.GroundTruth):
        label: list[str] if isinstance(truths[0], list) else str

    kinds = {dict: dict[str, float], tuple: list[float], list: list[ScoredLabel], str: str}

    @dataclass(frozen=True)
    class Output(ts.Inference):
        prediction: kinds[type(outputs[0])]

    pairs = [(Day(str(at), "fs"[at % 2]), Truth(label)) for at, label in enumerate(truths)]
    case, found = ts.TestCase("c", pairs, labels=labels), ts.Predictions("m", map(Output, outputs))
    return ts.evaluate(found, case, ClassificationEvaluator(**settings))


NAMES = ["bus", "car", "van", "cab"]
FORMS = {
    "dicts": lambda row: dict(zip(NAMES, row, strict=True)),
    "vectors": tuple,
    "lists": lambda row: list(map(ScoredLabel, NAMES, row)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("multilabel", [False, True])
def test_probabilities_are_added_unless_a_sample_can_have_several_classes(form, multilabel):
    random = np.random.default_rng(3)
    scores = random.multinomial(16, [0.25] * 4, 30) / (8 + 8 * (not multilabel))
    scores = scores.clip(0, 1).tolist()
    truths = [random.choice(NAMES, 1 + multilabel, replace=False).tolist() for _ in scores]
    edited = [list(dict.fromkeys(RENAMED.get(name, name) for name in row)) for row in truths]
    if not multilabel:
        truths, edited = ([name for (name,) in side] for side in (truths, edited))
    combine = max if multilabel else sum
    merged = [(combine([bus, van]), car, cab) for bus, car, van, cab in scores]
    ours = classified(truths, list(map(FORMS[form], scores)), NAMES, merge_classes=MERGES, top_k=2)
    expected = classified(edited, merged, ["big", "car", "cab"], top_k=2)
    assert (ours.metrics, ours.labels) == (expected.metrics, expected.labels)
    assert ours.where("weather = 'f'").metrics == expected.where("weather = 'f'").metrics
    errors = (
        [(e.sample_id, e.type, e.score) for e in analysis.label_errors(side)]
        for side in (ours, expected)
    )
    assert next(errors) == next(errors)
    assert_sql_agrees(ours)


def test_merging_can_make_a_task_binary_or_fit_a_coarser_model():
    scores = [(0.2, 0.6, 0.2), (0.1, 0.8, 0.1), (0.3, 0.4, 0.3)]
    binary = classified(
        NAMES[:3], scores, NAMES[:3], merge_classes=MERGES, positive_label="big", threshold=0.4
    )
    assert (binary.score, binary.metrics["true_positives"]) == (1, 2)
    assert classified(NAMES[:3], ["big", "car", "big"], NAMES, merge_classes=MERGES).score == 1


def test_logits_are_not_added():
    with pytest.warns(ts.TruthsetWarning, match="took the highest"):
        assert classified(["car"], [(2.0, 3.0, 2.0)], NAMES[:3], merge_classes=MERGES).score == 1


def test_segmentation_is_as_on_repainted_masks():
    @dataclass(frozen=True)
    class Painted(ts.GroundTruth, ts.Inference):
        mask: LabelMap

    def scored(masks, names, **settings):
        true, found = ([Painted(LabelMap.from_array(one, names)) for one in side] for side in masks)
        case = ts.TestCase("c", [(Day(str(at), "fs"[at % 2]), one) for at, one in enumerate(true)])
        return ts.evaluate(ts.Predictions("m", found), case, SegmentationEvaluator(**settings))

    masks = np.random.default_rng(0).integers(0, 3, (2, 6, 5, 5))
    swapped = scored([masks[0], 2 - masks[0]], NAMES[:3], merge_classes=MERGES)
    assert (swapped.score, swapped.warnings) == (1, [])
    ours, expected = (
        scored(masks, NAMES[:3], merge_classes=MERGES),
        scored(masks % 2, ["big", "car"]),
    )
    assert (ours.metrics, ours.labels) == (expected.metrics, expected.labels)
    assert_sql_agrees(ours)


def test_other_benchmarks_rules_merge_classes_unless_they_are_federated():
    case, predictions = highway(10)
    ours = ts.evaluate(predictions, case, DetectionEvaluator(rules="voc12", merge_classes=MERGES))
    expected = ts.evaluate(
        ts.Predictions("edited", map(renamed, predictions)),
        ts.TestCase("edited", [(sample, renamed(truth)) for sample, truth in case]),
        DetectionEvaluator(rules="voc12"),
    )
    assert ours.labels == expected.labels
    with pytest.raises(InputError, match="merge_classes cannot be used under LVIS's rules"):
        DetectionEvaluator(rules="lvis", merge_classes=MERGES)


def test_a_misspelt_class_is_reported():
    case, predictions = highway(5)
    with pytest.warns(ts.TruthsetWarning, match="has 'Van', which no label or prediction has"):
        ts.evaluate(predictions, case, DetectionEvaluator(merge_classes={"big": ["Van", "bus"]}))


@pytest.mark.parametrize(
    "cls", [DetectionEvaluator, ClassificationEvaluator, SegmentationEvaluator]
)
def test_merges_that_contradict_themselves_are_refused_and_none_is_not_recorded(cls):
    for merges, message in [
        ({"a": ["x"], "b": ["x"]}, "'x' under both 'a' and 'b'"),
        ({"a": ["x"], "b": ["a"]}, "makes 'a', and also merges it into 'b'"),
        ({"a": []}, "no classes under 'a'"),
        ({"a": [None]}, "None for a class"),
        (["a"], "it takes a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            cls(merge_classes=merges)
    assert not {"merge_classes", "min_area"} & cls(merge_classes={}).configuration.keys()
