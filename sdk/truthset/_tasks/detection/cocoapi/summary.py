"""The lines of pycocotools' printed summary, from its arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from truthset._tasks.detection.cocoapi.params import Params, numbers_in


class _Line(NamedTuple):
    array: str
    cap: int
    threshold: float | None = None
    area: str = "all"


_TITLES = {"precision": "Average Precision  (AP)", "recall": "Average Recall     (AR)"}


def summary_lines(arrays: Mapping[str, Any], params: Params) -> Iterator[tuple[str, float]]:
    """Yield the text and the number of each line. A number with no cell to average is -1."""
    thresholds = numbers_in(params, "iouThrs")
    caps = numbers_in(params, "maxDets").astype(int).tolist()
    labels = list(params.areaRngLbl)[: len(params.areaRng)]
    for line in _lines(params.iouType, caps):
        cells, overlap = arrays[line.array], f"{thresholds[0]:.2f}:{thresholds[-1]:.2f}"
        if line.threshold is not None:
            cells, overlap = cells[thresholds == line.threshold], f"{line.threshold:.2f}"
        ranges = np.flatnonzero([label == line.area for label in labels])
        cells = cells[..., ranges, caps.index(line.cap)]
        mean = float(cells[cells > -1].mean()) if (cells > -1).any() else -1.0
        where = f"IoU={overlap:<9} | area={line.area:>6} | maxDets={line.cap:>3}"
        yield f" {_TITLES[line.array]} @[ {where} ] = {mean:.3f}", mean


def _lines(iou_type: str, caps: list[int]) -> list[_Line]:
    """Where pycocotools looks for a cap that is not there, the nearest in meaning is used."""
    if iou_type == "keypoints":
        cap = 20 if 20 in caps else max(caps)
        forms = [(None, "all"), (0.5, "all"), (0.75, "all"), (None, "medium"), (None, "large")]
        return [_Line(array, cap, *form) for array in _TITLES for form in forms]
    first, second, cap = [*caps, caps[-1], caps[-1]][:3]
    sizes = "small", "medium", "large"
    return [
        _Line("precision", 100 if 100 in caps else max(caps)),
        *(_Line("precision", cap, threshold) for threshold in (0.5, 0.75)),
        *(_Line("precision", cap, area=size) for size in sizes),
        *(_Line("recall", each) for each in (first, second, cap)),
        *(_Line("recall", cap, area=size) for size in sizes),
    ]
