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


def _may_hold_labels(file: Path) -> bool:
    """An empty text file may be an image's, with no predictions."""
    from truthset._tasks.detection.text_rows import form_of

    return file.suffix.lower() == ".xml" or not (form := form_of(file)) or bool(_ROW.search(form))
