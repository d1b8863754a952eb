"""Confusions, calibration, label errors and thresholds of classifiers."""

import dataclasses

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as peer

import truthset as ts
from truthset.analysis import (
    calibration,
    confusion_matrix,
    error_types,
    fit_thresholds,
    label_errors,
    operating_point,
)
from truthset.evaluators import ClassificationEvaluator

CLASSES = ["ant", "bee", "fly"]
KINDS = ["multiclass", "binary", "two columns", "multilabel"]
PLANTED = 5


def classify(truths, answers, rows=None, **options):
    def wrapped(base, name, values):
        kind = {dict: dict[str, float], list: list[str]}.get(type(values[0]), type(values[0]))
        cls = dataclasses.make_dataclass(base.__name__, [(name, kind)], bases=(base,), frozen=True)
        return [cls(values[row]) for row in rows or range(len(values))]

    samples = [ts.Text(str(row)) for row in rows or range(len(truths))]
    name = {dict: "scores", float: "score", str: "label"}[type(answers[0])]
    pairs = zip(samples, wrapped(ts.GroundTruth, "label", truths), strict=True)
    return ts.evaluate(
        ts.Predictions("model", wrapped(ts.Inference, name, answers)),
        ts.TestCase("insects", list(pairs)),
        ClassificationEvaluator(**options),
    )


def noisy(kind, logits=False):
    """A decent model. It is sure of the first few samples, whose labels are wrong."""
    random, size = np.random.default_rng(0), 3 if kind.startswith("multi") else 2
    names = CLASSES if size == 3 else ["no", "yes"]
    real = random.integers(size, size=200)
    raw = random.normal(-1, 0.9, (200, size)) + 2 * np.eye(size)[real]
    raw[:PLANTED] = 16 * np.eye(size)[real[:PLANTED]] - 8
    real[:PLANTED] = (real[:PLANTED] + 1) % size
    truths = [[names[one]] if kind == "multilabel" else names[one] for one in real]
    if kind == "binary":
        raw = raw[:, 1] - raw[:, 0]
        return truths, (raw if logits else expit(raw)).tolist()
    scores = raw if logits else expit(raw) if kind == "multilabel" else softmax(raw, axis=1)
    return truths, [dict(zip(names, row, strict=True)) for row in scores.tolist()]


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_planted_label_errors_rank_first(kind, logits):
    options = {"threshold": 0} if logits and kind in ("binary", "multilabel") else {}
    evaluation = classify(*noisy(kind, logits), **options)
    suspects, each = label_errors(evaluation), 2 if kind == "multilabel" else 1
    planted = {one.sample_id for one in evaluation[:PLANTED]}
    assert {one.sample_id for one in suspects[: PLANTED * each]} == planted
    assert len(suspects) > PLANTED * each
    assert [one.score for one in suspects] == pytest.approx(
        [one.score for one in label_errors(classify(*noisy(kind)))]
    )
    types = {"missing", "spurious"} if kind == "multilabel" else {"wrong_class"}
    assert {one.type for one in suspects} == types


@pytest.mark.full
@pytest.mark.parametrize("kind", KINDS)
def test_a_slice_of_a_stored_run_equals_its_samples_evaluated_alone(kind):
    store, data = ts.Store(), noisy(kind)
    store.add(classify(*data))
    part = store.evaluation("model").where("text::INT % 3 = 1")
    alone = classify(*data, rows=range(1, 200, 3))
    assert calibration(part).error == pytest.approx(alone.metrics["calibration_error"])
    for function in (calibration, label_errors, fit_thresholds):
        assert function(part) == function(alone)
    assert operating_point(part, 0.6) == operating_point(alone, 0.6)
    assert store.sql("SELECT count(*) FROM calibration").fetchall() == [(15,)]


def test_the_confusion_matrix_equals_scikit_learns():
    truths, scores = noisy("multiclass")
    evaluation, said = classify(truths, scores), [max(one, key=one.get) for one in scores]
    assert confusion_matrix(evaluation).matrix == peer.confusion_matrix(truths, said).tolist()
    assert confusion_matrix(classify(truths, said)).cells == confusion_matrix(evaluation).cells
    sure = [name if one[name] >= 0.7 else "~" for name, one in zip(said, scores, strict=True)]
    confusion = confusion_matrix(evaluation, confidence=0.7)
    assert confusion.matrix == peer.confusion_matrix(truths, sure).tolist()
    assert len(confusion.samples("ant", None)) == confusion.cells["ant", None]
    expected = peer.precision_score(truths, sure, labels=CLASSES, average="micro")
    assert operating_point(evaluation, 0.7).metrics["precision"] == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_point_equals_evaluating_at_that_threshold(kind):
    evaluation, expected = classify(*noisy(kind)), classify(*noisy(kind), threshold=0.3)
    point = operating_point(evaluation, 0.3)
    assert list(point.labels) == (CLASSES if kind == "multilabel" else ["yes"])
    for label, numbers in point.labels.items():
        assert numbers.items() <= expected.labels[label].items()
    if kind != "multilabel":
        found = confusion_matrix(evaluation, confidence=0.3)
        assert found.cells == confusion_matrix(expected).cells


def test_fitted_thresholds_are_on_scikit_learns_curve():
    truths, scores = noisy("binary")
    precision, recall, thresholds = peer.precision_recall_curve(truths, scores, pos_label="yes")
    evaluation, f1 = classify(truths, scores), 2 * precision * recall / (precision + recall + 1e-99)
    assert fit_thresholds(evaluation) == {"yes": thresholds[f1.argmax()]}
    point = operating_point(evaluation, fit_thresholds(evaluation, precision=0.95))
    assert point.metrics["recall"] == pytest.approx(recall[precision >= 0.95].max())


def test_what_a_classifier_lacks_is_said():
    truths, _ = noisy("multiclass")
    for call, evaluation, words in [
        (error_types, classify(truths, truths), "only for the results of DetectionEvaluator"),
        (calibration, classify(truths, truths), "have no scores"),
        (label_errors, classify(truths, truths), "have no scores"),
        (fit_thresholds, classify(truths, truths), "have no scores"),
        (calibration, classify(*noisy("multiclass", logits=True)), "not logits"),
        (confusion_matrix, classify(*noisy("multilabel")), "multilabel"),
    ]:
        with pytest.raises(ts.TruthsetError, match=words):
            call(evaluation)


def test_the_confusion_matrix_of_no_samples_says_that_it_is_empty():
    empty = classify(*noisy("multiclass")).where("false")
    assert repr(confusion_matrix(empty)) == "<Confusion of nothing>"
