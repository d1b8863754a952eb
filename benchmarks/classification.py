"""Two `.npy` files of 1,000,000 rows and 10 classes to the same metrics, by either library."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS, CLASSES = 1_000_000, 10
OVERALL = (
    "accuracy top_5_accuracy balanced_accuracy precision_macro recall_macro f1_macro "
    "roc_auc_ovr_macro average_precision_macro"
)


def with_truthset():
    from truthset import evaluate
    from truthset.evaluators import ClassificationEvaluator
    from truthset.formats import read_classification, read_classification_predictions

    def job(labels, probabilities):
        case = read_classification(labels)
        predictions = read_classification_predictions(probabilities, case)
        evaluation = evaluate(predictions, case, ClassificationEvaluator())
        per_class = [one["f1"] for one in evaluation.labels.values()]
        return [*(evaluation.metrics[name] for name in OVERALL.split()), *per_class]

    return job


def with_scikit_learn():
    from sklearn import metrics

    def job(labels, probabilities):
        truth, scores = np.load(labels), np.load(probabilities)
        predicted = scores.argmax(axis=1)
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, predicted)
        return [
            metrics.accuracy_score(truth, predicted),
            metrics.top_k_accuracy_score(truth, scores, k=5),
            metrics.balanced_accuracy_score(truth, predicted),
            *(one.mean() for one in (precision, recall, f1)),
            metrics.roc_auc_score(truth, scores, multi_class="ovr"),
            metrics.average_precision_score(truth, scores),
            *f1,
        ]

    return job


def write_files(folder):
    random = np.random.default_rng(0)
    truth = random.integers(0, CLASSES, ROWS)
    weights = np.exp(random.normal(size=(ROWS, CLASSES)) + 2.5 * np.eye(CLASSES)[truth])
    files = Path(folder, "labels.npy"), Path(folder, "probabilities.npy")
    np.save(files[0], truth)
    np.save(files[1], weights / weights.sum(axis=1, keepdims=True))
    return files


with tempfile.TemporaryDirectory() as folder:
    files = write_files(folder)
    job = with_truthset() if sys.argv[1] == "truthset" else with_scikit_learn()
    start = time.perf_counter()
    stats = job(*files)
    print(json.dumps({"seconds": time.perf_counter() - start, "stats": stats}))
