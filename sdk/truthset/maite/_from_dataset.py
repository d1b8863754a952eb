"""A MAITE dataset as a test case."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from truthset._io.dataset_images import SCHEME, checksum, register
from truthset._io.images import as_image_array
from truthset._io.progress import Activity
from truthset._tasks.class_lists import disambiguate_names
from truthset.maite._labels import Labels, id_of, index2label_of
from truthset.maite._loaders import SpooledImages, dataset_of, is_loader, loader_items
from truthset.maite._objects import as_sample, as_types, datum_of, distinct_ids, require_subclass
from truthset.maite._targets import parse_target, require_one_task, truth_column, warn_of_unlabelled
from truthset.maite._to_dataset import CaseDataset
from truthset_schemas.cases import CaseContent, TestCase, TestSuite, case_from_content, content_of
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.errors import InputError, TruthsetError, UsageError, UserCodeError, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.identity import canonical, digest
from truthset_schemas.provenance import Provenance
from truthset_schemas.sample import GroundTruth, Image


def from_dataset(
    dataset: Any,
    *,
    name: str | None = None,
    index2label: Labels | None = None,
    sample_type: type[Image] | None = None,
    ground_truth_type: type[GroundTruth] | None = None,
) -> TestCase[Any, Any]:
    """Return a MAITE dataset as a test case. Its images stay in the dataset, for `load_image`.

    No image of a `FieldwiseDataset` is read. A dataset from `to_dataset` gives its original case.
    A `DataLoader` is read once, and its images are kept in a temporary file.

    Parameters
    ----------
    name, index2label
        By default, those of the dataset's metadata, or of a loader's `dataset`.
    sample_type, ground_truth_type
        Your own types, in place of `Datum` and those of `truthset.formats`. Fields other than the
        one that holds the target are filled from each datum's metadata.

    Raises
    ------
    TruthsetError
        If the dataset is empty, or a target is malformed or has an undeclared class.
    """
    require_subclass("sample_type", sample_type, Image)
    require_subclass("ground_truth_type", ground_truth_type, GroundTruth)
    is_sequence = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if isinstance(dataset, str | TestCase | TestSuite) or not (is_sequence or is_loader(dataset)):
        raise UsageError(
            "from_dataset takes a MAITE dataset, with __len__ and __getitem__, or a DataLoader, "
            f"not {shown(dataset)}"
        )
    spool = SpooledImages() if is_loader(dataset) else None
    described = dataset_of(dataset)
    stated = index2label_of(index2label) or index2label_of(described)
    if isinstance(dataset, CaseDataset) and not (
        index2label or sample_type or ground_truth_type or dataset._written
    ):
        case = dataset.test_case
        if name is None and case.labels == stated:
            return case
        return case_from_content(name or case.name, content_of(case), stated, case.description)

    title = name or id_of(described, "dataset")
    items: Iterator[tuple[Any, Any, str | None]]
    if spool is None:
        items = (_item(dataset, index, title) for index in range(len(dataset)))
    else:
        items = _spooled_items(dataset, spool, title)
    data, targets, checksums = [], [], []
    with Activity(f"reading {title}", None if spool else len(dataset)) as activity:
        for index, (target, metadata, pixels) in enumerate(activity.counting(items)):
            data.append(datum_of(metadata, f"item {index} of {title!r}", locator=""))
            place = f"datum {data[-1].id} of {title!r}"
            targets.append(parse_target(target, place, stated, predicted=False))
            checksums.append(pixels)
    if not data:
        advice = ": a generator gives its batches only once" * isinstance(dataset, Iterator)
        raise InputError(f"the dataset {title!r} is empty{advice}")
    ids = FrozenList(distinct_ids(data))
    require_one_task(targets, ids)
    warn_of_unlabelled(targets, ids)
    names = disambiguate_names(stated) if stated else None
    if names is None and isinstance(targets[0], np.ndarray):  # Some classes may never be true.
        names = {number: str(number) for number in range(len(targets[0]))}
    truths = truth_column(targets, names or {})

    source = spool or (dataset if hasattr(dataset, "__weakref__") else _Holder(dataset))
    key = digest(canonical([title, checksums, fingerprint(Column.of(data), truths)]))
    prefix = f"{SCHEME}{register(source, key)}"
    samples: list[Any] = [replace(datum, locator=f"{prefix}/{at}") for at, datum in enumerate(data)]
    if ground_truth_type:
        truths = as_types(ground_truth_type, truths, names or {}, data)
    if sample_type:
        samples = [as_sample(sample_type, sample) for sample in samples]
    content = CaseContent(ids, Column.of(samples), truths, Provenance(source=source))
    # Saved inferences are checked against the pixels, so they serve a copy of the dataset too.
    vars(content)["sample_keys"] = [digest(f"{key}/{row}/{sample_type}") for row in range(len(ids))]
    return case_from_content(title, content, names)


def _item(dataset: Any, index: int, title: str) -> tuple[Any, Any, str | None]:
    """The target and the metadata and, where the image must be read anyway, its checksum."""
    try:
        if hasattr(dataset, "get_target") and hasattr(dataset, "get_metadata"):
            return dataset.get_target(index), dataset.get_metadata(index), None
        image, target, metadata = dataset[index]
    except TruthsetError:
        raise
    except Exception as error:
        raise UserCodeError(
            f"the dataset {title!r} failed on item {index}: {type(error).__name__}: {error}"
        ) from error
    return target, metadata, _checksum(image, metadata, index, title)


def _spooled_items(
    loader: Any, spool: SpooledImages, title: str
) -> Iterator[tuple[Any, Any, str | None]]:
    for index, (image, target, metadata) in enumerate(loader_items(loader, title)):
        pixels = _checksum(image, metadata, index, title)
        spool.append(image)
        yield target, metadata, pixels


def _checksum(image: Any, metadata: Any, index: int, title: str) -> str:
    datum_id = metadata.get("id", index) if isinstance(metadata, Mapping) else index
    return checksum(as_image_array(image, f"datum {datum_id} of {title!r}"))


class _Holder:
    """Lets a list, which cannot be referred to weakly, be a source of images."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, index: int) -> Any:
        return self._dataset[index]
