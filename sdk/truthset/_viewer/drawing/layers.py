"""Chooses the layers that a sample starts with, so that what was scored is what is shown."""

from __future__ import annotations

from collections.abc import Sequence

from truthset._viewer.drawing.builtin import corners, rotated_outline
from truthset._viewer.drawing.collecting import PARTS
from truthset._viewer.drawing.scene import Arrow, Drawable, Outline, Raster, Scene, Shape
from truthset._viewer.drawing.segments import has_segments
from truthset_evaluators.error_analysis import HIGHEST_DROPPED
from truthset_schemas.annotation import BoundingBox, Keypoints, Mask, Polygon

SHAPE_LAYERS = ("box", "outline", *PARTS)
# The layer that shows each geometry. What a user's own function measures is unknown.
_SCORED_LAYERS = {"box": "box", "rotated": "box", "3d": "box", **{name: name for name in PARTS}}
_MAX_THUMBNAIL_MARKS, _MAX_TAGS = 150, 50


def as_upright_box(drawable: Drawable) -> Drawable:
    """Return a matched shape as the box that bounds it. The shape itself becomes a part."""
    item, match, shape = drawable.item, drawable.match, drawable.primitive
    is_shaped = isinstance(item, Mask | Polygon) or rotated_outline(item)
    if not (is_shaped and match and (item is match.source or item is match.target)):
        return drawable

    def trace(side: str, resolution: int) -> list[Outline]:
        if isinstance(item, BoundingBox):
            return [Outline("box", [corners(*item.top_left, *item.bottom_right)])]
        paths = [path for _, paths in shape.trace(side, resolution) for path in paths]
        xs, ys = ([point[axis] for path in paths for point in path] for axis in (0, 1))
        return [Outline("box", [corners(min(xs), min(ys), max(xs), max(ys))])] if xs else []

    return drawable._replace(
        primitive=Shape("image", trace, shape.image_size),
        parts={**drawable.parts, "mask" if isinstance(item, Mask) else "outline": shape},
    )


def initial_toggles(scene: Scene, drawables: Sequence[Drawable]) -> dict[str, bool]:
    """Return the checkboxes of a sample's page, and whether each starts out checked.

    Unmatched annotations are off if predictions of one type are both in matches and outside them,
    or if the evaluator leaves predictions out on purpose.
    """
    toggles = _shape_toggles(scene, drawables)
    if any(isinstance(drawable.primitive, Arrow) for drawable in drawables):
        toggles["relations"] = True
    marks = [mark for mark in drawables if not isinstance(mark.primitive, Arrow | Raster)]
    if any(mark.match is None for mark in marks):
        predictions = [mark for mark in marks if mark.side == "prediction"]
        scored = {type(mark.item) for mark in predictions if mark.match}
        unscored = {type(mark.item) for mark in predictions if not mark.match}
        toggles["unscored"] = not (scored & unscored or HIGHEST_DROPPED in scene.metrics)
    if scene.frame:
        toggles["tracks"] = True
    is_few = sum(_is_visible(scene, toggles, mark) for mark in drawables) <= _MAX_TAGS
    has_words = any(mark.primitive.surface == "text" for mark in marks)
    return toggles | {"tags": is_few or has_words or bool(scene.frame or scene.focus)}


def _shape_toggles(scene: Scene, drawables: Sequence[Drawable]) -> dict[str, bool]:
    """Only the scored layer is on. If that is unknown, those that the model predicts are."""
    parts = {name for drawable in drawables for name in drawable.parts}
    scored = "mask" if has_segments(scene) else _SCORED_LAYERS.get(scene.geometry or "")
    predicted = {
        name
        for drawable in drawables
        if drawable.side == "prediction" and isinstance(drawable.primitive, Shape)
        for name in (_own_layer(drawable), *drawable.parts)
    }
    shown = {scored} if scored else predicted
    toggles = {name: name in shown for name in parts}
    return toggles | {"box": "box" in shown or not parts & shown} if parts else {}


def _own_layer(drawable: Drawable) -> str:
    item = drawable.item
    return (
        "mask" if isinstance(item, Mask) else "keypoints" if isinstance(item, Keypoints) else "box"
    )


def _is_visible(scene: Scene, toggles: dict[str, bool], drawable: Drawable) -> bool:
    if isinstance(drawable.primitive, Arrow):
        return drawable.side == "truth" or drawable.is_focused
    if drawable.match is None:
        return toggles.get("unscored", True) or isinstance(drawable.primitive, Raster)
    return scene.status_of(drawable) is not None


def thumbnail_drawables(scene: Scene, drawables: Sequence[Drawable]) -> list[Drawable]:
    """Return what is visible at first. Of too many, those in focus are kept."""
    visible = [drawable for drawable in drawables if _is_visible(scene, scene.toggles, drawable)]
    visible.sort(key=lambda drawable: not drawable.is_focused)
    truths = [drawable for drawable in visible if drawable.side == "truth"]
    predictions = [drawable for drawable in visible if drawable.side == "prediction"]
    return truths[:_MAX_THUMBNAIL_MARKS] + predictions[:_MAX_THUMBNAIL_MARKS]
