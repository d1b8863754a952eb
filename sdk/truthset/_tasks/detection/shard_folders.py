"""Tells a folder of shards from one of YOLO's, VOC's, DOTA's or KITTI's files."""

from __future__ import annotations

import re
from pathlib import Path

from truthset._io.folders import files_under
from truthset._io.shards import shards_under

_ROW = re.compile("n.*n.*nn")  # Every such format's row has the four numbers of a box.


def holds_shards(folder: Path) -> bool:
    """Whether a folder has shards, and no file that may hold labels, which would come first."""
    if not any(shards_under(folder)):
        return False
    return not any(map(_may_hold_labels, files_under(folder, [".txt", ".xml"])))


def advice_on_shards(folder: Path) -> str:
    """What to add to an error about a folder's label files, if it has shards too."""
    shard = next(shards_under(folder), None)
    if shard is None:
        return ""
    pattern = shard.with_name(f"*{shard.suffix}")
    return f". To read shards such as {shard.name!r}, give a glob: '{pattern}'"


def _may_hold_labels(file: Path) -> bool:
    """An empty text file may be an image's, with no predictions."""
    from truthset._tasks.detection.text_rows import form_of

    return file.suffix.lower() == ".xml" or not (form := form_of(file)) or bool(_ROW.search(form))
