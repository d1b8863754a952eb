"""Gathers a tracking metric's batches into a test case and predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from truthset._tasks.class_lists import disambiguate_names
from truthset.maite._labels import Names, reconcile_labels
from truthset.maite._objects import Datum, datum_of, distinct_ids
from truthset.maite._tracking.datasets import UNCOUNTED, TrackingDataset
from truthset.maite._tracking.streams import as_video
from truthset.maite._tracking.targets import (
    TrackingTarget,
    Tracks,
    as_own_type,
    frames_of,
    parse_tracks,
    tracks_column,
    warn_of_uncounted,
    with_uncounted,
)
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.tracking import TrackingGroundTruth, TrackingInference


class _Video(NamedTuple):
    datum: Datum
    frame_count: int
    true: Tracks
    predicted: Tracks


class VideoCollector:
    """As `Collector`, for videos. Each sequence has the dataset's item and the model's."""

    def __init__(
        self,
        dataset: Any,
        titles: Sequence[str],
        names: Sequence[Names | None],
        types: Sequence[Any],
    ) -> None:
        self._dataset = dataset if isinstance(dataset, TrackingDataset) else None
        self._titles, self._given, self._types = titles, names, types
        self.reset()

    def cache_key(self) -> Any:
        """Everything here that affects the metrics."""
        maps = [list((names or {}).items()) for names in self._given]
        return [maps, self._dataset and self._dataset.metadata["id"], list(map(repr, self._types))]

    def reset(self) -> None:
        """Forget the batches."""
        self._names = list(self._given)
        self._videos: list[_Video] = []

    def add(
        self, predictions: Sequence[Any], targets: Sequence[Any], metadata: Sequence[Any]
    ) -> None:
        """Add a batch. If any video is invalid, none is added."""
        if not len(predictions) == len(targets) == len(metadata):
            raise InputError(
                f"a batch has {counted(len(predictions), 'prediction')} and "
                f"{counted(len(targets), 'target')} for {counted(len(metadata), 'video')}"
            )
        for side, given in enumerate((targets, predictions)):  # Our own targets bring their names.
            if self._names[side] is None and len(given) and isinstance(given[0], TrackingTarget):
                self._names[side] = dict(given[0].index2label or {}) or None
        self.all_names()
        numbers = range(len(self._videos), len(self._videos) + len(targets))
        self._videos += list(map(self._parse, predictions, targets, metadata, numbers))

    def _parse(self, prediction: Any, target: Any, metadata: Any, number: int) -> _Video:
        datum = datum_of(metadata, f"datum number {number}")
        place = f"the target of datum {datum.id}"
        frames = frames_of(target, place)
        true = parse_tracks(frames, place, self._names[0], predicted=False)
        ids = self._dataset.test_case.sample_ids if self._dataset else ()
        if self._dataset and str(datum.id) in ids:
            target = self._dataset.get_target(ids.index(str(datum.id)))
        if isinstance(target, TrackingTarget) and target._original is not None:
            true = with_uncounted(true, target, place)
        else:
            warn_of_uncounted(datum.metadata.get(UNCOUNTED, 0), place)
        place = f"the prediction for datum {datum.id}"
        predicted = parse_tracks(
            frames_of(prediction, place, len(frames)), place, self._names[1], predicted=True
        )
        return _Video(datum, len(frames), true, predicted)

    def all_names(self) -> Names:
        """The dataset's classes and the model's."""
        true, predicted = (names or {} for names in self._names)
        names = disambiguate_names(true)
        return reconcile_labels(names, predicted, f"the model {self._titles[1]!r}") | names

    def collected(self) -> tuple[Predictions[Any], TestCase[Any, Any]]:
        """All the batches, as predictions and a test case."""
        if not self._videos:
            raise InputError("the metric has no batches to score: call update first")
        data, counts, *sides = zip(*self._videos, strict=True)
        names, columns = self.all_names(), []
        built_in = TrackingGroundTruth, TrackingInference
        for cls, own_type, videos in zip(built_in, self._types, sides, strict=True):
            column = tracks_column(cls, videos, names)
            if own_type:
                pairs = zip(column, data, strict=True)
                column = Column.of([as_own_type(own_type, a, b.metadata) for a, b in pairs])
            columns.append(column)
        samples = Column.of(list(map(as_video, data, counts)))
        content = CaseContent(FrozenList(distinct_ids(data)), samples, columns[0])
        case = case_from_content(self._titles[0], content, names or None)
        return predictions_from_content(self._titles[1], PredictionContent(columns[1])), case
