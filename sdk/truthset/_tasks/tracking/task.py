"""The tracking task."""

from pathlib import Path

from truthset._core.tasks import Task

TASK = Task(
    "tracking",
    evaluator="truthset_evaluators.tracking.evaluator:TrackingEvaluator",
    read_ground_truth="truthset._tasks.tracking.truth:read_mot",
    read_predictions="truthset._tasks.tracking.predictions:read_mot_predictions",
    inference="truthset_schemas.tracking:TrackingInference",
    command="truthset._tasks.tracking.command:tracking",
    metrics_sql=Path(__file__).with_name("metrics.sql"),
)
