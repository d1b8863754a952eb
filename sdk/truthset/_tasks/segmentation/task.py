"""The semantic segmentation task."""

from pathlib import Path

from truthset._core.tasks import Task

TASK = Task(
    "segmentation",
    evaluator="truthset._tasks.segmentation.evaluator:SegmentationEvaluator",
    read_ground_truth="truthset._tasks.segmentation.readers:read_segmentation",
    read_predictions="truthset._tasks.segmentation.readers:read_segmentation_predictions",
    inference="truthset._tasks.segmentation.readers:SegmentationInference",
    command="truthset._tasks.segmentation.command:segmentation",
    metrics_sql=Path(__file__).with_name("metrics.sql"),
    batch_reader="truthset._tasks.segmentation.batches:SegmentationBatchReader",
)
