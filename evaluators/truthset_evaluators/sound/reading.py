"""Finds events and tags in the columns of a batch, and maps each tag to a class."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.fields import Items, find_items, flatten
from truthset_evaluators.sound.events import NO_CLASS, ClipEvents, Events, Tags
from truthset_evaluators.sound.settings import Settings
from truthset_evaluators.sound.shapes import Shapes
from truthset_native import Floats, Ints
from truthset_schemas.annotation import TimeSegment
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, listed
from truthset_schemas.results import Batch
from truthset_schemas.sound.clips import (
    PredictedTag,
    SoundEventAnnotation,
    SoundEventPrediction,
    Tag,
    class_key,
)

UNLABELLED = "event"

# Tags before they are mapped to classes, and the (key, value) pairs that their `classes` index.
RawTags = tuple[Tags, list[tuple[str | None, str]]]
# The classes, and the true and the predicted tags of whole clips.
ClipTags = tuple[list[str], Tags, Tags]


def _map_to_classes(batch: Batch, sides: Sequence[RawTags]) -> tuple[list[str], list[Tags]]:
    """Map the true tags, which come first, and the predicted ones to the test case's classes.

    If it declares none, each tag value is a class. Tags that are not classes are dropped.
    """
    declared: Mapping[Any, str] = batch.label_names or {}
    values = {value for _, pairs in sides for _, value in pairs}
    names = list(dict.fromkeys(declared.values())) or in_natural_order(batch.labels or values)
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    by_tag = {key: name for key, name in declared.items() if "=" in str(key)}

    def class_of(key: str | None, value: str) -> int:
        name = by_tag.get(class_key(key, value)) if by_tag and key is not None else value
        return numbers.get(name, NO_CLASS)

    mapped = []
    for side, (tags, pairs) in enumerate(sides):
        classes = np.array([*(class_of(*pair) for pair in pairs), NO_CLASS])[tags.classes]
        kept = np.flatnonzero(classes != NO_CLASS)
        if (np.diff(tags.owners[kept]) == 0).any():  # Of duplicates, keep the first top score.
            kept = kept[np.argsort(-tags.scores[kept], kind="stable")]
            cells = tags.owners[kept] * len(names) + classes[kept]
            kept = kept[np.unique(cells, return_index=True)[1]]
            kept = np.sort(kept) if side == 0 else kept  # Predicted ties go to the first class.
        columns = tags.owners[kept], classes[kept], tags.scores[kept], tags.indexes[kept]
        mapped.append(Tags(tags.count, *columns))
    return names, mapped


def _find(batch: Batch, settings: Settings, is_predicted: bool, kinds: Sequence[type]) -> Items:
    option = "inference_field" if is_predicted else "ground_truth_field"
    return find_items(
        batch.inferences if is_predicted else batch.ground_truths,
        batch.sample_ids,
        [functools.partial(Layout.is_of, base=cls) for cls in kinds],
        wanted=" or ".join(cls.__name__ for cls in kinds),
        name=getattr(settings, option),
        option=option,
        file=None,
    )


def _raw_tags(tags: Column, offsets: Ints, indexes: Ints) -> RawTags:
    fields, scores = tags.fields(), np.ones(len(tags))
    if tags.layout.is_of(PredictedTag):
        fields, scores = fields["tag"].fields(), arrays.to_numpy(fields["score"].array, 0.0)
    pairs: list[tuple[str | None, str]] = []
    codes = np.zeros(0, np.int64)
    if len(tags):
        (key_codes, keys), (value_codes, values) = (
            arrays.codes_of(fields[name].array) for name in ("key", "value")
        )
        unique, codes = np.unique(key_codes * len(values) + value_codes, return_inverse=True)
        pairs = [
            (keys[pair // len(values)], values[pair % len(values)]) for pair in unique.tolist()
        ]
    return Tags(len(offsets) - 1, arrays.owners_of(offsets), codes, scores, indexes), pairs


def _events(items: Items) -> tuple[Events, RawTags]:
    """Read events. Their tags are not yet mapped to classes."""
    scores, count = items.numbers("score", 1.0), len(items)
    if items.column.layout.is_of(TimeSegment):
        for flag in ("crowd", "ignore"):
            if (marked := items.numbers(flag, False)).any():
                place = items.place(int(marked.argmax()))
                raise InputError(f"{place} is marked {flag}, which sound metrics do not support")
        shapes = Shapes.intervals(items.numbers("start", 0.0), items.numbers("end", 0.0))
        codes, names = items.labels()
        names += [UNLABELLED] * bool((codes < 0).any())
        codes = codes % max(len(names), 1)
        tags = Tags(count, np.arange(count), codes, scores, np.zeros_like(codes))
        raw_tags: RawTags = tags, [(None, name) for name in names]
    else:
        shapes = Shapes.of_column(items.fields["sound_event"].fields()["geometry"])
        raw_tags = _raw_tags(*flatten(items.fields["tags"]))
    return Events(items.samples, items.indexes, shapes, scores, raw_tags[0], items.path), raw_tags


def find_events(batch: Batch, settings: Settings) -> tuple[Items, Items]:
    """The annotated and the predicted events."""
    return (
        _find(batch, settings, False, [SoundEventAnnotation, TimeSegment]),
        _find(batch, settings, True, [SoundEventPrediction, TimeSegment]),
    )


def _operating_points(batch: Batch, predicted: Items) -> list[Items]:
    """The events of each operating point. A clip that lacks a point has no events at it."""
    field = batch.inferences.fields().get("operating_points")
    points, offsets, _ = flatten(field) if field is not None else (Column.of([]), None, None)
    if offsets is None or not len(points) or "sound_events" not in points.fields():
        return []
    codes, names = arrays.codes_of(points.fields()["name"].array)
    events, starts, indexes = flatten(points.fields()["sound_events"])
    owners = arrays.owners_of(starts)
    clips, per_point = arrays.owners_of(offsets)[owners], []
    for code in range(len(names)):
        rows = np.flatnonzero(codes[owners] == code)
        bounds = np.searchsorted(clips[rows], np.arange(len(batch) + 1))
        column = events.take(rows)
        per_point.append(replace(predicted, column=column, offsets=bounds, indexes=indexes[rows]))
    return per_point


def _first_valid(fields: Mapping[str, Column], names: Sequence[str], count: int) -> Floats:
    values = np.full(count, np.nan)
    for name in reversed(names):
        if name in fields and fields[name].layout.kind in ("int", "float"):
            values = np.where(fields[name].valid(), arrays.to_numpy(fields[name].array), values)
    return values


def _clip_times(samples: Column) -> tuple[Floats, Floats]:
    fields = samples.fields()
    for parent in ("recording", "metadata"):
        inner = fields[parent].fields() if parent in fields else {}
        fields |= {f"{parent}.{name}": column for name, column in inner.items()}
    starts = np.nan_to_num(_first_valid(fields, ["start_time"], len(samples)))
    ends = ["end_time", "recording.duration", "duration", "metadata.duration"]
    return starts, _first_valid(fields, ends, len(samples)) - starts


def _warnings(sides: Sequence[RawTags], true: Tags, predicted: Tags, what: str) -> list[str]:
    """Warn if both sides have tags, but no class in common."""
    values = [dict.fromkeys(value for _, value in pairs) for _, pairs in sides[:2]]
    if not all(values) or np.isin(predicted.classes, true.classes).any():
        return []
    return [
        f"no predicted class is that of an annotated {what}: the annotations have "
        f"{listed(values[0])}, and the predictions {listed(values[1])}"
    ]


def read_events(batch: Batch, settings: Settings) -> tuple[ClipEvents, list[str]]:
    """The events of a batch, and any warnings."""
    items = find_events(batch, settings)
    sides, raw_tags = zip(*map(_events, [*items, *_operating_points(batch, items[1])]), strict=True)
    classes, tags = _map_to_classes(batch, raw_tags)
    true, predicted, *points = (
        replace(events, tags=mapped) for events, mapped in zip(sides, tags, strict=True)
    )
    clips = ClipEvents(classes, *_clip_times(batch.samples), true, predicted, points)
    return clips, _warnings(raw_tags, true.tags, predicted.tags, "event")


def read_clip_tags(batch: Batch, settings: Settings) -> tuple[ClipTags, tuple[str, str], list[str]]:
    """The tags of a batch's clips, the names of the predicted and true field, and any warnings."""
    items = _find(batch, settings, False, [Tag]), _find(batch, settings, True, [PredictedTag])
    raw_tags = [_raw_tags(side.column, side.offsets, side.indexes) for side in items]
    classes, (true, predicted) = _map_to_classes(batch, raw_tags)
    warnings = _warnings(raw_tags, true, predicted, "clip") + [
        f"{settings.task} scores the tags of whole clips, but {side.owner}.{side.path} is always "
        "empty"
        for side in items
        if not len(side) and len(batch) > 1
    ]
    return (classes, true, predicted), (items[1].path, items[0].path), warnings
