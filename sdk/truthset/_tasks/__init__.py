"""The built-in tasks: a folder for each, with its `Task`, readers, writers and command options."""

BUILT_IN = {
    "detection": "truthset._tasks.detection.task:TASK",
    "classification": "truthset._tasks.classification.task:TASK",
    "segmentation": "truthset._tasks.segmentation.task:TASK",
    "panoptic": "truthset._tasks.panoptic.task:TASK",
    "spans": "truthset._tasks.spans.task:TASK",
    "transcripts": "truthset._tasks.transcripts.task:TASK",
    "sound": "truthset._tasks.sound.task:TASK",
    "scene-graph": "truthset._tasks.scene_graph.task:TASK",
    "tracking": "truthset._tasks.tracking.task:TASK",
    "novelty": "truthset._tasks.novelty.task:TASK",
}

# Packages could register evaluators under these names before they were built in, and keep them.
LATER_TASKS = ("panoptic", "spans", "tracking", "transcripts")

# A command has its task's name, unless it is listed here.
COMMAND_NAMES = {"sound": "sound-events"}
