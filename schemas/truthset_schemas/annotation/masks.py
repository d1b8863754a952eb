"""Masks that hold their pixels, and masks that refer to an image file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from truthset_schemas.annotation.base import Annotation, Region
from truthset_schemas.data_object import OMIT_DEFAULT
from truthset_schemas.errors import InputError, shown
from truthset_schemas.scalars import Confidence, LabelText, Point

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

M = TypeVar("M", bound="Mask")


@dataclass(frozen=True)
class Mask(Region):
    """The pixels of one object, as COCO run lengths or as polygons.

    Attributes
    ----------
    size
        The image's (height, width).
    counts
        COCO's compressed run lengths. Give either these or `polygons`.
    polygons
        Outlines of (x, y) points. The mask is their union, rasterized as pycocotools does it.

    Raises
    ------
    TruthsetError
        Unless exactly one of `counts` and `polygons` is given, and `counts` adds up to `size`.

    Examples
    --------
    >>> LabeledMask.from_array([[0, 1], [0, 1]], label="post").area
    2
    """

    _data_type = "ANNOTATION/MASK"
    size: tuple[int, int]
    counts: str | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)
    polygons: list[list[Point]] | None = field(default=None, kw_only=True, metadata=OMIT_DEFAULT)

    def __post_init__(self) -> None:
        from truthset_schemas.pixels.conversion import check_mask

        check_mask(type(self).__name__, self.size, self.counts, self.polygons)

    @classmethod
    def from_array(cls: type[M], array: ArrayLike, **fields: Any) -> M:
        """Return a mask from a (height, width) array of booleans, or of 0 and one other integer.

        `fields` are the class's other fields, such as `label`.

        Raises
        ------
        TruthsetError
            If the array has another shape or other values, such as probabilities.
        """
        from truthset_schemas.pixels.conversion import encode_array

        size, counts = encode_array(cls.__name__, array)
        return cls(size, counts=counts, **fields)

    @classmethod
    def from_rle(cls: type[M], rle: Mapping[str, Any], **fields: Any) -> M:
        """Return a mask from COCO's `{"size": ..., "counts": ...}`, compressed or not.

        Raises
        ------
        TruthsetError
            If a key is missing, or the run lengths do not add up to the size.
        """
        from truthset_schemas.pixels.conversion import encode_runs

        if not isinstance(rle, Mapping) or not {"size", "counts"} <= rle.keys():
            raise InputError(f"{cls.__name__}.from_rle takes size and counts, not {shown(rle)}")
        counts = rle["counts"]
        if not isinstance(counts, str | bytes):
            counts = encode_runs(cls.__name__, counts)
        return cls(rle["size"], counts=counts, **fields)

    @classmethod
    def from_polygons(cls: type[M], polygons: Sequence[Any], size: Any, **fields: Any) -> M:
        """Return a mask from outlines, in an image whose `size` is (height, width).

        Raises
        ------
        TruthsetError
            If an outline is neither a list of (x, y) points nor COCO's flat x, y list.
        """
        from truthset_schemas.pixels.conversion import as_points

        return cls(size, polygons=as_points(cls.__name__, polygons), **fields)

    def to_array(self) -> NDArray[np.bool_]:
        """Return the pixels as a (height, width) array of booleans.

        Raises
        ------
        TruthsetError
            If the image has more than 2**31 pixels.
        """
        from truthset_schemas.pixels.conversion import decode_array

        return decode_array(self, *self.size)

    @property
    def area(self) -> int:
        """The number of pixels."""
        from truthset_schemas.pixels.conversion import spans_of

        return int(spans_of([self]).areas()[0])


@dataclass(frozen=True)
class LabeledMask(Mask):
    """A mask with a class."""

    label: LabelText


@dataclass(frozen=True)
class ScoredMask(Mask):
    """A mask with a confidence, from 0 to 1."""

    score: Confidence


@dataclass(frozen=True)
class ScoredLabeledMask(Mask):
    """A mask with a class and a confidence, from 0 to 1."""

    label: LabelText
    score: Confidence


@dataclass(frozen=True)
class SegmentationMask(Annotation):
    """An image file whose pixel values are classes. `labels` names each value."""

    _data_type = "ANNOTATION/SEGMENTATION_MASK"
    labels: dict[int, str]
    locator: str


@dataclass(frozen=True)
class BitmapMask(Annotation):
    """An image file to overlay on the sample."""

    _data_type = "ANNOTATION/BITMAP_MASK"
    locator: str
