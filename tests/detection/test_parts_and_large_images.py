"""Scoring in parts, and comparing only what can overlap, change no result."""

import pickle
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest
from benchmark_reference import Photo, own_types, random_images, random_lvis

import truthset as ts
from coco_reference import random_files
from support import write_json
from truthset import analysis
from truthset.annotation import (
    Annotation,
    BoundingBox,
    LabeledBoundingBox,
    LabeledBoundingBox3D,
    LabeledKeypoints,
    ScoredBoundingBox,
    ScoredLabeledBoundingBox,
    ScoredLabeledBoundingBox3D,
    ScoredLabeledKeypoints,
    ScoredLabeledRotatedBox,
)
from truthset.evaluators import DetectionEvaluator
from truthset.formats import read_coco, read_coco_predictions
from truthset.matching import iou
from truthset_evaluators.detection import ranking
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import Deferred
from truthset_schemas.columns.parts import chain
from truthset_schemas.part_warnings import joined_warnings
from truthset_schemas.results import BatchResult, Results, batch_parts

pytestmark = pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")


def from_files(make, geometry):
    def data(seed, folder):
        truth, results = make(seed, geometry)
        case = read_coco(write_json(folder / "gt.json", truth))
        return read_coco_predictions(write_json(folder / "pred.json", results), case), case

    return data


def from_objects(**options):
    return lambda seed, _: own_types(random_images(seed, **options))


@dataclass(frozen=True)
class Things(ts.GroundTruth):
    things: list[Annotation]


@dataclass(frozen=True)
class Seen(ts.Inference):
    things: list[Annotation]


def listed(*images):
    """Each image is its true objects and its predictions."""
    case = ts.TestCase("c", [(Photo(at), Things(true)) for at, (true, _) in enumerate(images)])
    return ts.Predictions("m", [Seen(found) for _, found in images]), case


def cuboids(seed, _):
    random = np.random.default_rng(seed)

    def some(cls, *score):
        places = random.integers(0, 4, (random.integers(9), 3)).tolist()
        return [cls(at, (2, 3, 2), (0, 0, at[0] / 3), "ab"[at[1] % 2], *score) for at in places]

    return listed(
        *((some(LabeledBoundingBox3D), some(ScoredLabeledBoundingBox3D, 0.5)) for _ in "abcdef")
    )


KINDS = {
    "box": (from_files(random_files, "box"), {"merge_classes": {"one": ["class 1", "class 99"]}}),
    "mask": (from_files(random_files, "mask"), {"geometry": "mask", "max_detections": [3]}),
    "keypoints": (from_files(random_files, "keypoints"), {"geometry": "keypoints"}),
    "lvis": (from_files(random_lvis, "box"), {"rules": "lvis"}),
    "voc": (from_objects(), {"rules": "voc12", "max_detections": [2]}),
    "dota": (from_objects(rotated=True), {"rules": "dota"}),
    "rotated": (from_objects(rotated=True), {"geometry": "rotated", "by_label": False}),
    "3d": (cuboids, {"geometry": "3d"}),
    "own": (from_objects(), {"affinity": iou}),
}


class Spy(ts.Evaluator):
    def evaluate_batch(self, batch):
        self.batch = batch
        return [ts.SampleResult()] * len(batch)


def batch_of(predictions, case):
    ts.evaluate(predictions, case, spy := Spy())
    return spy.batch


def in_parts(evaluator, batch, size):
    """The results of each part. Its inferences are encoded alone, so that layouts differ."""
    cuts = pairwise([*range(0, len(batch), size), len(batch)])
    parts = [Column.of(batch.inferences[start:stop]) for start, stop in cuts]
    batch = replace(batch, inferences=chain(parts))
    scorer = pickle.loads(pickle.dumps(evaluator.for_parts(batch)))
    return [scorer.evaluate_batch(part) for part in batch_parts(batch)]


@pytest.mark.parametrize("kind", KINDS)
def test_parts_have_the_results_and_the_warnings_of_the_whole(kind, tmp_path):
    data, settings = KINDS[kind]
    for seed, size in (3, 1), (4, 2):
        evaluator, batch = DetectionEvaluator(**settings), batch_of(*data(seed, tmp_path))
        whole, parts = evaluator.evaluate_batch(batch), in_parts(evaluator, batch, size)
        for name in ("matches", "scores", "metrics"):
            joined = [row for part in parts for row in getattr(part, name)]
            assert joined == list(getattr(whole, name))
        assert joined_warnings(text for part in parts for text in part.warnings) == whole.warnings


def test_aggregates_and_draws_read_only_four_columns_of_the_parts(monkeypatch):
    evaluator, read = DetectionEvaluator(), set()
    batch = batch_of(*own_types(random_images(0)))
    whole = evaluator.evaluate_batch(batch)

    def deferred(column):
        def child(path):
            (at,) = path
            read.add(column.layout.names[at])
            return column.array.field(at)

        return Deferred(len(column), column.layout, child)

    matches = chain([deferred(part.matches) for part in in_parts(evaluator, batch, 5)])
    bare = replace(batch, inferences=None)
    chained = BatchResult(bare, whole.scores, whole.metrics, whole.match_offsets, matches)
    keys = [MetricKey(name, label) for name in evaluator.measures for label in (None, "dog")]
    weights = np.random.default_rng(0).integers(0, 3, (4, 6))

    def answers(results):
        part = Results(results, np.arange(0, 12, 2))
        drawn = evaluator.make_resampler(part, keys)(weights).tobytes()
        return evaluator.aggregate(Results(results)), evaluator.aggregate_labels(part), drawn

    expected = answers(whole)
    monkeypatch.setattr("truthset_evaluators.detection.draws._ROWS_AT_ONCE", 9)
    assert answers(chained) == expected
    assert read == {"source_label", "target_label", "confidence", "state"}


CORNERS, FRACTIONS, POINTS = ((0, 0), (9, 9)), ((0, 0), (0.5, 0.5)), [(0, 0), (5, 5)]
CAR, SEEN_CAR = LabeledBoundingBox(*CORNERS, "car"), ScoredLabeledBoundingBox(*CORNERS, "car", 1)
SPECK = LabeledBoundingBox(*FRACTIONS, "car")
TURNED = ScoredLabeledRotatedBox([(0, 1), (1, 0), (2, 1), (1, 2)], "car", 1)
POSE = LabeledKeypoints(POINTS, "car", oks_sigmas=[0.5, 0.5])
KEYPOINTS = {"geometry": "keypoints"}


@pytest.mark.parametrize(
    ("settings", "images", "expected"),
    [
        ({}, [([CAR], []), ([], [SEEN_CAR])], None),
        ({}, [([], [SEEN_CAR])] * 2, "no class 'car', the label of 2 predictions"),
        ({}, [([CAR], []), ([], [ScoredBoundingBox(*CORNERS, 1)])], "sample 1 has no label"),
        ({"rules": "voc12"}, [([SPECK], []), ([], [SEEN_CAR])], None),
        ({"rules": "voc12"}, [([], []), ([SPECK], [])], "fractions of the image"),
        ({"geometry": "rotated"}, [([], [SEEN_CAR]), ([], [TURNED])], "no class 'car'"),
        ({"geometry": "rotated"}, [([CAR], []), ([], [SEEN_CAR])], "Seen.things has only upright"),
        (KEYPOINTS, [([POSE], []), ([], [ScoredLabeledKeypoints(POINTS, "car", 1)])], None),
        (KEYPOINTS, [([POSE], []), ([], [ScoredLabeledKeypoints(POINTS * 2, "car", 1)])], "4 keyp"),
        (
            KEYPOINTS,
            [([LabeledKeypoints([], "car")], []), ([POSE], [])],
            "has no keypoints, so it is ignored",
        ),
    ],
)
def test_what_depends_on_other_samples_is_judged_on_the_whole(settings, images, expected):
    evaluator, batch = DetectionEvaluator(**settings), batch_of(*listed(*images))

    def said(score):
        try:
            return joined_warnings(text for part in score() for text in part.warnings)
        except ts.TruthsetError as error:
            return [str(error)]

    messages = said(lambda: in_parts(evaluator, batch, 1))
    assert messages == said(lambda: [evaluator.evaluate_batch(batch)])
    assert expected in messages[-1] if expected else not messages


@pytest.mark.parametrize("thresholds", [None, [0, 0.4]])
@pytest.mark.parametrize("kind", KINDS)
def test_large_images_score_and_are_analysed_as_small_ones(kind, thresholds, tmp_path, monkeypatch):
    data, settings = KINDS[kind]

    def answers(seed):
        evaluator = DetectionEvaluator(**settings, thresholds=thresholds)
        evaluation = ts.evaluate(*data(seed, tmp_path), evaluator)
        return (
            [[(match, match.state) for match in result.matches] for result in evaluation],
            evaluation.warnings,
            analysis.error_types(evaluation),
            analysis.confusion_matrix(evaluation, confidence=0.3).cells,
            analysis.label_errors(evaluation, limit=None),
        )

    expected = answers(5)
    monkeypatch.setattr("truthset_evaluators.matching.pairs._MOST_PAIRS_IN_A_MATRIX", 3)
    assert answers(5) == expected


def test_a_list_of_bare_and_wrapped_boxes_is_refused_as_such():
    @dataclass(frozen=True)
    class Parked(ts.DataObject):
        box: LabeledBoundingBox

    @dataclass(frozen=True)
    class Mixed(ts.GroundTruth):
        cars: list[BoundingBox | Parked]

    case = ts.TestCase("c", [(Photo(0), Mixed([CAR, Parked(CAR)]))])
    evaluator = DetectionEvaluator(by_label=False)
    with pytest.raises(ts.TruthsetError, match=r"cars\[1\] of sample 0 holds its box in .* 'box'"):
        ts.evaluate(ts.Predictions("m", [Seen([SEEN_CAR])]), case, evaluator)


@pytest.mark.parametrize("spread", [1, 1e-6, 1e-13])
def test_scores_are_ranked_stably_however_close_they_are(spread):
    random, offsets = np.random.default_rng(0), np.array([0, 1, 50, 150, 3000])
    scores = random.choice([-0.0, 0.0, -np.inf, -0.5, 0.5, 0.5, 0.5], 3000)
    scores = np.where(scores == 0, scores, scores + random.integers(0, 900, 3000) / 900 * spread)
    order = np.arange(3000)
    ranking.sort_runs(order, offsets, scores)
    runs = np.repeat(np.arange(4), np.diff(offsets))
    assert order.tolist() == np.lexsort((-scores, runs)).tolist()
