"""Assigns each annotation to the image, recording or text that it belongs to, and draws it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truthset._viewer.drawing.collecting import arrow_ends, collect_drawables, label_matches
from truthset._viewer.drawing.label_maps import Overlay, load_overlays, overlay_canvases
from truthset._viewer.drawing.layers import (
    SHAPE_LAYERS,
    as_upright_box,
    initial_toggles,
    thumbnail_drawables,
)
from truthset._viewer.drawing.marks import arrow_mark, shape_mark
from truthset._viewer.drawing.passages import is_in_own_text, make_passages, own_passages
from truthset._viewer.drawing.scene import Arrow, Canvas, Drawable, Mark, Raster, Scene, Shape
from truthset._viewer.drawing.segments import has_segments, segment_canvases
from truthset._viewer.drawing.timelines import draw_timeline
from truthset._viewer.media import MediaRoots, Subject, data_url, find_subjects
from truthset_schemas.errors import TruthsetError

THUMBNAIL, FULL = 400, 2400  # The longest side of an image, in pixels.


@dataclass(frozen=True)
class Renderer:
    """Draws scenes at one size. Without the `url` of the samples, images are embedded.

    `labels` and `ignore_value` apply to the class numbers of segmentation masks.
    """

    roots: MediaRoots
    labels: Mapping[Any, str]
    ignore_value: int | None
    size: int
    url: str | None

    def draw(self, scene: Scene) -> None:
        """Fill in a scene's canvases, passages and toggles."""
        drawables = list(collect_drawables(scene, with_hidden=self.size == FULL))
        label_matches(scene.matches, drawables)
        if scene.geometry == "box":
            drawables = list(map(as_upright_box, drawables))
        scene.toggles = initial_toggles(scene, drawables)
        shown = thumbnail_drawables(scene, drawables) if self.size == THUMBNAIL else drawables
        scene.passages += own_passages(scene, [one for one in shown if is_in_own_text(scene, one)])
        groups = _group_by_subject(scene, [one for one in shown if not is_in_own_text(scene, one)])
        numbered = list(enumerate(groups))
        if scene.geometry == "3d":
            numbered.sort(key=lambda entry: entry[1][0].surface != "space")
        for index, (subject, group) in numbered:
            if subject.surface == "text":
                scene.passages += make_passages(subject.member, subject.value, group)
            elif subject.surface != "time":
                scene.canvases += self._planes(scene, index, subject, group)
            elif group or subject.is_audio:
                url = self.url and f"{self.url}/{scene.row}/media/{index}"
                scene.canvases.append(draw_timeline(subject, group, self.roots, self.size, url))

    def _image_url(self, scene: Scene, index: int, subject: Subject) -> str:
        if self.url:
            form = "full" if self.size == FULL else "small"
            query = "" if subject.frame is None else f"?frame={subject.frame}"
            return f"{self.url}/{scene.row}/media/{index}/{form}{query}"
        return data_url(subject.jpeg(self.roots, self.size), "jpeg")

    def _planes(
        self, scene: Scene, index: int, subject: Subject, drawables: list[Drawable]
    ) -> list[Canvas]:
        title = "From above" if subject.surface == "space" else subject.member
        shapes, size = _with_primitive(drawables, Shape), subject.size
        canvas = Canvas(title, (0, 0, 0, 0), self._marks(scene, drawables), subject=index)
        overlays: list[Overlay] = []
        try:
            if subject.locator is not None:
                size = subject.annotated_size(self.roots)
                canvas.layers.append(self._image_url(scene, index, subject))
        except TruthsetError as error:
            canvas.note = str(error)
        try:
            rasters = _with_primitive(drawables, Raster)
            overlays = load_overlays(
                rasters, self.roots, self.labels, self.ignore_value, self.size // 2
            )
        except TruthsetError as error:
            canvas.note = str(error)
        sizes = [size, *(overlay.size for overlay in overlays)]
        sizes += [part.image_size for s in shapes for part in (s.primitive, *s.parts.values())]
        size = next((known for known in sizes if known and min(known) > 0), None)
        fitted = scene.view or _fit_view(canvas.marks, subject.surface == "image")
        canvas.view = (0, 0, *size) if size else fitted
        if shapes and not overlays and has_segments(scene):
            return segment_canvases(canvas, is_thumbnail=self.size == THUMBNAIL)
        focused = [(match.true, match.predicted) for match in scene.matches if match.is_focused]
        classes = {label for pair in focused for label in pair if label is not None}
        return overlay_canvases(canvas, overlays, classes, captions=self.size == FULL) or [canvas]

    def _marks(self, scene: Scene, drawables: Sequence[Drawable]) -> list[Mark]:
        visible = [name for name in SHAPE_LAYERS if scene.toggles.get(name, True)]
        included = visible if self.size == THUMBNAIL else SHAPE_LAYERS
        marks = [
            mark
            for drawable in _with_primitive(drawables, Shape)
            if (mark := shape_mark(drawable, included, visible, self.size // 2))
        ]
        by_object = {id(mark.drawable.owner): mark for mark in marks}
        by_object |= {id(mark.drawable.item): mark for mark in marks}
        for arrow in _with_primitive(drawables, Arrow):
            ends = [by_object[id(end)] for end in arrow_ends(arrow) if id(end) in by_object]
            if arrow.match and len(ends) == 2:
                marks.append(arrow_mark(arrow, *ends))
        return marks


def share_views(scenes: Sequence[Scene]) -> None:
    """Give several models' blank planes one view, so that they can be compared by eye."""
    by_subject = defaultdict(list)
    for canvas in (canvas for scene in scenes for canvas in scene.canvases):
        if not (canvas.layers or canvas.is_timeline):
            by_subject[canvas.subject, canvas.title].append(canvas)
    for canvases in by_subject.values():
        views = [canvas.view for canvas in canvases]
        left, top = (min(view[axis] for view in views) for axis in (0, 1))
        right, bottom = (max(view[axis] + view[axis + 2] for view in views) for axis in (0, 1))
        for canvas in canvases:
            canvas.view = left, top, right - left, bottom - top


def _with_primitive(drawables: Sequence[Drawable], cls: type) -> list[Drawable]:
    return [drawable for drawable in drawables if isinstance(drawable.primitive, cls)]


def _group_by_subject(
    scene: Scene, drawables: Sequence[Drawable]
) -> list[tuple[Subject, list[Drawable]]]:
    """Pair each subject with its annotations. Those that fit none get a blank one, at the end."""
    frame = scene.frame.number if scene.frame else None
    groups: list[tuple[Subject, list[Drawable]]] = [
        (subject, []) for subject in find_subjects(scene.sample, frame=frame)
    ]
    for drawable in drawables:
        surface = drawable.primitive.surface
        fitting = [group for group in groups if group[0].surface == surface]
        same_member = [group for group in fitting if group[0].member == drawable.member]
        if surface == "text" and hasattr(scene.sample, drawable.primitive.field.partition(".")[0]):
            fitting = [group for group in fitting if not group[0].member]  # The sample's own field.
        if not (same_member or fitting):
            groups.append((Subject(surface, "", scene.sample), []))
        (same_member or fitting or groups[-1:])[0][1].append(drawable)
    return groups


def _fit_view(marks: Sequence[Mark], from_origin: bool) -> tuple[float, float, float, float]:
    """Return a view box that holds all the marks, with a margin."""
    bounds = [mark.bounds for mark in marks] or [(0, 0, 4, 3)]
    lefts, tops, rights, bottoms = zip(*bounds, strict=True)
    left, top = (min(*lefts, 0), min(*tops, 0)) if from_origin else (min(lefts), min(tops))
    width, height = max(rights) - left, max(bottoms) - top
    margin = max(width, height) / 25 or 1
    width, height = max(width, height / 2), max(height, width / 3)
    return left - margin, top - margin, width + 2 * margin, height + 2 * margin
