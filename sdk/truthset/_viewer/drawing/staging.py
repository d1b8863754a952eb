"""Puts each annotation on the picture, the recording or the text that it is about."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from truthset._viewer import media
from truthset._viewer.drawing import label_maps, shapes, texts, times
from truthset._viewer.drawing.placing import annotations_of, name_the_ends
from truthset._viewer.drawing.scene import Canvas, Mark, Placed, Scene
from truthset._viewer.drawing.subjects import Subject, subjects_of
from truthset_schemas.annotation import TextSegment
from truthset_schemas.errors import TruthsetError
from truthset_schemas.scene_graph import Relation

THUMBNAIL, FULL = 400, 2400  # The longest side of a picture, in pixels.
_MOST_MARKS_ON_A_THUMBNAIL, _MOST_TAGS = 150, 50

# The annotations that each kind of subject takes.
_TAKES = {
    "image": (*shapes.FLAT, *label_maps.TYPES, Relation),
    "sound": times.TYPES,
    "time": times.TYPES,
    "text": (TextSegment,),
    "space": shapes.SOLID,
}


@dataclass(frozen=True)
class Stage:
    """How scenes are drawn.

    `link` gives the URL of a row's numbered subject. Without it, media are put in the page itself.
    """

    roots: media.Roots
    naming: label_maps.Naming
    longest: int
    link: Callable[[int, int], str] | None

    def draw(self, scene: Scene) -> None:
        """Fill in a scene's canvases and passages."""
        annotations = list(annotations_of(scene, with_hidden=self.longest == FULL))
        name_the_ends(scene.pairs, annotations)
        scene.parts = _parts(annotations)
        glanced = _for_a_glance(scene, annotations)
        scene.parts["tags"] = len(glanced) <= _MOST_TAGS
        if self.longest == THUMBNAIL:
            annotations = glanced
        for number, (subject, own) in enumerate(_shared_out(scene, annotations)):
            if subject.kind == "text":
                scene.passages += texts.passages_of(subject.member, subject.value, own)
            elif subject.kind in ("image", "space"):
                scene.canvases += self._plane(scene, number, subject, own)
            elif own or subject.kind == "sound":
                scene.canvases.append(self._timeline(scene, number, subject, own))

    def content(self, subject: Subject) -> bytes:
        """A subject's picture or spectrogram, as a JPEG."""
        if subject.kind == "sound":
            return subject.span(self.roots).spectrogram(min(self.longest, 1200))
        return media.picture(self.roots.find(subject.locator or ""), subject.size, self.longest)

    def _url(self, scene: Scene, number: int, subject: Subject) -> str:
        if self.link:
            return f"{self.link(scene.row, number)}/{'full' if self.longest == FULL else 'small'}"
        return media.data_url(self.content(subject), "jpeg")

    def _plane(
        self, scene: Scene, number: int, subject: Subject, own: list[Placed]
    ) -> list[Canvas]:
        title = "From above" if subject.kind == "space" else subject.member
        canvas, size = Canvas(title, (0, 0, 0, 0), self._marks(scene, own)), subject.size
        masks = [one for one in own if isinstance(one.item, label_maps.TYPES)]
        paintings: list[label_maps.Painting] = []
        try:
            if subject.locator is not None:
                size = media.picture_size(self.roots.find(subject.locator), size)
                canvas.layers.append(self._url(scene, number, subject))
        except TruthsetError as error:
            canvas.note = str(error)
        try:
            paintings = label_maps.paintings_of(masks, self.roots, self.naming, self.longest // 2)
        except TruthsetError as error:
            canvas.note = str(error)
        known = [size, *(one.size for one in paintings), *(shapes.size_of(one.item) for one in own)]
        size = next((one for one in known if one and min(one) > 0), None)
        canvas.view = (0, 0, *size) if size else _around(canvas.marks, subject.kind == "image")
        return label_maps.painted(canvas, paintings, named=self.longest == FULL) or [canvas]

    def _marks(self, scene: Scene, own: Sequence[Placed]) -> list[Mark]:
        every = "box", *shapes.PARTS
        shown = [name for name in every if scene.parts.get(name, True)]
        parts = shown if self.longest == THUMBNAIL else every
        marks = {
            (id(one.item), one.side, at): shapes.mark_of(one, parts, shown, self.longest // 2)
            for at, one in enumerate(own)
            if isinstance(one.item, shapes.FLAT + shapes.SOLID)
        }
        by_item = {key[0]: mark for key, mark in marks.items()}
        arrows = [
            shapes.relation_mark(one, lambda end: by_item.get(id(end)))
            for one in own
            if isinstance(one.item, Relation) and one.pair
        ]
        for arrow in filter(None, arrows):  # A ranking's wrong guesses would bury the picture.
            arrow.is_quiet = arrow.placed.side == "prediction"
        return [mark for mark in (*marks.values(), *arrows) if mark]

    def _timeline(self, scene: Scene, number: int, subject: Subject, own: list[Placed]) -> Canvas:
        (start, end), highest, layers, note = subject.times, None, [], None
        try:
            if subject.locator is not None:
                end, highest = subject.span(self.roots).extent()
                layers.append(self._url(scene, number, subject))
        except TruthsetError as error:
            note = str(error)
        canvas = times.time_canvas(subject.member, own, start, end, highest)
        canvas.layers, canvas.note = layers, note
        if layers and self.link:
            canvas.audio = f"{self.link(scene.row, number)}/audio"
        return canvas


def _shared_out(scene: Scene, annotations: Sequence[Placed]) -> list[tuple[Subject, list[Placed]]]:
    """Each subject with its annotations. Those that have none get a blank one, at the end."""
    shares: list[tuple[Subject, list[Placed]]] = [(one, []) for one in subjects_of(scene.sample)]
    for placed in annotations:
        kinds = [kind for kind, types in _TAKES.items() if isinstance(placed.item, types)]
        fitting = [share for share in shares if share[0].kind in kinds]
        named = [share for share in fitting if share[0].member == placed.member]
        if isinstance(placed.item, TextSegment):  # Otherwise it names a field of the sample.
            fitting = [share for share in fitting if not share[0].member]
            if not hasattr(scene.sample, placed.item.text_field.partition(".")[0]):
                fitting = [share for share in shares if share[0].kind == "text"]
        if not (named or fitting):
            shares.append((Subject(kinds[-1], "", scene.sample), []))
        (named or fitting or shares[-1:])[0][1].append(placed)
    return shares


def _parts(annotations: Sequence[Placed]) -> dict[str, bool]:
    """The optional things that can be drawn, and whether each is at first.

    A truth's mask or keypoints are clutter unless the model predicts such things too, and then its
    box is. So are predictions that are not scored, among scored ones of the same type.
    """
    parts: dict[str, bool] = {}
    for item, side, *_ in annotations:
        for name in shapes.PARTS:
            if isinstance(getattr(item, name, None), shapes.FLAT):
                parts[name] = parts.get(name) or side == "prediction"
        if isinstance(item, Relation):
            parts["relations"] = True
    if any(map(parts.get, shapes.PARTS)):
        parts["box"] = False
    marks = [one for one in annotations if not isinstance(one.item, (Relation, *label_maps.TYPES))]
    if unscored := [one for one in marks if one.pair is None]:
        scored = {type(one.item) for one in marks if one.pair and one.side == "prediction"}
        others = {type(one.item) for one in unscored if one.side == "prediction"}
        parts["unscored"] = not scored & others
    return parts


def _for_a_glance(scene: Scene, annotations: Sequence[Placed]) -> list[Placed]:
    """What a sample's page shows at first."""

    def is_shown(one: Placed) -> bool:
        if isinstance(one.item, Relation):
            return one.side == "truth"
        if one.pair is None:
            return scene.parts.get("unscored", True) or isinstance(one.item, label_maps.TYPES)
        return scene.status_of(one) is not None

    shown = list(filter(is_shown, annotations))
    return [
        one
        for side in ("truth", "prediction")
        for one in [each for each in shown if each.side == side][:_MOST_MARKS_ON_A_THUMBNAIL]
    ]


def _around(marks: Sequence[Mark], from_origin: bool) -> tuple[float, float, float, float]:
    """A blank canvas that holds the marks."""
    lefts, tops, rights, bottoms = zip(
        *[one.bounds for one in marks] or [(0, 0, 4, 3)], strict=True
    )
    left, top = (min(*lefts, 0), min(*tops, 0)) if from_origin else (min(lefts), min(tops))
    width, height = max(rights) - left, max(bottoms) - top
    margin = max(width, height) / 25 or 1
    return (
        left - margin,
        top - margin,
        max(width, height / 2) + 2 * margin,
        max(height, width / 3) + 2 * margin,
    )
