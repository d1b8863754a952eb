"""Objects as COCO describes them: a box that may also have a mask and keypoints."""

from __future__ import annotations

from dataclasses import dataclass, field

from truthset_schemas.annotation.boxes import (
    BoundingBox,
    LabeledBoundingBox,
    ScoredLabeledBoundingBox,
)
from truthset_schemas.annotation.masks import Mask
from truthset_schemas.annotation.points import Keypoints
from truthset_schemas.data_object import OMIT_DEFAULT
from truthset_schemas.scalars import Finite, NonNegative


@dataclass(frozen=True)
class _InstanceParts(BoundingBox):
    mask: Mask | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)
    keypoints: Keypoints | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)
    stated_area: NonNegative | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)
    # (x + width) - x is not always width in floating point, which can move an IoU past a threshold.
    stated_size: tuple[NonNegative, NonNegative] | None = field(
        default=None, kw_only=True, repr=False, metadata=OMIT_DEFAULT
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        left, top = self.top_left
        if (left + self.width, top + self.height) != self.bottom_right:
            object.__setattr__(self, "stated_size", None)  # The box was moved or resized.

    @property
    def width(self) -> float:
        """The extent along x."""
        return self.stated_size[0] if self.stated_size else super().width

    @property
    def height(self) -> float:
        """The extent along y."""
        return self.stated_size[1] if self.stated_size else super().height


@dataclass(frozen=True)
class Instance(LabeledBoundingBox, _InstanceParts):
    """A labelled box that may also have a `mask` and `keypoints`.

    Attributes
    ----------
    stated_area
        The area that classifies it as small, medium or large, and scales keypoint similarity. If
        None, the area of the geometry being scored is used.
    stated_size
        The box's (width, height) exactly as its file gave them.
    """


@dataclass(frozen=True)
class ScoredInstance(ScoredLabeledBoundingBox, _InstanceParts):
    """A predicted `Instance`. Its score only ranks it, so it may be any finite number."""

    score: Finite
