"""The settings of `match`, and of the sound, scene-graph, segmentation and novelty evaluators."""

import functools
import operator
import subprocess
import sys
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

from truthset import evaluators
from truthset.matching import match
from truthset.scene_graph import match_boxes, recall
from truthset.sound import match_geometries
from truthset_schemas.errors import ParameterError

SOUND, GRAPH = evaluators.SoundEventEvaluator, evaluators.SceneGraphEvaluator


@pytest.mark.parametrize(
    ("evaluator", "name", "given", "recorded"),
    [
        (SOUND, "freq_buffer", 100, 100.0),
        (SOUND, "time_buffer", False, 0.0),
        (SOUND, "collar", Fraction(1, 4), 0.25),
        (SOUND, "dtc", 1, 1.0),
        (SOUND, "offset_share", None, None),
        (SOUND, "families", "event", ["event"]),
        (SOUND, "families", {"event", "segment"}, ["segment", "event"]),
        (GRAPH, "k", np.array([5, 2, 5]), [2, 5]),
        (GRAPH, "k", 7, [7]),
        (GRAPH, "relative_k", 2, [2.0]),
        (GRAPH, "relative_k", (), []),
        (evaluators.SegmentationEvaluator, "ignore_value", np.uint8(9), 9),
        (evaluators.SegmentationEvaluator, "ignore_value", None, None),
        (evaluators.NoveltyEvaluator, "unknown_column", np.int64(3), 3),
    ],
)
def test_a_setting_is_recorded_in_one_form(evaluator, name, given, recorded):
    configuration = evaluator(**{name: given}).configuration
    assert repr(configuration[name]) == repr(recorded)
    assert evaluator.from_configuration(configuration).configuration == configuration


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (SOUND, "collar", "0.1"),
        (SOUND, "offset_share", float("inf")),
        (SOUND, "segment_length", 0),
        (SOUND, "families", ["events"]),
        (SOUND, "window_hop", 1),
        (GRAPH, "k", []),
        (GRAPH, "k", 1.5),
        (GRAPH, "relative_k", [0]),
        (GRAPH, "iou_threshold", float("nan")),
        (GRAPH, "geometry", "polygon"),
        (evaluators.SegmentationEvaluator, "ignore_value", 2.5),
        (evaluators.NoveltyEvaluator, "unknown_column", 0),
        (evaluators.NoveltyEvaluator, "baseline", {}),
        (functools.partial(match, [], [], distance=operator.sub), "threshold", -1),
        (functools.partial(match_geometries, [], []), "scores", [1]),
        (functools.partial(recall, 1, False, [], []), "num_predicates", 0),
        (functools.partial(match_boxes, [], [], [], []), "min_thresh", 1.5),
        (functools.partial(match, [], []), "affinity", "iou"),
        (functools.partial(match, [], []), "distance", 1),
    ],
)
def test_an_invalid_setting_is_named(function, name, value):
    with pytest.raises(ParameterError) as raised:
        function(**{name: value})
    assert raised.value.parameter == name


def test_a_boolean_affinity_takes_a_boolean_threshold():
    matches = match(["a", "b"], ["b"], affinity=operator.eq, threshold=True)
    assert [pair.status for pair in matches] == ["false_positive", "matched"]


def test_an_affinity_is_called_as_given_even_if_it_looks_like_an_array():
    affinity = mock.Mock(return_value=1.0)  # It has every attribute, `tolist` among them.
    assert [pair.status for pair in match([1], [2], affinity=affinity)] == ["matched"]


def test_matching_boxes_at_another_threshold_does_not_import_pydantic():
    code = (
        "import sys; from truthset.scene_graph import match_boxes\n"
        "assert match_boxes([[0, 0, 2, 2]], [[0, 0, 2, 1]], [0], [0], 0.6).tolist() == [-1]\n"
        "assert 'pydantic' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
