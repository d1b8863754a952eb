"""Reads COCO results, and joins them to a test case's images and classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.records import RecordFile, map_records
from truthset._io.shards import Shards, find_shards, name_of
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.detection.coco.pairing import Mentions, image_rows
from truthset._tasks.detection.coco.result_chunks import Context, ImageKey, Summary, read_chunk
from truthset._tasks.detection.coco.result_classes import (
    labels_in,
    labels_of,
    looks_off_by_one,
    top_results,
)
from truthset._tasks.detection.coco.result_parts import inferences_of
from truthset._tasks.detection.coco.rows import Chunk, Gatherer
from truthset._tasks.detection.coco.sources import CocoInput, Source
from truthset._tasks.detection.coco.types import CocoInference
from truthset._tasks.detection.reading import Angles, JoinBy, Reading, Repeats
from truthset_native import Bools, Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, counted, memory_errors, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.pixels.spans import image_sizes

Numberer = Callable[[tuple[Ints, Ints, Floats]], Mapping[int, str]]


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
    read = partial(_Results, source, files, case, reading, numbered=bool(numbering))
    results = read(None)
    if context := results.missing_context():
        del results
        results = read(context)
    reading.add(results.reading)
    if shards:
        _review_shards(shards, results.gatherer, len(case), reading)
    labels = results.label(numbering, reading)
    inferences = inferences_of(results.gatherer, len(case), labels, reading)
    content = PredictionContent(
        inferences, case.sample_ids, source.provenance(reading.provenance())
    )
    return predictions_from_content(name_of(source.path) if name is None else name, content)


class _Results:
    """One pass over the files, which pairs each chunk's images with the case's."""

    def __init__(
        self,
        source: Source,
        files: list[RecordFile],
        case: TestCase[Any, Any],
        reading: Reading,
        context: Context | None,
        *,
        numbered: bool,
    ) -> None:
        self.gatherer, self.reading = Gatherer(), reading.for_chunk(reading.path)
        self._case, self._numbered = case, numbered
        self._summaries: list[Summary] = []
        self._listed: list[Mapping[Any, str] | None] = []  # Each chunk's own file's classes.
        self._samples: dict[ImageKey, int] = {}
        work = partial(read_chunk, source, reading, context, numbered=numbered)
        keys: dict[ImageKey, int] = {}
        forms: dict[bool, Path] = {}
        for file, chunks in groupby(map_records(files, work), itemgetter(0)):
            is_dataset = "annotations" in file
            forms.setdefault(is_dataset, file.path)
            if len(forms) > 1:
                raise InputError(
                    f"{reading.path}: {forms[True]} is a whole dataset, but {forms[False]} is a "
                    "list of results: give a glob of the shards alone"
                )
            self.reading.choose("format", "COCO dataset" if is_dataset else "COCO results")
            for _, read in chunks:
                chunk = self.gatherer.add(file.path, read.place, read.rows)
                mentions = [keys.setdefault(key, len(keys)) for key in read.image_keys]
                chunk.samples = np.array(mentions, np.int32)
                self._summaries.append(read.summary)
            self.reading.warnings += file.warnings
            if is_dataset:
                self._pair(keys, file)
                keys = {}
            file.release()
        if True not in forms:
            self._pair(keys, None)
        for summary in self._summaries:
            self.reading.add(summary.reading)

    def _pair(self, keys: dict[ImageKey, int], dataset: RecordFile | None) -> None:
        """Replace the mentions in the latest chunks with samples."""
        chunks = self.gatherer.chunks[len(self._listed) :]
        names = [name for _, _, name in keys if name is not None]
        first = partial(self._first_result, chunks)
        mentions = Mentions([key[1] for key in keys], names * (len(names) == len(keys)), first)
        reading = self.reading.for_chunk(dataset.path) if dataset else self.reading
        samples = image_rows(mentions, dataset, self._case, reading, numbered=self._numbered)
        for chunk in chunks:
            chunk.samples = samples[chunk.samples].astype(np.int32)
        self._samples.update(zip(keys, samples.tolist(), strict=True))
        self._listed += [labels_in(dataset, self._case.labels or {}, reading.warnings)] * len(
            chunks
        )
        self.reading.add(reading)

    def _first_result(self, chunks: Sequence[Chunk], is_wanted: Bools) -> tuple[int, Path, str]:
        chunk = next(chunk for chunk in chunks if is_wanted[chunk.samples].any())
        mentions = chunk.samples[self.gatherer.rows_in(chunk).images]
        row = int(is_wanted[mentions].argmax())
        return int(mentions[row]), chunk.path, chunk.place(row)

    def missing_context(self) -> Context | None:
        """What the files must be read again with, if any chunk needed it."""
        filled = [summary for summary in self._summaries if summary.first_shape]
        if not any(summary.has_masks for summary in filled):
            for summary in filled:
                if summary.error_without_masks:
                    raise summary.error_without_masks
        rule = filled[0].first_shape if any(summary.area_rule for summary in filled) else None
        if not any(one.has_polygons or one.area_rule != rule for one in filled):
            return None
        return Context(self._samples, image_sizes(content_of(self._case).samples), rule)

    def label(self, numbering: Numberer | None, reading: Reading) -> list[str]:
        """Give each chunk's categories their indexes in the labels, which are returned."""
        known: Mapping[Any, str] = self._case.labels or {}
        chunks = list(zip(self.gatherer.chunks, self._summaries, self._listed, strict=True))
        if any(self._listed):
            reading.choose("classes", "by name")
        numbered = known
        if not numbering and not (chunks and all(self._listed)):
            reading.choose("classes", "by the ground truth's category ids", "--first-class")
        elif numbering and (unlisted := [chunk[:2] for chunk in chunks if not chunk[2]]):
            rows_in = self.gatherer.rows_in
            tops = (top_results(one, rows_in(one), more.category_ids) for one, more in unlisted)
            numbers, samples, scores = map(np.concatenate, zip(*tops, strict=True))
            numbered = numbering((numbers, samples, scores))
        codes: dict[str, int] = {}
        for chunk, summary, listed in chunks:
            labels = labels_of(
                summary.category_ids, listed or numbered, known if listed else numbered
            )
            chunk.labels = np.array([codes.setdefault(one, len(codes)) for one in labels], np.int32)
        if not numbering and looks_off_by_one(list(codes), self._case):
            reading.warn(
                "some results are of category 0, which has no objects, and none is of the last "
                "one: the model may count classes from 0 where the ground truth counts from 1 "
                "(--first-class)"
            )
        return list(codes)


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
