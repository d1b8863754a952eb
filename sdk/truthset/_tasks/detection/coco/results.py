"""Reads COCO results, from a file, from shards or from memory."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from truthset._io.shards import Shards, find_shards, name_of
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.detection.coco.result_files import Numberer, ResultFiles
from truthset._tasks.detection.coco.result_parts import inferences_of
from truthset._tasks.detection.coco.rows import Gatherer
from truthset._tasks.detection.coco.sources import CocoInput, Source
from truthset._tasks.detection.coco.types import CocoInference
from truthset._tasks.detection.reading import Angles, JoinBy, Reading, Repeats
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, counted, memory_errors, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content


@memory_errors("reading files")
@reads_for_subsets
def read_coco_predictions(
    path: CocoInput,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    join_by: JoinBy | None = None,
    repeats: Repeats | None = None,
    ignore_rotation: bool = False,
    angles: Angles | None = None,
) -> Predictions[CocoInference]:
    """Read COCO results, which may be gzipped, into one inference for each sample of a case.

    Results join the case by image and category id. A whole dataset with ids of its own joins by
    file name and class name instead, as do results whose `file_name` their ids do not fit.

    Returns `Predictions` with a `CocoInference` for each sample of `case`, in its order. Raises
    `InputError` if the file is malformed, or has a result for an image that `case` lacks.

    Parameters
    ----------
    path
        A JSON, JSON Lines or Parquet file, or a folder or a glob of such shards, which are taken in
        the order of their names. Or a list, a dict, or the `COCO` object that `loadRes` returns.
    name
        The model's name. By default, the file's or the folder's, or `results`.
    join_by
        Whether results name their images by the case's `id`, or by file `name`. A result without a
        `file_name` may have the name, less its ending, as its `image_id`.
    repeats, ignore_rotation, angles
        As for `read_coco`.
    """
    require_labels("read_coco_predictions", case)
    source = Source.of(path, "results")
    reading = Reading(source.path, join_by, repeats, ignore_rotation, angles=angles)
    return read_results(reading, case, name, source=source)


def require_labels(reader: str, case: object) -> Mapping[Any, str]:
    """Return a test case's labels, which a reader of detections needs."""
    if not isinstance(case, TestCase) or case.labels is None:
        raise InputError(
            f"{reader} takes a TestCase that has labels by category id, as read_coco "
            f"gives, not {shown(case)}: make it with TestCase(..., labels=...)"
        )
    return case.labels


def read_results(
    reading: Reading,
    case: TestCase[Any, Any],
    name: str | None,
    numbering: Numberer | None = None,
    *,
    source: Source | None = None,
) -> Predictions[CocoInference]:
    """Read COCO results. `numbering` picks class names from the categories, samples and scores."""
    source = source or Source.of(reading.path, "results")
    truth = content_of(case).provenance.path
    shards = find_shards(source.path, truth) if source.parsed is None else None
    files = list(map(source.file, shards.files)) if shards else [source.file()]
    read = partial(ResultFiles, source, files, case, reading, numbered=bool(numbering))
    results = read(None)
    if context := results.missing_context():
        del results
        results = read(context)
    reading.add(results.reading)
    if shards:
        _review_shards(shards, results.gatherer, len(case), reading)
    labels = results.label(numbering, reading)
    inferences = inferences_of(results.gatherer, len(case), labels, reading)
    origin = source.provenance(reading.provenance())
    content = PredictionContent(inferences, case.sample_ids, origin)
    return predictions_from_content(name_of(source.path) if name is None else name, content)


def _review_shards(shards: Shards, gatherer: Gatherer, count: int, reading: Reading) -> None:
    """Record which shards were read, and refuse or warn of those that may not belong."""
    filled = [chunk for chunk in gatherer.chunks if len(chunk.samples)]
    shards.refuse_copies(dict.fromkeys(chunk.path for chunk in filled))
    reading.warnings += shards.warnings
    reading.choices.append(shards.choice)
    files_of_image = np.zeros(count, np.int64)
    for _, chunks in groupby(filled, lambda chunk: chunk.path):
        files_of_image[np.concatenate([chunk.samples for chunk in chunks])] += 1
    if (files_of_image > 1).any():
        spread = counted(int((files_of_image > 1).sum()), "image")
        reading.choose("images in several shards", f"{spread}, pooled", assumed=True)
        if shards.may_be_unrelated:
            reading.warn(
                f"its files have unlike names, and their results for {spread} were pooled. If "
                "they are from different runs, name one. If they are shards, give a glob of them"
            )
