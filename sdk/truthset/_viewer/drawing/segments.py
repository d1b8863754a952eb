"""Shows panoptic segments. They fill the image, so the outlines of two sides would be a tangle."""

from __future__ import annotations

from dataclasses import replace

from truthset._viewer.drawing.label_maps import GOLDEN_ANGLE, SIDES, innermost
from truthset._viewer.drawing.scene import Canvas, Mark, Scene
from truthset_schemas.annotation import Mask

_HUES = 110, 200  # The first and their range, in degrees. Red and yellow are left to errors.


def has_segments(scene: Scene) -> bool:
    """Whether its matches have the metric `is_stuff`, even if that is None."""
    return bool(scene.matches) and all("is_stuff" in match.metrics for match in scene.matches)


def segment_canvases(base: Canvas, *, is_thumbnail: bool) -> list[Canvas]:
    """Return a canvas for each side, or one with the predictions and the outlines of misses."""
    by_side = {
        side: [_filled(mark, not is_thumbnail) for mark in base.marks if mark.drawable.side == side]
        for side in SIDES
    }
    if is_thumbnail:
        missed = [mark for mark in base.marks if _status(mark) == "false_negative"]
        return [replace(base, marks=[*by_side["prediction"], *missed])]
    return [
        replace(base, title=": ".join(filter(None, [base.title, title])), marks=by_side[side])
        for side, title in SIDES.items()
    ]


def _status(mark: Mark) -> str | None:
    return mark.drawable.match.status if mark.drawable.match else None


def _filled(mark: Mark, has_tag: bool) -> Mark:
    """The two segments of a pair share a colour. A tag goes where its segment is thickest."""
    item, match = mark.drawable.item, mark.drawable.match
    if match is None or not isinstance(mask := getattr(item, "mask", item), Mask):
        return mark
    hue = _HUES[0] + match.number * GOLDEN_ANGLE % 1 * _HUES[1]
    mark = replace(mark, fill=f"hsl({hue:.0f} 70% {66 - match.number % 3 * 11}%)")
    left, top, right, bottom = (max(round(edge), 0) for edge in mark.bounds)
    if has_tag and (pixels := mask.to_array()[top:bottom, left:right]).any():
        step = 1 + max(pixels.shape) // 100
        x, y = innermost(pixels[::step, ::step])
        mark.centre = left + x * pixels.shape[1], top + y * pixels.shape[0]
    return mark
