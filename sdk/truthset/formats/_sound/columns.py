"""Rows of tables as columns of annotations or predictions, with no object for any event."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from truthset.formats._sound.tables import Event
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import TYPE
from truthset_schemas.native import Floats, Ints
from truthset_schemas.sound import clips
from truthset_schemas.sound.geometry import BoundingBox, TimeInterval
from truthset_schemas.sound.tags import PredictedTag, Tag


@dataclass
class Placed:
    """Events, each with its clip and its label, which may be blank."""

    clip_count: int
    key_of: Callable[[str], str]
    rows: list[tuple[int, str, Event]] = field(default_factory=list)

    def events(self, *, predicted: bool) -> Column:
        """Each clip's list of events."""
        rows = sorted(self.rows, key=lambda one: one[0])
        values = np.array([event[2:] for _, _, event in rows], np.float64).reshape(-1, 5)
        labelled = np.array([bool(label) for _, label, _ in rows], np.bool_)
        scores = values[labelled, 4] if predicted else None
        tags = self._tags([label for _, label, _ in rows if label], scores)
        fields = {
            "sound_event": build.objects(
                clips.SoundEvent, {"geometry": _geometries(values[:, :4])}
            ),
            **({"score": build.numbers(values[:, 4])} if predicted else {}),
            "tags": build.lists(tags, arrays.offsets_of(labelled)),
        }
        cls = clips.SoundEventPrediction if predicted else clips.SoundEventAnnotation
        return build.lists(build.objects(cls, fields), self._offsets([one[0] for one in rows]))

    def clip_tags(self, *, predicted: bool) -> Column:
        """Each clip's list of the classes that its events have, with their highest scores."""
        best: dict[tuple[int, str], float] = {}
        for clip, label, event in sorted(self.rows, key=lambda one: one[0]):
            if label:
                best[clip, label] = max(best.get((clip, label), 0), event.score)
        scores = np.array(list(best.values()), np.float64) if predicted else None
        tags = self._tags([label for _, label in best], scores)
        return build.lists(tags, self._offsets([clip for clip, _ in best]))

    def _offsets(self, owners: Sequence[int]) -> Ints:
        return np.searchsorted(np.array(owners, np.int64), np.arange(self.clip_count + 1))

    def _tags(self, labels: Sequence[str], scores: Floats | None) -> Column:
        keys = {label: self.key_of(label) for label in set(labels)}
        fields = {"key": build.texts([keys[one] for one in labels]), "value": build.texts(labels)}
        tags = build.objects(Tag, fields)
        if scores is None:
            return tags
        return build.objects(PredictedTag, {"tag": tags, "score": build.numbers(scores)})


def _geometries(bounds: Floats) -> Column:
    """A box for each row that has frequencies, and otherwise an interval."""
    given = ~np.isnan(bounds)
    offsets, is_box = arrays.offsets_of(given.sum(axis=1)), given[:, 1]
    fields = {"coordinates": build.lists(build.numbers(bounds[given]), offsets, kind="tuple")}
    if is_box.all() or not is_box.any():
        return build.objects(BoundingBox if is_box.any() else TimeInterval, fields)
    names = arrays.text_to_arrow([("TimeInterval", "BoundingBox")[one] for one in is_box.tolist()])
    return build.struct(
        "object", fields, len(bounds), None, [TimeInterval, BoundingBox], {TYPE: names}
    )


def as_operating_points(points: dict[str, Placed], count: int) -> Column:
    """Each clip's list of all the points."""
    every = Placed(count * len(points), next(iter(points.values())).key_of)
    for place, point in enumerate(points.values()):
        every.rows += [
            (clip * len(points) + place, label, event) for clip, label, event in point.rows
        ]
    fields = {
        "name": build.texts(list(points) * count),
        "sound_events": every.events(predicted=True),
    }
    return build.lists(
        build.objects(clips.OperatingPoint, fields), np.arange(count + 1) * len(points)
    )
