"""A semantic segmentation mask that holds its pixels."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from truthset_schemas.annotation.base import Annotation
from truthset_schemas.errors import InputError, shown
from truthset_schemas.plain import as_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

M = TypeVar("M", bound="LabelMap")


@dataclass(frozen=True)
class LabelMap(Annotation):
    """A class number for each pixel. Unlike a `SegmentationMask`, it needs no file.

    Attributes
    ----------
    labels
        The name of each number. It may be empty.
    size
        The image's (height, width).
    pixels
        The numbers row by row, as bytes or as little-endian 32-bit integers, in zlib and base64.

    Examples
    --------
    >>> LabelMap.from_array([[0, 1], [1, 1]], ["sky", "road"]).to_array().tolist()
    [[0, 1], [1, 1]]
    """

    _data_type = "ANNOTATION/LABEL_MAP"
    labels: dict[int, str]
    size: tuple[int, int]
    pixels: str = field(repr=False)

    @classmethod
    def from_array(
        cls: type[M],
        array: ArrayLike,
        labels: Mapping[int, str] | Sequence[str] = (),
        **fields: Any,
    ) -> M:
        """Return a label map from a (height, width) array of class numbers.

        `labels` is a dict of names by number, or a list that counts from 0.

        Raises
        ------
        TruthsetError
            If the array has another shape, or a value is not a 32-bit integer.
        """
        values = as_class_array(f"{cls.__name__}.from_array", array)
        small = not values.size or (values.min() >= 0 and values.max() < 256)
        packed = zlib.compress(values.astype("u1" if small else "<i4").tobytes(), 1)
        names = dict(labels if isinstance(labels, Mapping) else enumerate(labels))
        height, width = values.shape
        return cls(names, (height, width), base64.b64encode(packed).decode(), **fields)

    def to_array(self) -> NDArray[Any]:
        """Return the class numbers as a (height, width) array.

        Raises
        ------
        TruthsetError
            If `pixels` does not decode to an image of `size`.
        """
        import numpy as np

        count = self.size[0] * self.size[1]
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(self.pixels), 4 * count + 1)
            values = np.frombuffer(bytearray(data), "u1" if len(data) == count else "<i4")
            return values.reshape(self.size)
        except (ValueError, OverflowError, zlib.error):
            raise InputError(
                f"{type(self).__name__}.pixels cannot be {shown(self.pixels)}: it is not what "
                f"from_array makes for the size {self.size}"
            ) from None


def as_class_array(place: str, array: Any) -> NDArray[Any]:
    """Return a 2-D array of integers that fit in 32 bits, dropping a channel axis of length 1."""
    import numpy as np

    values: NDArray[Any] = as_array(array)
    if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"{place}: a mask is a (height, width) array of class numbers, but this has the shape "
            f"{values.shape} and the type {values.dtype}. For class scores, take the argmax"
        )
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "f" or values.dtype.itemsize > 2:
        with np.errstate(invalid="ignore"):
            integers = values.astype(np.int32)
        if (invalid := values[integers != values]).size:
            raise InputError(
                f"{place}: {invalid[0]} is not a class number, which is a 32-bit integer"
            )
        return integers
    return values
