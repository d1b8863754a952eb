"""A test case as a MAITE dataset, and the way back from its images to their samples."""

from __future__ import annotations

import contextlib
import dataclasses
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, cast, overload

from numpy.typing import NDArray

from truthset._core.running.sample_files import file_states
from truthset._io.dataset_images import SCHEME, checksum
from truthset._io.images import as_rgb, load_image, write_png
from truthset.maite._labels import Labels, Names, add_missing_labels, as_index2label, index2label_of
from truthset.maite._objects import metadata_of
from truthset.maite._sources import TASK, BoxSource, ClassSource, source_of
from truthset.maite._targets import DetectionTarget
from truthset.maite._tracking.datasets import TrackingDataset
from truthset.maite._tracking.streams import has_tracks
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.settings import one_of, validate_settings

if TYPE_CHECKING:
    from maite.protocols import DatasetMetadata, DatumMetadata
    from typing_extensions import Unpack

T = TypeVar("T")
Convention = Literal["lossless", "written"]
# The sample and the checksum of each live array that a `to_dataset` dataset has returned.
_SERVED: dict[int, tuple[Any, str]] = {}


class CaseDataset(Generic[T]):
    """A `FieldwiseDataset`. An image is decoded when it is asked for, and not kept.

    Attributes
    ----------
    test_case
        The test case that it shows.
    index2label
        The name of each class number. It is in `metadata` too.
    """

    def __init__(
        self, case: TestCase[Any, Any], source: BoxSource | ClassSource, names: Names, written: bool
    ) -> None:
        self.test_case, self.index2label = case, names
        self._content, self._source, self._written = content_of(case), source, written
        files = file_states(self._content.samples)
        classes = list(names.items())
        cache_key = [self._content.hash, files, classes, written, source.task, source.paths]
        self.metadata: DatasetMetadata = {
            "id": f"{case.name}-{digest(canonical(cache_key))}",
            "index2label": names,
        }

    def __len__(self) -> int:
        return len(self.test_case)

    def __getitem__(self, index: int, /) -> tuple[NDArray[Any], T, DatumMetadata]:
        return self.get_input(index), self.get_target(index), self.get_metadata(index)

    def __iter__(self) -> Iterator[tuple[NDArray[Any], T, DatumMetadata]]:
        return (self[index] for index in range(len(self)))

    def get_input(self, index: int, /) -> NDArray[Any]:
        """The image, as (channels, height, width)."""
        sample = self._content.samples[index]
        try:
            return _remember_sample(load_image(sample), sample)
        except InputError as error:
            raise InputError(f"datum {self._content.sample_ids[index]}: {error}") from None

    def get_target(self, index: int, /) -> T:
        """The ground truth. No image is decoded."""
        return cast(T, self._source.target(range(len(self))[index], whole_pixels=self._written))

    def get_metadata(self, index: int, /) -> DatumMetadata:
        """The sample's id, fields and metadata. No image is decoded."""
        content, scored = self._content, self._source.paths
        has_other_fields = not set(content.ground_truths.layout.names) <= set(scored)
        truth = content.ground_truths[index] if has_other_fields else None
        metadata: DatumMetadata = metadata_of(
            content.samples[index], content.sample_ids[index], truth, scored, as_text=self._written
        )
        return metadata


class DetectionDataset(CaseDataset[DetectionTarget]):
    """What `to_dataset` gives for boxes."""


class ClassificationDataset(CaseDataset[NDArray[Any]]):
    """What `to_dataset` gives for labels. A target is 1 for each true class, and otherwise 0."""


class _Options(TypedDict, total=False):
    index2label: Labels | None
    convention: Convention
    field: str | None


@overload
def to_dataset(
    case: TestCase[Any, Any], *, task: Literal["detection"], **options: Unpack[_Options]
) -> DetectionDataset: ...
@overload
def to_dataset(
    case: TestCase[Any, Any], *, task: Literal["classification"], **options: Unpack[_Options]
) -> ClassificationDataset: ...
@overload
def to_dataset(
    case: TestCase[Any, Any], *, task: Literal["tracking"], **options: Unpack[_Options]
) -> TrackingDataset: ...
@overload
def to_dataset(
    case: TestCase[Any, Any], *, task: None = ..., **options: Unpack[_Options]
) -> Any: ...
@validate_settings(task=TASK, convention=one_of("lossless", "written"))
def to_dataset(
    case: TestCase[Any, Any],
    *,
    task: str | None = None,
    index2label: Labels | None = None,
    convention: Convention = "lossless",
    field: str | None = None,
) -> Any:
    """Return a test case of images or videos as a MAITE dataset, whose id follows its content.

    Parameters
    ----------
    task
        `detection`, `classification` or `tracking`. By default, tracking for videos with tracks,
        and otherwise detection if the ground truth has boxes.
    index2label
        The class numbers. By default the case's `labels`, or else those that occur, in order.
    convention
        `written` gives integer boxes and text metadata, as CheckMAITE's conventions ask.
    field
        The ground truth's field to use. Needed only if several could be meant.

    Raises
    ------
    TruthsetError
        If the case is empty, or has neither boxes nor labels, or a class that has no number.
    """
    if not isinstance(case, TestCase) or not len(case):
        raise UsageError(f"to_dataset takes a TestCase that has samples, not {shown(case)}")
    if task == "tracking" or (task is None and has_tracks(content_of(case))):
        return TrackingDataset(case, index2label_of(index2label), field)
    truths = content_of(case).ground_truths
    source = source_of(truths, case.sample_ids, predicted=False, task=task, field=field)
    names = index2label_of(index2label) or as_index2label(case.labels)
    names = names or add_missing_labels(None, source.labels)
    source.number_by(names)
    cls: Any = DetectionDataset if source.task == "detection" else ClassificationDataset
    return cls(case, source, names, convention == "written")


def _remember_sample(image: NDArray[Any], sample: Any) -> NDArray[Any]:
    if id(image) not in _SERVED:
        weakref.finalize(image, _SERVED.pop, id(image), None)
    _SERVED[id(image)] = sample, checksum(image)
    return image


@contextlib.contextmanager
def as_samples(images: Sequence[NDArray[Any]], templates: Sequence[Any]) -> Iterator[list[Any]]:
    """A sample for each image: the original if it is unchanged, or one with a temporary file.

    A template is the sample that an image was made from, or the class of sample to make.
    """
    with contextlib.ExitStack() as stack:
        samples, folder = [], ""
        for position, (image, template) in enumerate(zip(images, templates, strict=True)):
            sample, served_checksum = _SERVED.get(id(image), (template, None))
            if served_checksum != checksum(image) or sample.locator.startswith(SCHEME):
                folder = folder or stack.enter_context(TemporaryDirectory(prefix="truthset-"))
                path = str(Path(folder, f"{position}.png"))
                write_png(as_rgb(image, f"image {position} of the batch"), path)
                sample = _with_locator(sample, path, image)
            samples.append(sample)
        yield samples


def _with_locator(sample: Any, path: str, image: NDArray[Any]) -> Any:
    if isinstance(sample, type):
        return sample(locator=path)
    names = {field.name for field in dataclasses.fields(sample)}
    sizes = {"height": image.shape[1], "width": image.shape[2]}
    sizes = {name: size for name, size in sizes.items() if name in names}
    return dataclasses.replace(sample, locator=path, **sizes)
