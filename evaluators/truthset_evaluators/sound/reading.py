"""Finds events and tags in the columns of users' types, and gives each tag its class."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.fields import Items, find_items, flatten
from truthset_evaluators.sound.events import NO_CLASS, Events, Scene, Tags
from truthset_evaluators.sound.settings import Settings
from truthset_evaluators.sound.shapes import Shapes
from truthset_native import Floats, Ints
from truthset_schemas.annotation import TimeSegment
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, listed
from truthset_schemas.results import Batch
from truthset_schemas.sound.clips import SoundEventAnnotation, SoundEventPrediction
from truthset_schemas.sound.tags import PredictedTag, Tag, class_key

UNLABELLED = "event"


@dataclass(frozen=True)
class Written:
    """Tags as they are written. `codes` index `distinct`, whose pairs are a key and a value."""

    tags: Tags
    distinct: list[tuple[str | None, str]]


class Classes:
    """The test case's classes. Without any, each value of a tag is one."""

    def __init__(self, batch: Batch, written: Sequence[Written]) -> None:
        declared: Mapping[Any, str] = batch.label_names or {}
        values = {value for one in written for _, value in one.distinct}
        self.names = list(dict.fromkeys(declared.values())) or in_natural_order(
            batch.labels or values
        )
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._by_tag = {key: name for key, name in declared.items() if "=" in str(key)}

    def of(self, written: Written, *, predicted: bool) -> Tags:
        """The tags that are classes. Of repeats, the highest scored or else the first is kept."""
        numbers = [self._number(*one) for one in written.distinct]
        tags = written.tags
        classes = np.array([*numbers, NO_CLASS])[tags.classes]
        kept = np.flatnonzero(classes != NO_CLASS)
        if (np.diff(tags.owners[kept]) == 0).any():
            kept = kept[np.argsort(-tags.scores[kept], kind="stable")]
            cells = tags.owners[kept] * len(self.names) + classes[kept]
            kept = kept[np.unique(cells, return_index=True)[1]]
            kept = kept if predicted else np.sort(kept)  # Of equal scores, the first class wins.
        return Tags(
            tags.count, tags.owners[kept], classes[kept], tags.scores[kept], tags.indexes[kept]
        )

    def _number(self, key: str | None, value: str) -> int:
        by_tag = self._by_tag and key is not None
        name = self._by_tag.get(class_key(key or "", value)) if by_tag else value
        return NO_CLASS if name is None else self._numbers.get(name, NO_CLASS)


def _find(batch: Batch, settings: Settings, predicted: bool, kinds: Sequence[type]) -> Items:
    option = "inference_field" if predicted else "ground_truth_field"
    return find_items(
        batch.inferences if predicted else batch.ground_truths,
        batch.sample_ids,
        [functools.partial(Layout.is_of, base=cls) for cls in kinds],
        wanted=" or ".join(cls.__name__ for cls in kinds),
        name=getattr(settings, option),
        option=option,
        file=None,
    )


def _written(tags: Column, offsets: Ints, indexes: Ints) -> Written:
    fields, scores = tags.fields(), np.ones(len(tags))
    if tags.layout.is_of(PredictedTag):
        fields, scores = fields["tag"].fields(), arrays.to_numpy(fields["score"].array, 0.0)
    distinct: list[tuple[str | None, str]] = []
    codes = np.zeros(0, np.int64)
    if len(tags):
        (key_codes, keys), (value_codes, values) = (
            arrays.codes_of(fields[name].array) for name in ("key", "value")
        )
        pairs, codes = np.unique(key_codes * len(values) + value_codes, return_inverse=True)
        distinct = [
            (keys[pair // len(values)], values[pair % len(values)]) for pair in pairs.tolist()
        ]
    owners = arrays.owners_of(offsets)
    return Written(Tags(len(offsets) - 1, owners, codes, scores, indexes), distinct)


def _events(items: Items) -> tuple[Events, Written]:
    """The events, whose tags are not yet classes."""
    scores, count = items.numbers("score", 1.0), len(items)
    if items.column.layout.is_of(TimeSegment):
        for flag in ("crowd", "ignore"):
            if (marked := items.numbers(flag, False)).any():
                place = items.place(int(marked.argmax()))
                raise InputError(f"{place} is marked {flag}, which no sound metric has a rule for")
        shapes = Shapes.in_time(items.numbers("start", 0.0), items.numbers("end", 0.0))
        codes, names = items.labels()
        names += [UNLABELLED] * bool((codes < 0).any())
        tags = Tags(
            count, np.arange(count), codes % max(len(names), 1), scores, np.zeros_like(codes)
        )
        written = Written(tags, [(None, name) for name in names])
    else:
        shapes = Shapes.of_column(items.fields["sound_event"].fields()["geometry"])
        written = _written(*flatten(items.fields["tags"]))
    return Events(items.samples, items.indexes, shapes, scores, written.tags, items.path), written


def find_events(batch: Batch, settings: Settings) -> tuple[Items, Items]:
    """The annotated and the predicted events."""
    return (
        _find(batch, settings, False, [SoundEventAnnotation, TimeSegment]),
        _find(batch, settings, True, [SoundEventPrediction, TimeSegment]),
    )


def _operating_points(batch: Batch, found: Items) -> list[Items]:
    """The events of each point. A clip that lacks a point has no event there."""
    field = batch.inferences.fields().get("operating_points")
    points, offsets, _ = flatten(field) if field is not None else (Column.of([]), None, None)
    if offsets is None or not len(points) or "sound_events" not in points.fields():
        return []
    codes, names = arrays.codes_of(points.fields()["name"].array)
    events, starts, indexes = flatten(points.fields()["sound_events"])
    owners = arrays.owners_of(starts)
    clips, each = arrays.owners_of(offsets)[owners], []
    for code in range(len(names)):
        rows = np.flatnonzero(codes[owners] == code)
        own = np.searchsorted(clips[rows], np.arange(len(batch) + 1))
        each.append(replace(found, column=events.take(rows), offsets=own, indexes=indexes[rows]))
    return each


def _first_known(fields: Mapping[str, Column], names: Sequence[str], count: int) -> Floats:
    known = np.full(count, np.nan)
    for name in reversed(names):
        if name in fields and fields[name].layout.kind in ("int", "float"):
            known = np.where(fields[name].valid(), arrays.to_numpy(fields[name].array), known)
    return known


def _clip_times(samples: Column) -> tuple[Floats, Floats]:
    fields = samples.fields()
    for holder in ("recording", "metadata"):
        inner = fields[holder].fields() if holder in fields else {}
        fields |= {f"{holder}.{name}": column for name, column in inner.items()}
    starts = np.nan_to_num(_first_known(fields, ["start_time"], len(samples)))
    ends = ["end_time", "recording.duration", "duration", "metadata.duration"]
    return starts, _first_known(fields, ends, len(samples)) - starts


def _warnings(classes: Classes, sides: Sequence[Written], what: str) -> list[str]:
    """Says so if one side has tags, and none of them is a class that the other has."""
    true, found = (classes.of(one, predicted=False).classes for one in sides[:2])
    if not (sides[0].distinct and sides[1].distinct) or np.isin(found, true).any():
        return []
    given = [listed(dict.fromkeys(value for _, value in one.distinct)) for one in sides[:2]]
    return [
        f"no predicted class is that of an annotated {what}: the annotations have {given[0]}, and "
        f"the predictions {given[1]}"
    ]


def read_scene(batch: Batch, settings: Settings) -> tuple[Scene, list[str]]:
    """The events of a batch, and any warnings."""
    items = find_events(batch, settings)
    read = list(map(_events, [*items, *_operating_points(batch, items[1])]))
    written = [one for _, one in read]
    classes = Classes(batch, written)
    true, found, *points = (
        replace(events, tags=classes.of(tags, predicted=at > 0))
        for at, (events, tags) in enumerate(read)
    )
    scene = Scene(classes.names, *_clip_times(batch.samples), true, found, points)
    return scene, _warnings(classes, written, "event")


@dataclass(frozen=True)
class ClipTags:
    """The classes of whole clips, and the fields that hold them."""

    classes: list[str]
    true: Tags
    found: Tags
    paths: tuple[str, str]


def read_clip_tags(batch: Batch, settings: Settings) -> tuple[ClipTags, list[str]]:
    """The tags of a batch's clips, and any warnings."""
    items = _find(batch, settings, False, [Tag]), _find(batch, settings, True, [PredictedTag])
    written = [_written(one.column, one.offsets, one.indexes) for one in items]
    classes = Classes(batch, written)
    true, found = classes.of(written[0], predicted=False), classes.of(written[1], predicted=True)
    warnings = _warnings(classes, written, "clip") + [
        f"{settings.task} scores the tags of whole clips, but {one.owner}.{one.path} is always "
        "empty"
        for one in items
        if not len(one) and len(batch) > 1
    ]
    return ClipTags(classes.names, true, found, (items[0].path, items[1].path)), warnings
