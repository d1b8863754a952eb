"""Each benchmark's rules, as data. `metrics.sql` has the columns that it needs as a table too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from truthset_evaluators.matching.candidates import Candidates, Outcome
from truthset_native import Floats
from truthset_schemas.provenance import ReaderChoice


@dataclass(frozen=True)
class Rules:
    """How a benchmark scores detections. The defaults are COCO's.

    Attributes
    ----------
    name, title
        The value of `rules`, and the benchmark's name in messages.
    geometry, thresholds, max_detections, has_area_ranges
        The defaults of those settings. None leaves it to the geometry, and no cap means no limit.
    match
        The matching rule, a method of `Candidates`.
    is_inclusive
        Whether an overlap that equals a threshold reaches it.
    extra_pixel
        Whether a box includes the pixels of both corners, which adds 1 to its width and height.
    crowds
        What a crowd is: a `region` that excuses any prediction inside it, an `ordinary` object, or
        an `ignored` one.
    ignored_marks
        The fields or extras that mark an object to ignore, besides its own `ignore`.
    caps_images
        Whether a cap counts an image's predictions of all classes together.
    is_federated
        Whether each image is labelled for only some classes.
    frequencies
        The groups of classes that each get a mean average precision.
    recall_steps
        Precision is averaged at the ends of this many equal steps of recall. With 0, a step is one
        object, which gives the area under the whole curve.
    choices
        What is assumed where the benchmark's implementations differ.
    """

    name: str
    title: str
    geometry: str = "box"
    thresholds: tuple[float, ...] | None = None
    max_detections: tuple[int, ...] | None = None
    has_area_ranges: bool = True
    match: Callable[..., Outcome] = Candidates.match_greedily
    is_inclusive: bool = True
    extra_pixel: bool = False
    crowds: Literal["region", "ordinary", "ignored"] = "region"
    ignored_marks: tuple[str, ...] = ()
    caps_images: bool = False
    is_federated: bool = False
    frequencies: tuple[str, ...] = ()
    recall_steps: int = 100
    choices: tuple[ReaderChoice, ...] = ()

    @property
    def recall_levels(self) -> Floats:
        """The peers' very floats: some, such as 0.7, lie just above their decimal value."""
        return np.linspace(0, 1, self.recall_steps + 1) if self.recall_steps else np.zeros(0)


AT_THRESHOLD = ReaderChoice(
    "an overlap at the threshold", "a hit, as in the VOC devkit", "--thresholds"
)
_ELEVEN_LEVELS = ReaderChoice("recall levels", "NumPy's, as in the Python ports")
_TIES = ReaderChoice("tied scores", "in the order of the samples")
EXTRA_PIXEL = ReaderChoice("box corners", "inclusive, which adds 1 to widths and heights")

COCO = Rules("coco", "COCO")
LVIS = Rules(
    "lvis",
    "LVIS",
    max_detections=(300,),
    crowds="ordinary",
    ignored_marks=("ignore",),
    caps_images=True,
    is_federated=True,
    frequencies=("rare", "common", "frequent"),
)
VOC12 = Rules(
    "voc12",
    "Pascal VOC",
    thresholds=(0.5,),
    max_detections=(),
    has_area_ranges=False,
    match=Candidates.match_pascal,
    extra_pixel=True,
    crowds="ignored",
    ignored_marks=("ignore", "difficult"),
    recall_steps=0,
    choices=(AT_THRESHOLD, _TIES),
)
VOC07 = replace(VOC12, name="voc07", recall_steps=10, choices=(*VOC12.choices, _ELEVEN_LEVELS))
DOTA = replace(
    VOC07, name="dota", title="DOTA", geometry="rotated", is_inclusive=False, choices=(_TIES,)
)
RULES = {rules.name: rules for rules in (COCO, LVIS, VOC07, VOC12, DOTA)}
