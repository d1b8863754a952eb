"""The spans task."""

from pathlib import Path

from truthset._core.tasks import Task

TASK = Task(
    "spans",
    evaluator="truthset_evaluators.spans.evaluator:SpanEvaluator",
    read_ground_truth="truthset._tasks.spans.readers:read_spans",
    read_predictions="truthset._tasks.spans.readers:read_span_predictions",
    inference="truthset._tasks.spans.readers:SpanInference",
    command="truthset._tasks.spans.command:spans",
    metrics_sql=Path(__file__).with_name("metrics.sql"),
)
