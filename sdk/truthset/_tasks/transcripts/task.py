"""The transcripts task."""

from truthset._core.tasks import Task

TASK = Task(
    "transcripts",
    evaluator="truthset_evaluators.transcripts.evaluator:TranscriptEvaluator",
    read_ground_truth="truthset._tasks.transcripts.readers:read_transcripts",
    read_predictions="truthset._tasks.transcripts.readers:read_transcript_predictions",
    inference="truthset._tasks.transcripts.readers:TranscriptInference",
    command="truthset._tasks.transcripts.command:transcripts",
)
