"""A test case as a MAITE dataset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from numpy.typing import NDArray

from truthset._core.running.sample_files import file_states
from truthset._io.images import load_image
from truthset.maite._labels import Names, add_missing_labels, as_index2label, index2label_of
from truthset.maite._metadata import metadata_of
from truthset.maite._served import remember_sample
from truthset.maite._sources import TASK, BoxSource, ClassSource, source_of
from truthset.maite._targets import DetectionTarget
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.identity import canonical, digest
from truthset_schemas.settings import one_of, validate_settings

if TYPE_CHECKING:
    from maite.protocols import DatasetMetadata, DatumMetadata

T = TypeVar("T")
Convention = Literal["lossless", "written"]
Labels = Mapping[int, str] | Sequence[str]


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
        cache_key = [
            self._content.hash,
            files,
            list(names.items()),
            written,
            source.task,
            source.paths,
        ]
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
            return remember_sample(load_image(sample), sample)
        except InputError as error:
            raise InputError(f"datum {self._content.sample_ids[index]}: {error}") from None

    def get_target(self, index: int, /) -> T:
        """The ground truth. No image is decoded."""
        target: Any = self._source.target(range(len(self))[index], whole_pixels=self._written)
        typed: T = target
        return typed

    def get_metadata(self, index: int, /) -> DatumMetadata:
        """The sample's id, fields and metadata. No image is decoded."""
        content = self._content
        truth = content.ground_truths[index] if self._has_other_fields else None
        metadata: DatumMetadata = metadata_of(
            content.samples[index],
            content.sample_ids[index],
            truth,
            self._source.paths,
            as_text=self._written,
        )
        return metadata

    @property
    def _has_other_fields(self) -> bool:
        """Whether the ground truth has fields besides the target, which go into the metadata."""
        return not set(self._content.ground_truths.layout.names) <= set(self._source.paths)


class DetectionDataset(CaseDataset[DetectionTarget]):
    """What `to_dataset` gives for boxes."""


class ClassificationDataset(CaseDataset[NDArray[Any]]):
    """What `to_dataset` gives for labels. A target is 1 for each true class, and otherwise 0."""


@overload
def to_dataset(
    case: TestCase[Any, Any],
    *,
    task: Literal["detection"],
    index2label: Labels | None = ...,
    convention: Convention = ...,
    field: str | None = ...,
) -> DetectionDataset: ...
@overload
def to_dataset(
    case: TestCase[Any, Any],
    *,
    task: Literal["classification"],
    index2label: Labels | None = ...,
    convention: Convention = ...,
    field: str | None = ...,
) -> ClassificationDataset: ...
@overload
def to_dataset(
    case: TestCase[Any, Any],
    *,
    task: None = ...,
    index2label: Labels | None = ...,
    convention: Convention = ...,
    field: str | None = ...,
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
    """Return a test case of images as a MAITE dataset, whose id changes with its content.

    Parameters
    ----------
    task
        `detection` or `classification`. By default, detection if the ground truth has boxes.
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
    source = source_of(
        content_of(case).ground_truths, case.sample_ids, predicted=False, task=task, field=field
    )
    names = (
        index2label_of(index2label)
        or as_index2label(case.labels)
        or add_missing_labels(None, source.labels)
    )
    source.number_by(names)
    cls: Any = DetectionDataset if source.task == "detection" else ClassificationDataset
    return cls(case, source, names, convention == "written")
