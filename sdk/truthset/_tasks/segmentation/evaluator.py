"""The segmentation evaluator. It reads files, so it belongs to the SDK."""

from __future__ import annotations

from numpy.typing import ArrayLike

from truthset_evaluators.segmentation.evaluator import PixelEvaluator


class SegmentationEvaluator(PixelEvaluator):
    """IoU, Dice and pixel accuracy of semantic masks, with pixels pooled over the samples.

    Each side holds a `SegmentationMask`, which names a file, or a `LabelMap`, which holds an array.
    Classes are compared by name, so the two sides may number them differently.

    Parameters
    ----------
    ignore_value
        Pixels with this value in the true mask do not count. None ignores nothing.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several hold a mask.
    """

    def read_mask(self, locator: str) -> ArrayLike:
        """Return the class numbers in a local image or `.npy` file. Override for other sources."""
        from truthset._io.masks import read_mask

        return read_mask(locator)
