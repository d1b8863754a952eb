"""The segmentation evaluator. It reads files, so it belongs to the SDK."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from truthset_evaluators.segmentation.evaluator import PixelEvaluator
from truthset_evaluators.segmentation.value_counts import Side
from truthset_schemas.annotation import SegmentationMask
from truthset_schemas.annotation.masks import as_class_array
from truthset_schemas.plain import as_array

if TYPE_CHECKING:
    from truthset._io.mask_maps import Decoding
    from truthset._io.masks import MaskFile

# `read_mask` takes only a locator, and an override may call it on a downloaded copy. So this holds
# the decoding of the mask that is being scored, and collects the files that were read for it.
_READING: ContextVar[tuple[Decoding, list[MaskFile]]] = ContextVar("reading")


class SegmentationEvaluator(PixelEvaluator):
    """IoU, Dice and pixel accuracy of semantic masks, with pixels pooled over the samples.

    Each side holds a `SegmentationMask`, which names a file, or a `LabelMap`, which holds an array.
    Classes are compared by name, so the two sides may number them differently. A file is read as
    its mask declares, as in `SegmentationMask(labels, path, decoding={"threshold": 127})`.

    Parameters
    ----------
    ignore_value
        Pixels with this value in the true mask do not count. None ignores nothing.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several hold a mask.
    merge_classes
        Classes to score as one, by their new name: `{"vehicle": ["car", "truck"]}`.
    """

    def read_mask(self, locator: str) -> ArrayLike:
        """Return the class numbers in a local image or `.npy` file. Override for other sources."""
        from truthset._io.mask_maps import Decoding
        from truthset._io.masks import open_mask

        decoding, files = _READING.get((Decoding(), []))
        files.append(open_mask(locator, decoding))
        return files[-1].pixels

    def _read_file(self, mask: SegmentationMask) -> tuple[NDArray[Any], Side]:
        from truthset._io.mask_maps import Decoding
        from truthset._io.masks import decode

        decoding = Decoding.of(mask)
        files: list[MaskFile] = []
        token = _READING.set((decoding, files))
        try:
            given = self.read_mask(mask.locator)
        finally:
            _READING.reset(token)
        pixels = given if files else decode(as_array(given), decoding, mask.locator)
        is_unchanged = files and given is files[-1].pixels and decoding.value_map is None
        palette = files[-1].palette if is_unchanged else None
        pixels = decoding.map_values(as_class_array(mask.locator, pixels))
        return pixels, Side(pixels.shape, mask.labels, palette, decoding.threshold)
