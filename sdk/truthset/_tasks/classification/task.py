"""The classification task."""

from pathlib import Path

from truthset._core.tasks import Task

TASK = Task(
    "classification",
    evaluator="truthset_evaluators.classification.evaluator:ClassificationEvaluator",
    read_ground_truth="truthset._tasks.classification.truth:read_labels",
    read_predictions="truthset._tasks.classification.predictions:read_classification_predictions",
    inference="truthset._tasks.classification.types:ClassificationInference",
    command="truthset._tasks.classification.command:classification",
    metrics_sql=Path(__file__).with_name("metrics.sql"),
    batch_reader="truthset._tasks.classification.batches:ClassificationBatchReader",
)
