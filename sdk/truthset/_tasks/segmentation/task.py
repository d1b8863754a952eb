"""The semantic segmentation task."""

from truthset._core.tasks import Task

TASK = Task(
    "segmentation",
    evaluator="truthset._tasks.segmentation.evaluator:SegmentationEvaluator",
    read_ground_truth="truthset._tasks.segmentation.readers:read_segmentation",
    read_predictions="truthset._tasks.segmentation.readers:read_segmentation_predictions",
    inference="truthset._tasks.segmentation.readers:SegmentationInference",
    command="truthset._tasks.segmentation.command:segmentation",
)
