"""Builds columns of annotations or predictions from table rows, without an object per event."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from truthset._tasks.sound.tables import EventTable
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import TYPE
from truthset_schemas.sound import clips
from truthset_schemas.sound.clips import PredictedTag, Tag
from truthset_schemas.sound.geometry import BoundingBox, TimeInterval

KeyOf = Callable[[str], str]


@dataclass(frozen=True)
class ClipEvents:
    """Events, each with its clip and its label, which may be blank."""

    clips: Ints
    labels: NDArray[np.object_]
    bounds: Floats
    scores: Floats

    @classmethod
    def of(
        cls, tables: Sequence[EventTable], labels: Iterable[list[str]], clips: Iterable[int]
    ) -> ClipEvents:
        """Concatenate the events of some tables."""
        return cls(
            np.fromiter(clips, np.int64),
            np.array([label for table_labels in labels for label in table_labels], np.object_),
            np.concatenate([np.zeros((0, 4)), *(table.bounds for table in tables)]),
            np.concatenate([np.zeros(0), *(table.scores for table in tables)]),
        )

    def take(self, rows: Ints | Bools) -> ClipEvents:
        """Select events by index or mask."""
        return ClipEvents(*(column[rows] for column in vars(self).values()))

    def is_among(self, labels: Collection[str]) -> Bools:
        """Which events have one of these labels."""
        return np.array([label in labels for label in self.labels.tolist()], np.bool_)

    def fields(self, count: int, key_of: KeyOf, *, predicted: bool) -> dict[str, Column]:
        """The events and the tags of each of `count` clips."""
        events = self.events(count, key_of, predicted)
        return {"sound_events": events, "tags": self._clip_tags(count, key_of, predicted)}

    def events(self, count: int, key_of: KeyOf, predicted: bool) -> Column:
        """The list of events of each of `count` clips."""
        ordered = self.take(np.argsort(self.clips, kind="stable"))
        labelled = ordered.labels != ""
        tags = ordered.take(labelled)._tags(key_of, predicted)
        sounds = build.objects(clips.SoundEvent, {"geometry": _geometries(ordered.bounds)})
        fields = {
            "sound_event": sounds,
            **({"score": build.numbers(ordered.scores)} if predicted else {}),
            "tags": build.lists(tags, arrays.offsets_of(labelled)),
        }
        cls = clips.SoundEventPrediction if predicted else clips.SoundEventAnnotation
        return ordered._by_clip(build.objects(cls, fields), count)

    def _clip_tags(self, count: int, key_of: KeyOf, predicted: bool) -> Column:
        """Each clip's list of the classes that its events have, with their highest scores."""
        tagged = self.take(self.labels != "")
        tagged = tagged.take(np.argsort(tagged.clips, kind="stable"))
        codes, names = _encode_labels(tagged.labels)
        _, firsts, cells = np.unique(
            tagged.clips * len(names) + codes, return_index=True, return_inverse=True
        )
        top_scores = np.zeros(len(firsts))
        np.maximum.at(top_scores, cells, tagged.scores)
        tagged = replace(tagged, scores=top_scores[cells]).take(np.sort(firsts))
        return tagged._by_clip(tagged._tags(key_of, predicted), count)

    def _tags(self, key_of: KeyOf, predicted: bool) -> Column:
        codes, names = _encode_labels(self.labels)
        fields = {"key": build.texts(list(map(key_of, names))), "value": build.texts(names)}
        tags = build.objects(Tag, fields).take(codes)
        if not predicted:
            return tags
        return build.objects(PredictedTag, {"tag": tags, "score": build.numbers(self.scores)})

    def _by_clip(self, items: Column, count: int) -> Column:
        return build.lists(items, np.searchsorted(self.clips, np.arange(count + 1)))


def _encode_labels(labels: NDArray[np.object_]) -> tuple[Ints, list[str]]:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels.tolist()))}
    return np.array([numbers[label] for label in labels.tolist()], np.int64), list(numbers)


def _geometries(bounds: Floats) -> Column:
    """A box for each row that has frequencies, and otherwise an interval."""
    given = ~np.isnan(bounds)
    offsets, is_box = arrays.offsets_of(given.sum(axis=1)), given[:, 1]
    fields = {"coordinates": build.lists(build.numbers(bounds[given]), offsets, kind="tuple")}
    if is_box.all() or not is_box.any():
        return build.objects(BoundingBox if is_box.any() else TimeInterval, fields)
    names = arrays.text_to_arrow([("TimeInterval", "BoundingBox")[box] for box in is_box.tolist()])
    return build.struct(
        "object", fields, len(bounds), None, [TimeInterval, BoundingBox], {TYPE: names}
    )


def as_operating_points(points: dict[str, ClipEvents], count: int, key_of: KeyOf) -> Column:
    """Each clip's list of operating points."""
    fields_by_point = (
        vars(replace(point, clips=point.clips * len(points) + place)).values()
        for place, point in enumerate(points.values())
    )
    events = ClipEvents(*map(np.concatenate, zip(*fields_by_point, strict=True)))
    fields = {
        "name": build.texts(list(points) * count),
        "sound_events": events.events(count * len(points), key_of, predicted=True),
    }
    offsets = np.arange(count + 1) * len(points)
    return build.lists(build.objects(clips.OperatingPoint, fields), offsets)
