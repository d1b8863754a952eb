import logging

import numpy as np
import pytest
from sklearn.metrics import roc_curve

import truthset as ts
from truthset._experimental.classification import utils as plots
from truthset._experimental.object_detection import utils as curves
from truthset._experimental.workflow.thresholded import ThresholdedMetrics
from truthset._utils import log
from truthset.annotation import BoundingBox, Label, ScoredBoundingBox, ScoredLabel
from truthset.metrics import match_inferences


@pytest.mark.parametrize("seed", range(20))
def test_roc_curves_with_equal_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    is_true, scores = np.append([True, False], rng.random(20) < 0.5), rng.integers(0, 9, 22) / 8
    truths = [Label("a") if one else None for one in is_true]
    [curve] = plots.compute_roc_curves(truths, [[ScoredLabel("a", one)] for one in scores]).curves
    assert [curve.x, curve.y] == [rates.tolist() for rates in roc_curve(is_true, scores)[:2]]


def test_a_histograms_range_holds_every_value_in_bins_of_one_width():
    for score in np.arange(101) / 100:
        for values in ([score], [score, 1], [0, score]):
            low, high, bins = span = plots.get_histogram_range(values)
            assert (high - low) / bins == pytest.approx(0.02)
            assert sum(plots.create_histogram(values, span).frequency) == len(values)


def test_a_case_with_too_few_samples_gets_an_empty_histogram_and_no_other_plot():
    assert plots.create_histogram(values=[], range=(0, 1, 2)).frequency == [0, 0]
    assert plots.get_histogram_range([]) is None
    assert plots.compute_confusion_matrix(["a"], ["a"]) is None
    assert plots.compute_roc_curves([Label("a")] * 3, [SCORED] * 3) is None
    assert plots.compute_threshold_curves([], []) is None


SCORED = [ScoredLabel("a", 0.5), ScoredLabel("b", 0.5)]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (plots.get_histogram_range, ([0.5, 70],), "not 70"),
        (plots.get_histogram_range, ([0.5, float("nan")],), "not nan"),
        (plots.compute_confusion_matrix, (["a", "b"], ["a"]), "2 ground truths and 1 inference"),
        (plots.compute_roc_curves, ([None] * 3, [SCORED]), "3 ground truths and 1 inference"),
        (plots.compute_threshold_curves, ([None, None], SCORED), "one label: 'a', 'b'"),
    ],
)
def test_wrong_input_gives_no_plot_and_a_warning_at_the_call(function, arguments, message):
    with pytest.warns(ts.TruthsetWarning, match=message) as caught:
        assert function(*arguments) is None
    assert caught[0].filename == __file__


def test_a_histogram_says_what_it_leaves_out():
    with pytest.warns(ts.TruthsetWarning, match="1 value outside"):
        assert plots.create_histogram([0.1, 0.9], (0, 0.5, 2)).frequency == [1, 0]


@pytest.mark.parametrize("span", [None, (0, 1), (1, 0, 5), (0, 1, 0), (0, "1", 5)])
def test_an_invalid_range_is_refused(span):
    with pytest.raises(ts.TruthsetError, match="range cannot be"):
        plots.create_histogram([0.5], span)


def test_the_lowest_of_the_best_thresholds_is_chosen():
    truths = [BoundingBox((x, 0), (x + 1, 1)) for x in (0, 2)]
    scores = {0: 0.9, 5: 0.8, 7: 0.7, 2: 0.6}
    found = [ScoredBoundingBox((x, 0), (x + 1, 1), score) for x, score in scores.items()]
    matches = [match_inferences(truths, found)]
    assert curves.compute_optimal_f1_threshold(matches) == 0.6
    curve = curves.compute_pr_curve(matches)
    assert curves.compute_average_precision(curve.y, curve.x) == 0.75
    with pytest.raises(ts.TruthsetError, match="a list with the result of match_inferences"):
        curves.compute_pr_curve(matches[0])


def test_average_precision_refuses_unequal_lengths_and_nan():
    with pytest.raises(ValueError, match="differ in length: 2 and 1"):
        curves.compute_average_precision([1, 1], [1])
    with pytest.raises(ts.TruthsetError, match="recalls cannot be"):
        curves.compute_average_precision([1], [float("nan")])


def test_the_other_paths_that_kolenas_examples_import(caplog):
    assert ThresholdedMetrics is ts.workflow.ThresholdedMetrics
    with caplog.at_level(logging.INFO, "truthset"):
        log.info("100% done")
        log.warn("careful")
    assert caplog.messages == ["100% done", "careful"]
    assert list(log.progress_bar(iter("ab"), total=2, unit="image")) == ["a", "b"]
