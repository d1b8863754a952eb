"""A test case of videos as a MAITE dataset, and a MAITE dataset of videos as a test case."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from truthset._core.running.sample_files import file_states
from truthset._io.dataset_images import register
from truthset._io.progress import Activity
from truthset._tasks.class_lists import disambiguate_names
from truthset.maite._labels import Names, as_index2label
from truthset.maite._objects import as_sample, datum_of, distinct_ids, metadata_of
from truthset.maite._tracking.streams import (
    SCHEME,
    VideoFrame,
    as_video,
    load_frames,
    video_metadata,
)
from truthset.maite._tracking.targets import (
    TrackingTarget,
    TrackSource,
    as_own_type,
    frames_of,
    parse_tracks,
    tracks_column,
    with_uncounted,
)
from truthset_schemas.cases import CaseContent, TestCase, case_from_content, content_of
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.errors import TruthsetError, UserCodeError
from truthset_schemas.frozen import FrozenList
from truthset_schemas.identity import canonical, digest
from truthset_schemas.provenance import Provenance
from truthset_schemas.tracking import TrackingGroundTruth

if TYPE_CHECKING:
    from maite.protocols import DatasetMetadata
    from maite.protocols.multiobject_tracking import DatumMetadata

UNCOUNTED = "uncounted_objects"  # A key of a datum's metadata, which outlives its target.


class TrackingDataset:
    """What `to_dataset` gives for videos: a `FieldwiseDataset` whose frames are decoded lazily.

    Attributes
    ----------
    test_case
        The test case that it shows.
    index2label
        The name of each class number. It is in `metadata` too.
    """

    def __init__(self, case: TestCase[Any, Any], names: Names | None, field: str | None) -> None:
        self._content = content = content_of(case)
        self._source = source = TrackSource(
            content.ground_truths, content.samples, content.sample_ids, predicted=False, field=field
        )
        names = names or as_index2label(case.labels) or source.default_names()
        source.number_by(names)
        self.test_case, self.index2label = case, names
        files = file_states(content.samples)
        cache_key = [content.hash, content.sample_keys, files, list(names.items()), source.paths]
        self.metadata: DatasetMetadata = {
            "id": f"{case.name}-{digest(canonical(cache_key))}",
            "index2label": names,
        }

    def __len__(self) -> int:
        return len(self.test_case)

    def __getitem__(
        self, index: int, /
    ) -> tuple[Iterable[VideoFrame], TrackingTarget, DatumMetadata]:
        return self.get_input(index), self.get_target(index), self.get_metadata(index)

    def __iter__(self) -> Iterator[tuple[Iterable[VideoFrame], TrackingTarget, DatumMetadata]]:
        return (self[index] for index in range(len(self)))

    def get_input(self, index: int, /) -> Iterable[VideoFrame]:
        """The video's frames. None is decoded until it is reached."""
        return load_frames(self._content.samples[index])

    def get_target(self, index: int, /) -> TrackingTarget:
        """The true objects that count, frame by frame."""
        return self._source.target(range(len(self))[index])

    def get_metadata(self, index: int, /) -> DatumMetadata:
        """The sample's id, fields and metadata, with its size and its unit of time."""
        sample, row = self._content.samples[index], range(len(self))[index]
        metadata = metadata_of(sample, self._content.sample_ids[index], None, ())
        metadata |= video_metadata(sample)
        if uncounted := self._source.uncounted(row):
            metadata[UNCOUNTED] = uncounted
        typed: DatumMetadata = metadata
        return typed


class _Streams:
    """A dataset's videos, which are asked for anew each time, since a stream may be a generator."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: int) -> Any:
        dataset = self._dataset
        return dataset.get_input(index) if hasattr(dataset, "get_input") else dataset[index][0]


def case_of_videos(
    dataset: Any, title: str, stated: Names | None, sample_type: Any, ground_truth_type: Any
) -> TestCase[Any, Any]:
    """As `from_dataset`, for a dataset of videos. No frame is decoded."""
    if isinstance(dataset, TrackingDataset) and not (sample_type or ground_truth_type):
        case = dataset.test_case
        if stated == dataset.index2label:
            return case_from_content(title, content_of(case), case.labels, case.description)
    data, videos, counts = [], [], []
    with Activity(f"reading {title}", len(dataset)) as activity:
        for index in activity.counting(range(len(dataset))):
            target, metadata = _annotations(dataset, index, title)
            data.append(datum_of(metadata, f"item {index} of {title!r}", locator=""))
            place = f"datum {data[-1].id} of {title!r}"
            frames = frames_of(target, place)
            tracks = parse_tracks(frames, place, stated, predicted=False)
            is_ours = isinstance(target, TrackingTarget)
            videos.append(with_uncounted(tracks, target, place) if is_ours else tracks)
            counts.append(len(frames))
    names = disambiguate_names(stated) if stated else None
    truths, source = tracks_column(TrackingGroundTruth, videos, names or {}), _Streams(dataset)
    key = register(source, digest(canonical([title, fingerprint(Column.of(data), truths)])))
    data = [replace(datum, locator=f"{SCHEME}{key}/{at}") for at, datum in enumerate(data)]
    samples: list[Any] = list(map(as_video, data, counts))
    if sample_type:
        samples = [
            as_sample(
                sample_type, replace(datum, metadata={**datum.metadata, "frame_count": count})
            )
            for datum, count in zip(data, counts, strict=True)
        ]
    if ground_truth_type:
        pairs = zip(truths, data, strict=True)
        truths = Column.of([as_own_type(ground_truth_type, a, b.metadata) for a, b in pairs])
    ids = FrozenList(distinct_ids(data))
    content = CaseContent(ids, Column.of(samples), truths, Provenance(source=source))
    # Nothing shows that the frames are those of an earlier run, so its inferences are not reused.
    vars(content)["sample_keys"] = [secrets.token_hex(16) for _ in ids]
    return case_from_content(title, content, names)


def _annotations(dataset: Any, index: int, title: str) -> tuple[Any, Any]:
    try:
        if hasattr(dataset, "get_target") and hasattr(dataset, "get_metadata"):
            return dataset.get_target(index), dataset.get_metadata(index)
        _, target, metadata = dataset[index]
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"the dataset {title!r} failed on item {index}: {type(error).__name__}: {error}"
        ) from error
    return target, metadata
