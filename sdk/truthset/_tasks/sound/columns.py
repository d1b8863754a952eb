"""Rows of tables as columns of annotations or predictions, with no object for any event."""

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
from truthset_schemas.sound.geometry import BoundingBox, TimeInterval
from truthset_schemas.sound.tags import PredictedTag, Tag

KeyOf = Callable[[str], str]


@dataclass(frozen=True)
class Placed:
    """Events, each with its clip and its label, which may be blank."""

    clips: Ints
    labels: NDArray[np.object_]
    bounds: Floats
    scores: Floats

    @classmethod
    def of(
        cls, tables: Sequence[EventTable], labels: Iterable[list[str]], clips: Iterable[int]
    ) -> Placed:
        """The events of some tables, end to end."""
        return cls(
            np.fromiter(clips, np.int64),
            np.array([label for own in labels for label in own], np.object_),
            np.concatenate([np.zeros((0, 4)), *(one.bounds for one in tables)]),
            np.concatenate([np.zeros(0), *(one.scores for one in tables)]),
        )

    def take(self, rows: Ints | Bools) -> Placed:
        """Some of the events."""
        return Placed(*(column[rows] for column in vars(self).values()))

    def is_among(self, labels: Collection[str]) -> Bools:
        """Which events have one of these labels."""
        return np.array([one in labels for one in self.labels.tolist()], np.bool_)

    def events(self, count: int, key_of: KeyOf, *, predicted: bool) -> Column:
        """The list of events of each of `count` clips."""
        own = self.take(np.argsort(self.clips, kind="stable"))
        labelled = own.labels != ""
        tags = _tags(own.labels[labelled], key_of, own.scores[labelled] if predicted else None)
        fields = {
            "sound_event": build.objects(clips.SoundEvent, {"geometry": _geometries(own.bounds)}),
            **({"score": build.numbers(own.scores)} if predicted else {}),
            "tags": build.lists(tags, arrays.offsets_of(labelled)),
        }
        cls = clips.SoundEventPrediction if predicted else clips.SoundEventAnnotation
        return own._by_clip(build.objects(cls, fields), count)

    def clip_tags(self, count: int, key_of: KeyOf, *, predicted: bool) -> Column:
        """Each clip's list of the classes that its events have, with their highest scores."""
        own = self.take(self.labels != "")
        own = own.take(np.argsort(own.clips, kind="stable"))
        codes, names = _coded(own.labels)
        _, firsts, cells = np.unique(
            own.clips * len(names) + codes, return_index=True, return_inverse=True
        )
        best = np.zeros(len(firsts))
        np.maximum.at(best, cells, own.scores)
        own = replace(own, scores=best[cells]).take(np.sort(firsts))
        return own._by_clip(_tags(own.labels, key_of, own.scores if predicted else None), count)

    def _by_clip(self, items: Column, count: int) -> Column:
        return build.lists(items, np.searchsorted(self.clips, np.arange(count + 1)))


def _coded(labels: NDArray[np.object_]) -> tuple[Ints, list[str]]:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels.tolist()))}
    return np.array([numbers[one] for one in labels.tolist()], np.int64), list(numbers)


def _tags(labels: NDArray[np.object_], key_of: KeyOf, scores: Floats | None) -> Column:
    codes, names = _coded(labels)
    fields = {"key": build.texts(list(map(key_of, names))), "value": build.texts(names)}
    tags = build.objects(Tag, fields).take(codes)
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


def as_operating_points(points: dict[str, Placed], count: int, key_of: KeyOf) -> Column:
    """Each clip's list of all the points."""
    each = (
        vars(replace(point, clips=point.clips * len(points) + place)).values()
        for place, point in enumerate(points.values())
    )
    every = Placed(*map(np.concatenate, zip(*each, strict=True)))
    fields = {
        "name": build.texts(list(points) * count),
        "sound_events": every.events(count * len(points), key_of, predicted=True),
    }
    return build.lists(
        build.objects(clips.OperatingPoint, fields), np.arange(count + 1) * len(points)
    )
