import json
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import truthset as ts
from support import VISION, needs_shared, truthset_json
from truthset.evaluators import ClassificationEvaluator

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


@dataclass(frozen=True)
class Row(ts.TestSample):
    id: int


@dataclass(frozen=True)
class Truth(ts.GroundTruth):
    label: int | list[int]


@dataclass(frozen=True)
class Output(ts.Inference):
    scores: float | list[float]


def evaluate(truth, scores, **options):
    case = ts.TestCase("c", [(Row(row), Truth(label)) for row, label in enumerate(truth)])
    return ts.evaluate(
        ts.Predictions("m", map(Output, scores)),
        case,
        ClassificationEvaluator(**options),
        store=ts.Store(),
    )


def whole_and_slice(evaluation):
    yield evaluation, np.arange(len(evaluation))
    yield ts.Store().evaluation(evaluation.id).where("id % 3 = 1"), np.arange(1, len(evaluation), 3)


def averages(truth, predicted, **options):
    expected = {"accuracy": sk.accuracy_score(truth, predicted)}
    for average in ("macro", "micro", "weighted"):
        found = sk.precision_recall_fscore_support(truth, predicted, average=average, **options)
        expected |= {
            f"{name}_{average}": value
            for name, value in zip(("precision", "recall", "f1"), found, strict=False)
        }
    return expected


def calibration_error(came_true, scores):
    shares, means = calibration_curve(came_true, scores, n_bins=15, strategy="uniform")
    counts = np.bincount(np.searchsorted(np.linspace(0, 1, 16)[1:-1], scores))
    return np.average(abs(shares - means), weights=counts[counts > 0])


def assert_has(found, expected):
    wanted = {name: None if value != value else value for name, value in expected.items()}
    assert {name: found[name] for name in expected} == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_multiclass_with_ties_and_with_classes_that_are_rare_or_absent(seed):
    random = np.random.default_rng(seed)
    count, width = random.integers(12, 200), random.integers(3, 13)
    all_truth = random.choice(width, count, p=random.dirichlet(np.ones(width)))
    weights = random.integers(1, 5, (count, width)) + 2 * np.eye(width)[all_truth] * (
        random.random((count, 1)) < 0.6
    )
    all_scores = weights / weights.sum(axis=1, keepdims=True)
    for evaluation, rows in whole_and_slice(evaluate(all_truth, all_scores, top_k=(1, 2))):
        truth, scores = all_truth[rows], all_scores[rows]
        predicted, present = scores.argmax(axis=1), np.unique(truth)
        occurring = np.union1d(truth, predicted)
        areas = {one: sk.roc_auc_score(truth == one, scores[:, one]) for one in present}
        precisions = {
            one: sk.average_precision_score(truth == one, scores[:, one]) for one in present
        }
        expected = averages(truth, predicted) | {
            "balanced_accuracy": sk.balanced_accuracy_score(truth, predicted),
            "roc_auc_ovr_macro": np.mean(list(areas.values())),
            "average_precision_macro": np.mean(list(precisions.values())),
            "calibration_error": calibration_error(truth == predicted, scores.max(axis=1)),
        }
        expected |= {
            f"top_{k}_accuracy": sk.top_k_accuracy_score(truth, scores, k=k, labels=range(width))
            for k in (1, 2)
        }
        assert_has(evaluation.metrics, expected)
        assert list(evaluation.labels) == list(map(str, occurring))
        per_class = sk.precision_recall_fscore_support(truth, predicted, zero_division=np.nan)
        for label, *values in zip(occurring, *per_class, strict=True):
            own = dict(zip(("precision", "recall", "f1", "support"), values, strict=True))
            own |= {
                "roc_auc": areas.get(label, np.nan),
                "average_precision": precisions.get(label, np.nan),
            }
            assert_has(evaluation.labels[str(label)], own)
        assert evaluation.plots[0].matrix == sk.confusion_matrix(truth, predicted).tolist()


@pytest.mark.parametrize("seed", range(8))
def test_binary_and_verification(seed):
    random = np.random.default_rng(seed)
    all_truth = random.integers(0, 2, 300)
    all_scores = (random.random(300) * 0.7 + 0.3 * all_truth).round(1 + seed % 3)
    given = np.stack([1 - all_scores, all_scores], axis=1) if seed % 2 else all_scores
    for evaluation, rows in whole_and_slice(
        evaluate(all_truth, given, threshold=0.4, false_match_rates=[0.25, 0])
    ):
        truth, scores = all_truth[rows], all_scores[rows]
        (true_negatives, false_matches), (misses, hits) = sk.confusion_matrix(truth, scores >= 0.4)
        false_rate, true_rate, _ = sk.roc_curve(truth, scores, drop_intermediate=False)
        expected = averages(truth, scores >= 0.4) | {
            "precision": sk.precision_score(truth, scores >= 0.4),
            "f1": sk.f1_score(truth, scores >= 0.4),
            "roc_auc": sk.roc_auc_score(truth, scores),
            "average_precision": sk.average_precision_score(truth, scores),
            "false_match_rate": false_matches / (false_matches + true_negatives),
            "false_non_match_rate": misses / (misses + hits),
            "fnmr_at_fmr_0.25": 1 - true_rate[false_rate <= 0.25].max(),
            "fnmr_at_fmr_0": 1 - true_rate[false_rate <= 0].max(),
            "calibration_error": calibration_error(truth, scores),
        }
        assert_has(evaluation.metrics, expected)
        equal = evaluation.metrics["equal_error_rate"]
        assert (
            np.minimum(false_rate, 1 - true_rate).max() - 1e-12
            <= equal
            <= np.maximum(false_rate, 1 - true_rate).min() + 1e-12
        )


@pytest.mark.parametrize("seed", range(6))
def test_multilabel(seed):
    random = np.random.default_rng(seed)
    all_truth = random.random((150, 5)) < 0.3
    all_scores = (random.random((150, 5)) * 0.7 + 0.3 * all_truth).round(1)
    for evaluation, rows in whole_and_slice(evaluate(map(np.flatnonzero, all_truth), all_scores)):
        truth, scores = all_truth[rows], all_scores[rows]
        expected = averages(truth, scores >= 0.5) | {
            "roc_auc_ovr_macro": sk.roc_auc_score(truth, scores),
            "average_precision_macro": sk.average_precision_score(truth, scores),
            "calibration_error": calibration_error(truth.ravel(), scores.ravel()),
        }
        assert_has(evaluation.metrics, expected)
        (_, false), (missed, found) = sk.multilabel_confusion_matrix(truth, scores >= 0.5).sum(
            axis=0
        )
        statuses = dict(
            evaluation.sql("SELECT status, count(*) FROM matches GROUP BY 1").fetchall()
        )
        assert statuses == {"matched": found, "false_positive": false, "false_negative": missed}


@needs_shared
def test_cifar_10_from_the_command_line():
    folder = VISION / "cifar10-probabilities"
    expected = json.loads((folder / "expected.json").read_text())
    classes = expected["classes"]
    report = truthset_json(
        "evaluate",
        "classification",
        folder / "labels.npy",
        folder / "probabilities.npy",
        "--classes",
        ",".join(classes),
        "--plots",
    )
    assert_has(
        report["metrics"],
        {name: value for name, value in expected.items() if isinstance(value, float)},
    )
    assert [report["labels"][name]["f1"] for name in classes] == pytest.approx(
        expected["f1_per_class"], abs=1e-12
    )
    confusion = expected["confusion_true_by_predicted"]
    assert report["plots"][0]["matrix"] == confusion
    counts = (
        ts.Store()
        .sql("SELECT target_label, source_label, count(*) FROM matches GROUP BY ALL")
        .fetchall()
    )
    assert all(
        confusion[classes.index(true)][classes.index(said)] == count for true, said, count in counts
    )
