import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from pydantic.dataclasses import dataclass

import truthset as ts
from truthset._experimental import instance_segmentation as polygons
from truthset._experimental import object_detection as boxes
from truthset._experimental.object_detection import (
    GroundTruth,
    Inference,
    Model,
    ObjectDetectionEvaluator,
    ThresholdConfiguration,
)
from truthset.analysis import compare
from truthset.annotation import (
    LabeledBoundingBox,
    LabeledPolygon,
    ScoredLabeledBoundingBox,
    ScoredLabeledPolygon,
)
from truthset.workflow import TestRun, define_workflow


def truth(x, label="car"):
    return LabeledBoundingBox((x, 0), (x + 1, 1), label)


def found(x, score, label="car"):
    return ScoredLabeledBoundingBox((x, 0), (x + 1, 1), label, score)


def suite_of(truths, **parts):
    """The first case has every image, and each other one the images with the given numbers."""
    pairs = [(boxes.TestSample(f"{n}.jpg", {"n": n}), one) for n, one in enumerate(truths)]
    members = {"all": range(len(pairs)), **parts}
    cases = [
        boxes.TestCase(name, test_samples=[pairs[n] for n in numbers])
        for name, numbers in members.items()
    ]
    return boxes.TestSuite("suite", test_cases=cases)


def run(suite, inferences, evaluator=None, name="model", **settings):
    model = Model(name, infer=lambda sample: inferences[sample.metadata["n"]])
    evaluator = evaluator or ObjectDetectionEvaluator([ThresholdConfiguration(**settings)])
    test_run = TestRun(model, suite, evaluator)
    test_run.run()
    return test_run.evaluations[0]


TRUTHS = [GroundTruth([truth(0), truth(2, "bus")]), GroundTruth([truth(0), truth(2)])]
INFERENCES = [
    Inference([found(0, 0.9), found(2, 0.85), found(8, 0.3, "bus")]),
    Inference([found(0, 0.8), found(5, 0.4)]),
]


def test_a_run_stores_metrics_for_the_suite_its_cases_classes_and_images():
    evaluation = run(suite_of(TRUTHS), INFERENCES)
    case = evaluation.cases["all"]
    assert case.labels["car"] == pytest.approx(
        {"nImages": 2, "Threshold": 0.8, "Objects": 3, "Inferences": 3, "TP": 2, "FN": 1, "FP": 1}
        | {"Precision": 2 / 3, "Recall": 2 / 3, "F1": 2 / 3, "AP": 5 / 9}
    )
    assert evaluation.metrics == pytest.approx(
        {"n_images": 2, "mean_AP": 5 / 18, "threshold": None}
    )
    assert [plot.title for plot in case.plots][-1] == "Confusion Matrix"
    query = (
        "SELECT sample.locator, metrics.Confused[1].score FROM samples WHERE metrics.has_Confused"
    )
    assert ts.Store().sql(query).fetchall() == [("0.jpg", 0.85)]


def test_a_case_with_one_of_the_suites_classes_keeps_the_first_cases_thresholds():
    inferences = [INFERENCES[0], Inference([found(0, 0.8), found(2, 0.1)])]
    inferences[0] = Inference([*inferences[0].bboxes, *(found(9, 0.5) for _ in range(9))])
    cars = run(suite_of(TRUTHS, cars=[1]), inferences).cases["cars"]
    assert (cars.labels["car"]["Threshold"], cars.metrics["TP"]) == (0.8, 1)


def test_labels_count_in_a_later_case_that_brings_a_second_class():
    evaluator, settings = ObjectDetectionEvaluator(), ThresholdConfiguration(0.5)
    rows = list(zip([boxes.TestSample("a")] * 2, TRUTHS, INFERENCES, strict=True))
    evaluator.compute_test_sample_metrics(boxes.TestCase("cars"), rows[1:], settings)
    [(_, metrics)] = evaluator.compute_test_sample_metrics(boxes.TestCase("b"), rows[:1], settings)
    assert (metrics.count_TP, metrics.count_Confused) == (1, 1)


class Interrupted(ObjectDetectionEvaluator):
    fails = True

    def compute_test_case_plots(self, *arguments):
        if self.fails:
            self.fails = False
            raise KeyboardInterrupt


@pytest.mark.parametrize("cls", [ObjectDetectionEvaluator, Interrupted])
def test_an_evaluator_keeps_nothing_from_the_last_model(cls):
    suite, evaluator = suite_of(TRUTHS), cls([ThresholdConfiguration()])
    try:
        run(suite, INFERENCES, evaluator)
    except KeyboardInterrupt:
        assert cls is Interrupted
    timid = [Inference([found(0, 0.2), found(2, 0.2, "bus")]), Inference([found(0, 0.2)])]
    second = run(suite, timid, evaluator, name="timid")
    for part in (second.cases["all"], second.where("true")):
        assert (part.metrics["TP"], part.labels["car"]["AP"]) == (3, pytest.approx(2 / 3))


def test_a_class_with_nothing_that_counts_stays_out_of_the_means():
    truths = [GroundTruth([truth(0), truth(2, "bus")]), GroundTruth([truth(0, "van")])]
    perfect = Inference([found(0, 0.9), found(2, 0.9, "bus"), found(4, 0.01, "tram")])
    inferences = [perfect, Inference([], ignored=True)]
    case = run(suite_of(truths), inferences, min_confidence_score=0.2).cases["all"]
    assert list(case.labels) == ["bus", "car", "tram", "van"]
    assert [case.metrics[name] for name in ("mean_AP", "macro_F1", "nIgnored")] == [1, 1, 1]


def test_average_precision_is_exact_with_many_close_scores():
    hits = [found(2 * n, 0.9999 - n * 1e-7) for n in range(300)]
    wrong = [found(-5, 0.999 - n * 1e-7) for n in range(300)] + [found(-5, 0.01)]
    truths = [GroundTruth([truth(2 * n) for n in range(300)])]
    assert run(suite_of(truths), [Inference(hits + wrong)]).metrics["mean_AP"] == pytest.approx(1)


def test_stored_runs_are_sliced_and_compared_with_declared_directions():
    suite, settings = suite_of(TRUTHS), {"threshold_strategy": 0.5, "multiclass": True}
    run(suite, INFERENCES, **settings)
    worse = run(suite, [Inference([])] * 2, name="worse", **settings)
    evaluator = ObjectDetectionEvaluator([ThresholdConfiguration(**settings)])
    stored = ts.Store().evaluation("model", evaluator=evaluator)
    assert stored.where("metadata.n = 1").metrics["micro_Recall"] == 0.5
    comparison = compare(stored.cases["all"], worse.cases["all"], metric="FN")
    assert comparison.lower_is_better
    assert not [warning for warning in comparison.warnings if "direction" in warning]


@pytest.mark.full
def test_a_run_opens_in_a_process_that_has_not_imported_the_workflow():
    run(suite_of(TRUTHS), INFERENCES)
    code = "import truthset as ts; print(ts.Store().evaluation('model')[0].ground_truth.n_bboxes)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2\n"


@dataclass(frozen=True)
class Occludable(LabeledBoundingBox):
    occluded: bool


@dataclass(frozen=True)
class Extended(GroundTruth):
    bboxes: list[Occludable]


def test_the_types_can_be_extended_into_a_workflow_of_ones_own():
    _, case_type, suite_type, model_type = define_workflow(
        "extended", boxes.TestSample, Extended, Inference
    )
    objects = Extended(bboxes=[Occludable((0, 0), (1, 1), "car", occluded=True)])
    case = case_type("all", test_samples=[(boxes.TestSample("a.jpg"), objects)])
    assert case.load_test_samples()[0][1].n_bboxes == 1
    model = model_type("blind", infer=lambda sample: Inference([]))
    evaluator = ObjectDetectionEvaluator([ThresholdConfiguration()])
    TestRun(model, suite_type("suite", test_cases=[case]), evaluator).run()
    assert ts.Store().sql("SELECT metrics.FN[1].occluded FROM samples").fetchall() == [(True,)]


def test_polygons_are_matched_by_their_own_area_and_ignored_ones_absorb_predictions():
    lower, upper = [(0, 0), (4, 0), (0, 4)], [(4, 4), (4, 0), (0, 4)]
    far = [(x + 9, y) for x, y in lower]
    objects = polygons.GroundTruth([LabeledPolygon(lower, "a")], [LabeledPolygon(far, "a")])
    case = polygons.TestCase("all", test_samples=[(polygons.TestSample("a.jpg"), objects)])
    predicted = [ScoredLabeledPolygon(points, "a", 0.9) for points in (upper, far)]
    model = polygons.Model("m", infer=lambda sample: polygons.Inference(predicted))
    evaluator = polygons.InstanceSegmentationEvaluator([polygons.EvaluatorConfiguration(0.5)])
    TestRun(model, polygons.TestSuite("suite", test_cases=[case]), evaluator).run()
    metrics = ts.Store().evaluation("m").cases["all"].metrics
    assert [metrics[name] for name in ("TP", "FP", "FN")] == [0, 1, 1]


@pytest.mark.parametrize(
    "settings",
    [
        {"threshold_strategy": "f1-optimal"},
        {"threshold_strategy": 50},
        {"iou_threshold": 50},
        {"min_confidence_score": float("nan")},
        {"multiclass": "no"},
    ],
)
def test_an_invalid_setting_is_refused_by_name(settings):
    with pytest.raises(ts.TruthsetError, match=f"ThresholdConfiguration: {next(iter(settings))}"):
        ThresholdConfiguration(**settings)


def test_settings_are_recorded_as_plain_floats():
    settings = ThresholdConfiguration(np.float32(0.5), 1, 0)
    assert repr(dataclasses.astuple(settings)) == "(0.5, 1.0, 0.0, None)"


def test_a_run_with_no_configuration_says_how_to_give_one():
    with pytest.raises(ts.TruthsetError, match=r"configurations=\[ThresholdConfiguration\(\)\]"):
        run(suite_of(TRUTHS), INFERENCES, ObjectDetectionEvaluator())
