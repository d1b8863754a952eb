"""The panoptic segmentation task."""

from pathlib import Path

from truthset._core.tasks import Task

TASK = Task(
    "panoptic",
    evaluator="truthset_evaluators.panoptic.evaluator:PanopticEvaluator",
    read_ground_truth="truthset._tasks.panoptic.readers:read_panoptic",
    read_predictions="truthset._tasks.panoptic.readers:read_panoptic_predictions",
    inference="truthset._tasks.panoptic.readers:PanopticInference",
    command="truthset._tasks.panoptic.command:panoptic",
    metrics_sql=Path(__file__).with_name("metrics.sql"),
)
