import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import truthset as ts
from support import highway
from truthset.annotation import BoundingBox, LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator
from truthset.matching import iou, match

METHODS = ["greedy", "optimal", "pascal"]


def true(left, right, label="car", **flags):
    return LabeledBoundingBox((left, 0), (right, 1), label, **flags)


def found(left, right, score=0.5, label="car"):
    return ScoredLabeledBoundingBox((left, 0), (right, 1), label, score)


def targets_taken(sources, targets, **options):
    matches = match(sources, targets, **options)[: len(sources)]
    return [next((n for n, t in enumerate(targets) if t is one.target), None) for one in matches]


def test_the_three_rules_differ_when_the_best_target_is_taken():
    sources, targets = [found(0, 10, 0.8), found(1, 11, 0.9)], [true(0, 10), true(3, 13)]
    assert targets_taken(sources, targets, method="greedy") == [1, 0]
    assert targets_taken(sources, targets, method="pascal") == [None, 0]
    assert targets_taken(sources, targets, method="optimal") == [0, 1]


def test_ties_go_to_the_earlier_source_and_to_each_rules_own_target():
    assert targets_taken([found(0, 1), found(0, 1)], [true(0, 1)]) == [0, None]
    assert targets_taken([found(0, 1)], [true(0, 1), true(0, 1)], method="greedy") == [1]
    assert targets_taken([found(0, 1)], [true(0, 1), true(0, 1)], method="pascal") == [0]


@pytest.mark.parametrize("method", METHODS)
def test_the_threshold_is_inclusive(method):
    assert targets_taken([found(0, 1)], [true(0, 2)], method=method) == [0]
    assert targets_taken([found(0, 1)], [true(0, 2)], method=method, threshold=0.5001) == [None]
    assert targets_taken([found(5, 6)], [true(0, 2)], method=method, threshold=0) == [0]


@pytest.mark.parametrize("method", METHODS)
def test_affinity_is_geometry_and_score_weighs_the_label(method):
    bus, car = found(0, 4, label="bus"), true(0, 5)
    assert match([bus], [car], method=method) == [
        ts.Match(bus, None, 0, 0),
        ts.Match(None, car, 0, 0),
    ]
    assert match([bus], [car], method=method, by_label=False) == [ts.Match(bus, car, 0.8, 0)]
    assert match([bus], [BoundingBox((0, 0), (5, 1))], method=method)[0].score == 0.8


@pytest.mark.parametrize("method", METHODS)
def test_ignored_regions_and_crowds_excuse_any_number(method):
    for targets, ignored in (([true(0, 90, crowd=True)], []), ([], [BoundingBox((0, 0), (3, 1))])):
        matches = match(
            [found(0, 2), found(1, 3), found(95, 99)], targets, ignored=ignored, method=method
        )
        assert [one.status for one in matches] == ["ignored", "ignored", "false_positive"]


def test_only_pascal_lets_an_ignored_object_win_over_a_real_one():
    sources, targets = [found(0, 10)] * 2, [true(0, 10, ignore=True), true(0, 8)]
    assert targets_taken(sources, targets, method="pascal") == [0, 0]
    assert targets_taken(sources, targets, method="greedy") == [1, 0]


@pytest.mark.parametrize("method", METHODS)
def test_any_items_and_any_affinity_will_do(method):
    matches = match(
        [1, 9, 20], [10, 2], affinity=lambda a, b: -abs(a - b), threshold=-1, method=method
    )
    assert [(one.source, one.target) for one in matches] == [(1, 2), (9, 10), (20, None)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "best"}, "method cannot be 'best'"),
        ({"affinity": "iou"}, "affinity cannot be 'iou'"),
        ({"affinity": lambda a, b: np.ones(2)}, "not a finite number"),
        ({"threshold": math.nan}, "threshold cannot be nan"),
        ({"affinity": lambda a, b: math.nan}, "is nan, not a finite number"),
        ({"affinity": lambda a, b: None}, "is None, not a finite number"),
        ({"ignored": true(0, 1)}, "ignored cannot be LabeledBoundingBox"),
    ],
)
def test_wrong_arguments_are_refused(options, words):
    with pytest.raises(ts.TruthsetError, match=words):
        match([found(0, 1)], [true(0, 1)], **options)


spans = st.tuples(st.integers(0, 4), st.integers(5, 9))
sources = st.lists(
    st.builds(lambda span, score: found(*span, score), spans, st.sampled_from([0.1, 0.9])),
    max_size=4,
)
targets = st.lists(spans.map(lambda span: true(*span)), max_size=4)


@given(sources, targets, st.sampled_from(METHODS))
def test_each_item_is_in_exactly_one_match(sources, targets, method):
    matches = match(sources, targets, method=method)
    held = Counter(id(item) for one in matches for item in (one.source, one.target) if item)
    assert held == Counter(map(id, sources + targets))
    assert matches == match(sources, targets, method=method, affinity=lambda a, b: iou(a, b))


@given(sources, targets)
def test_optimal_equals_the_best_of_all_assignments(sources, targets):
    def worth(source, target):
        return iou(source, target) if target and iou(source, target) >= 0.5 else 0

    orders = itertools.permutations(targets + [None] * len(sources), len(sources))
    best = max(sum(map(worth, sources, order)) for order in orders)
    assert sum(one.affinity for one in match(sources, targets, method="optimal")) == pytest.approx(
        best
    )


def test_greedy_gives_the_detection_evaluators_matches():
    evaluation = ts.evaluate(*highway(80)[::-1], DetectionEvaluator())
    assert np.sum([len(one.matches) for one in evaluation]) > 100
    for one in evaluation:
        assert match(one.inference.objects, one.ground_truth.objects) == one.matches


def test_a_wrapped_annotation_keeps_its_label_and_score():
    @dataclass(frozen=True)
    class Wrapped(ts.DataObject):
        box: BoundingBox

    sources = map(Wrapped, [found(0, 1, 1, "bus"), found(0, 1, 0.1), found(0, 1, 0.9)])
    matches = match(sources, [Wrapped(true(0, 1))], affinity=lambda a, b: iou(a.box, b.box))
    assert [one.target is not None for one in matches] == [False, False, True]
