"""Folders of semantic masks."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.joining import by_file_name, positions_by_id
from truthset._io.mask_maps import Decoding
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.class_lists import Classes, read_classes
from truthset._tasks.segmentation.decoding import Reading, predicted_reading, true_reading
from truthset._tasks.segmentation.map_files import ColorMap, ValueMap
from truthset._tasks.segmentation.pairing import find_masks, pair_masks
from truthset._tasks.segmentation.palettes import MaskFiles
from truthset_schemas.annotation import SegmentationMask
from truthset_schemas.cases import TestCase, case_from_content, content_of
from truthset_schemas.errors import InputError, counted, listed, memory_errors, option, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.models import Predictions, predicted_content, predictions_from_content
from truthset_schemas.pixels.conventions import color_text
from truthset_schemas.provenance import Provenance
from truthset_schemas.sample import GroundTruth, Inference, Metadata, TestSample


@dataclass(frozen=True)
class SegmentationSample(TestSample):
    """A mask's path within its folder, without the suffix, and its subfolder."""

    id: str
    folder: str
    metadata: Metadata = field(default_factory=FrozenDict)


@dataclass(frozen=True)
class SegmentationGroundTruth(GroundTruth):
    """A true mask. Its `sha256` makes a repainted file a new version of the test case."""

    mask: SegmentationMask


@dataclass(frozen=True)
class SegmentationInference(Inference):
    """A predicted mask."""

    mask: SegmentationMask


@memory_errors("reading files")
def read_segmentation(
    folder: StrPath,
    *,
    name: str | None = None,
    classes: Classes | None = None,
    metadata: StrPath | None = None,
    id_column: str | None = None,
    true_pattern: str | None = None,
    color_map: ColorMap | None = None,
    threshold: float | None = None,
    true_value_map: ValueMap | None = None,
) -> TestCase[SegmentationSample, SegmentationGroundTruth]:
    """Read a folder of true masks, and its subfolders. Pixels are read when they are scored.

    Returns a `TestCase` with a sample for each mask, sorted by path. Each mask keeps the maps and
    the threshold, so they are part of the case. Raises `TruthsetError` if the folder has no masks,
    two masks differ only in their extension, or a map is malformed.

    Parameters
    ----------
    classes
        The name of each class number: a list that counts from 0, a dict, or a file of either.
    metadata, id_column
        A table of fields to slice by, and its column of ids. A warning counts masks with no row.
    true_pattern
        The masks' file names, with a `*` for the part that is the id, as in `*_mask`. Other files
        are skipped.
    color_map
        The colour of each class, in RGB and palette masks: a dict by name or by number, a list, a
        file, `voc` or `cityscapes`. Or `greys` for a palette's grey levels, `indexes` for its
        indexes, or `distinct` to make a class of each colour.
    threshold
        Makes the masks binary: a pixel is 1 if it is strictly above this, and otherwise 0.
    true_value_map
        Renumbers the values: `cityscapes`, `reduce-zero`, a file, or a dict in which None ignores
        a value. Values that it does not list stay.
    """
    root, labels = as_path(folder), read_classes(classes)
    files, choices = find_masks(root, "true_pattern", true_pattern, jpeg=threshold is not None)
    reading = Reading(root, MaskFiles(list(files.values())), choices=choices)
    if true_value_map is None and choices and choices[0].value.endswith("_labelIds'"):
        reading.warnings.append(
            f"{root}: its labelIds are scored as they are, though Cityscapes scores only 19 of "
            f"them. For those, set {option('true_value_map')} to cityscapes, and also "
            f"{option('predicted_value_map')} if the predictions hold label ids"
        )
    true_reading(reading, labels, color_map, threshold, true_value_map)
    rows = _read_metadata(metadata, id_column, list(files), reading)
    names, extras = labels or reading.names or {}, reading.decoding.as_extras()
    pairs = [
        (
            SegmentationSample(key, key.rpartition("/")[0], row),
            SegmentationGroundTruth(
                SegmentationMask(names, str(path), extras={"sha256": _digest(path), **extras})
            ),
        )
        for (key, path), row in zip(files.items(), rows, strict=True)
    ]
    title = stem_of(root.resolve()) if name is None else name
    content = replace(content_of(TestCase(title, pairs)), provenance=_provenance(reading))
    # A model may predict a colour that no true mask has, so colours are no closed set of classes.
    return case_from_content(title, content, None if reading.names_are_colors else names or None)


@memory_errors("reading files")
@reads_for_subsets
def read_segmentation_predictions(
    folder: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    predicted_pattern: str | None = None,
    predicted_color_map: ColorMap | None = None,
    predicted_threshold: float | None = None,
    predicted_value_map: ValueMap | None = None,
) -> Predictions[SegmentationInference]:
    """Read a folder of predicted masks. Each side's names may have a fixed prefix and suffix.

    Returns `Predictions` with an inference for each sample of `case`. `name` is the folder's by
    default. Raises `TruthsetError` if the masks cannot be paired with the case's, or a map is
    malformed.

    Parameters
    ----------
    predicted_pattern, predicted_value_map
        As `true_pattern` and `true_value_map` are in `read_segmentation`.
    predicted_color_map, predicted_threshold
        As `color_map` and `threshold` are there. By default, those of the true masks.
    """
    root, truth = as_path(folder), _reading_of(case)
    jpeg = predicted_threshold is not None or truth.decoding.threshold is not None
    found = find_masks(root, "predicted_pattern", predicted_pattern, jpeg=jpeg)
    paths, pairing = pair_masks(found, case.sample_ids, root, case.name)
    reading = Reading(root, MaskFiles(paths), choices=[*found.choices, pairing])
    classes = {key: label for key, label in (case.labels or {}).items() if isinstance(key, int)}
    maps = predicted_color_map, predicted_threshold, predicted_value_map
    predicted_reading(reading, truth, classes, *maps)
    names, extras = reading.names if reading.names_are_colors else {}, reading.decoding.as_extras()
    inferences = {
        sample_id: SegmentationInference(SegmentationMask(names or {}, str(path), extras=extras))
        for sample_id, path in zip(case.sample_ids, paths, strict=True)
    }
    title = stem_of(root.resolve()) if name is None else name
    content = predicted_content(Predictions(title, inferences))
    return predictions_from_content(title, replace(content, provenance=_provenance(reading)))


def _provenance(reading: Reading) -> Provenance:
    return Provenance(str(reading.root), tuple(reading.warnings), choices=tuple(reading.choices))


def _reading_of(case: TestCase[Any, Any]) -> Reading:
    """How a case's masks are read, which they declare themselves. It may come from a store."""
    found = (getattr(truth, "mask", None) for truth in content_of(case).ground_truths)
    masks = [mask for mask in found if isinstance(mask, SegmentationMask)]
    local = [mask.locator.removeprefix("file://") for mask in masks]
    reading = Reading(Path(), MaskFiles([Path(path) for path in local if "://" not in path]))
    if masks:
        reading.decoding, reading.names = Decoding.of(masks[0]), dict(masks[0].labels) or None
        by_color = {
            number: color_text(color) for color, number in (reading.decoding.colors or {}).items()
        }
        reading.names_are_colors = reading.names == by_color
    return reading


def _digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _read_metadata(
    path: StrPath | None, id_column: str | None, keys: list[str], reading: Reading
) -> Any:
    """Return each mask's row of the table."""
    if path is None:
        return [{}] * len(keys)
    from truthset._io.tables.table import read_table

    table = read_table(as_path(path))
    column = table.id_column(id_column)
    ids = by_file_name(table.ids(column), keys)
    rows, values = positions_by_id(ids, keys, str(table.path)), table.others([column])[:]
    missing = [key for key in keys if key not in rows]
    if len(missing) == len(keys):
        raise InputError(
            f"{table.path}: its ids are {listed(ids, 3)}, but the masks are {listed(keys, 3)}"
        )
    if missing:
        reading.warnings.append(
            f"{table.path}: {len(missing):,} of {counted(len(keys), 'sample')} found no row: "
            f"{listed(missing)}"
        )
    reading.record("metadata's id column", shown(column), "id_column", assumed=id_column is None)
    reading.warnings += table.warnings
    reading.choices += table.choices
    return [values[rows[key]] if key in rows else {} for key in keys]
