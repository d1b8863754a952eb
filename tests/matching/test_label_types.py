"""Labels and scores count alike whatever type a detector gives them in."""

import enum
import json
import math
import random
from dataclasses import dataclass, make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import truthset as ts
from truthset import analysis
from truthset.annotation import BoundingBox
from truthset.evaluators import DetectionEvaluator
from truthset.formats import write_coco
from truthset.matching import match


class Digit(enum.Enum):
    ONE, TWO = 1, 2


NUMBERS = [int, str, float, Digit, np.int64, np.uint8, np.float32, np.array]


def statuses(predicted, true):
    sides = [SimpleNamespace(label=predicted)], [SimpleNamespace(label=true)]
    return [one.status for one in match(*sides, affinity=lambda *_: 1.0)]


def stored_labels(one):
    class Fixed(ts.Evaluator):
        def evaluate_sample(self, *row):
            return ts.SampleResult([one])

    case = ts.TestCase("c", [(ts.Text("a"), ts.GroundTruth())])
    ts.evaluate(ts.Predictions("m", [ts.Inference()]), case, Fixed(), store=ts.Store())
    return ts.Store().sql("SELECT source_label, target_label FROM matches").fetchall()[0]


def own_types(kind):
    def own(name, base, **fields):
        return make_dataclass(name, fields.items(), bases=(base,), frozen=True)

    box = own("Box", BoundingBox, label=kind, score=float)
    truth = own("Truth", ts.GroundTruth, boxes=list[box])
    return box, truth, own("Found", ts.Inference, boxes=list[box])


@pytest.mark.parametrize("first", NUMBERS)
def test_a_class_number_is_the_same_class_in_any_type(first):
    for second in NUMBERS:
        assert statuses(first(1), second(1)) == ["matched"]
        assert statuses(first(1), second(2)) == ["false_positive", "false_negative"]


@pytest.mark.parametrize(("one", "other"), [(1.5, 2.5), (("a", 1), ("a", 2)), (np.True_, False)])
def test_labels_of_other_types_are_told_apart(one, other):
    assert statuses(one, one) == ["matched"]
    assert statuses(one, other) == ["false_positive", "false_negative"]


@pytest.mark.parametrize("none", [None, math.nan, np.float32("nan")])
def test_a_missing_label_matches_any(none):
    assert statuses(none, 1) == ["matched"]


@pytest.mark.parametrize("number", [float, np.float16, np.float32, np.array])
def test_the_higher_score_chooses_first(number):
    low, high = SimpleNamespace(score=number(0.25)), SimpleNamespace(score=number(0.75))
    matches = match([low, high], [SimpleNamespace()], affinity=lambda *_: 1.0)
    assert [one.status for one in matches] == ["false_positive", "matched"]


@pytest.mark.full
def test_tensors_are_labels_and_scores():
    import torch

    labels, scores = torch.tensor([2.0, 1.0, 1.0]), torch.tensor([0.9, 0.1, 0.5])
    found = [SimpleNamespace(label=a, score=b) for a, b in zip(labels, scores, strict=True)]
    matches = match(found, [SimpleNamespace(label=1)], affinity=lambda *_: 1.0)
    assert [one.status for one in matches] == ["false_positive", "false_positive", "matched"]


@pytest.mark.parametrize(
    ("kind", "labels", "names"),
    [
        (float, [1.0, 2.0], ["1", "2"]),
        (float, [1.5, 2.0], ["1.5", "2"]),
        (tuple[str, int], [("a", 1), ("a", 2)], ["('a', 1)", "('a', 2)"]),
    ],
)
def test_boxes_of_the_wrong_class_are_wrong(kind, labels, names):
    box, truth, found = own_types(kind)

    def boxes(labels):
        return [box((10 * at, 0), (10 * at + 9, 9), label, 1.0) for at, label in enumerate(labels)]

    case = ts.TestCase("c", [(ts.Image("a.jpg"), truth(boxes(labels)))])
    right, swapped = (
        ts.evaluate(ts.Predictions("m", [found(boxes(order))]), case, DetectionEvaluator())
        for order in (labels, labels[::-1])
    )
    assert (right.score, swapped.score) == (pytest.approx(1), 0)
    assert list(right.labels) == names


def test_float_labels_get_all_that_integers_get(tmp_path):
    def everything(kind):
        (box, truth, found), dice = own_types(kind), random.Random(0)

        def boxes():
            corners = [((10 * at, 0), (10 * at + 9, 9)) for at in range(4)]
            return [box(*pair, kind(dice.randrange(3)), dice.random()) for pair in corners]

        images = [ts.Image(f"{number}.jpg", width=40, height=9) for number in range(20)]
        case = ts.TestCase("c", [(image, truth(boxes())) for image in images])
        predictions = ts.Predictions("m", [found(boxes()) for _ in images])
        store = ts.Store(tmp_path / kind.__name__)
        scored = ts.evaluate(predictions, case, DetectionEvaluator(), store=store)
        mended = analysis.apply_label_errors(scored, analysis.label_errors(scored))
        write_coco(case, store.path / "truth.json")
        return [
            scored.metrics,
            scored.labels,
            [[one.label for one in truth.boxes] for _, truth in mended],
            analysis.operating_point(scored, {kind(n): n / 4 for n in range(3)}).labels,
            store.sql("SELECT source_label, target_label FROM matches ORDER BY ALL").fetchall(),
            store.sql("SELECT label FROM true_objects ORDER BY ALL").fetchall(),
            json.loads((store.path / "truth.json").read_text())["categories"],
        ]

    assert everything(float) == everything(int)


@pytest.mark.parametrize("number", NUMBERS)
def test_a_matchs_own_labels_are_stored_as_text(number):
    assert stored_labels(ts.Match("a", "b", labels=(number(1), number(2)))) == ("1", "2")


@dataclass(frozen=True)
class Tagged(ts.DataObject):
    label: float


@pytest.mark.parametrize(
    ("source", "target", "labels"),
    [
        (np.int64(1), np.int64(2), ("1", "2")),
        (Tagged(1.0), Tagged(2.0), ("1", "2")),
        (1.0, 2.0, (None, None)),  # These are amounts, as in regression.
        (Tagged(1.2), Tagged(1.3), (None, None)),
    ],
)
def test_the_labels_of_a_matchs_items(source, target, labels):
    assert stored_labels(ts.Match(source, target)) == labels


@pytest.mark.parametrize("predicted", [3.9, 4.0])
def test_a_regression_target_named_label_is_no_class(predicted):
    class Close(ts.Evaluator):
        measures = {"precision": ts.measures.Precision()}

        def evaluate_sample(self, sample, truth, inference):
            return ts.SampleResult([ts.Match(inference, truth, affinity=1.0, score=0.8)])

    truth, found = (
        make_dataclass(f"Rating{base.__name__}", [("label", float)], bases=(base,), frozen=True)
        for base in (ts.GroundTruth, ts.Inference)
    )
    case = ts.TestCase("c", [(ts.Text("a"), truth(3.0))])
    evaluation = ts.evaluate(ts.Predictions("m", [found(predicted)]), case, Close())
    assert (evaluation.metrics["precision"], list(evaluation.labels)) == (1, [])


@pytest.mark.parametrize("labels", ["ab", ("a",), ("a", "b", "c"), 3, {"a", "b"}])
def test_a_match_takes_a_pair_of_labels(labels):
    with pytest.raises(ts.TruthsetError, match=r"Match.labels cannot be .*the source's"):
        ts.Match("a", "b", labels=labels)
