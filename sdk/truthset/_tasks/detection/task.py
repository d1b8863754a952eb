"""The object detection task."""

from pathlib import Path

from truthset._core.tasks import Task

TASK = Task(
    "detection",
    evaluator="truthset_evaluators.detection.evaluator:DetectionEvaluator",
    read_ground_truth="truthset._tasks.detection.any_format:read_detection_dataset",
    read_predictions="truthset._tasks.detection.any_format:read_detections",
    inference="truthset._tasks.detection.coco.types:CocoInference",
    command="truthset._tasks.detection.command:detection",
    metrics_sql=Path(__file__).with_name("metrics.sql"),
    batch_reader="truthset._tasks.detection.batches:DetectionBatchReader",
)
