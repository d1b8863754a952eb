"""Joins the chunks of COCO results to a test case's images and classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.records import RecordFile, map_records
from truthset._tasks.detection.coco.pairing import Mentions, image_rows
from truthset._tasks.detection.coco.result_chunks import (
    Context,
    ImageKey,
    ResultChunk,
    Summary,
    read_chunk,
)
from truthset._tasks.detection.coco.result_classes import (
    labels_in,
    labels_of,
    looks_off_by_one,
    top_results,
)
from truthset._tasks.detection.coco.rows import Chunk, Gatherer
from truthset._tasks.detection.coco.sources import Source
from truthset._tasks.detection.reading import Reading
from truthset_native import Bools, Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError
from truthset_schemas.pixels.spans import image_sizes

Numberer = Callable[[tuple[Ints, Ints, Floats]], Mapping[int, str]]


class ResultFiles:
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
        self.gatherer, self.reading = Gatherer(files), reading.for_chunk(reading.path)
        self._case, self._numbered = case, numbered
        self._summaries: list[Summary] = []
        self._listed: list[Mapping[Any, str] | None] = []  # Each chunk's own file's classes.
        self._samples: dict[RecordFile | None, dict[ImageKey, int]] = {}
        work = partial(read_chunk, source, reading, context, numbered=numbered)
        self._gather(map_records(files, work))
        for summary in self._summaries:
            self.reading.add(summary.reading)

    def _gather(self, results: Iterator[tuple[RecordFile, ResultChunk]]) -> None:
        """Each dataset has its own ids, and is paired alone. Lists of results are paired as one."""
        keys: dict[ImageKey, int] = {}
        forms: dict[bool, Path] = {}
        for file, chunks in groupby(results, itemgetter(0)):
            is_dataset = "annotations" in file
            forms.setdefault(is_dataset, file.path)
            if len(forms) > 1:
                raise InputError(
                    f"{self.reading.path}: {forms[True]} is a whole dataset, but {forms[False]} "
                    "is a list of results: give a glob of the shards alone"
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

    def _pair(self, keys: dict[ImageKey, int], dataset: RecordFile | None) -> None:
        """Replace the mentions in the latest chunks with samples."""
        chunks = self.gatherer.chunks[len(self._listed) :]
        names = [key[1] for key in keys if isinstance(key, tuple)]
        first = partial(self._first_result, chunks)
        ids = [key[0] if isinstance(key, tuple) else key for key in keys]
        mentions = Mentions(ids, names if len(names) == len(ids) else [], first)
        reading = self.reading.for_chunk(dataset.path if dataset else self.reading.path)
        samples = image_rows(mentions, dataset, self._case, reading, numbered=self._numbered)
        for chunk in chunks:
            chunk.samples = samples[chunk.samples].astype(np.int32)
        self._samples[dataset] = dict(zip(keys, samples.tolist(), strict=True))
        listed = labels_in(dataset, self._case.labels or {}, reading.warnings)
        self._listed += [listed] * len(chunks)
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
        by_number = [(chunk, summary) for chunk, summary, listed in chunks if not listed]
        if len(by_number) < len(chunks):
            reading.choose("classes", "by name")
        if by_number and not numbering:
            reading.choose("classes", "by the ground truth's category ids", "--first-class")
        elif by_number and numbering:
            rows_in = self.gatherer.rows_in
            tops = (top_results(one, rows_in(one), more.category_ids) for one, more in by_number)
            numbers, samples, scores = map(np.concatenate, zip(*tops, strict=True))
            known = numbering((numbers, samples, scores))
        codes: dict[str, int] = {}
        for chunk, summary, listed in chunks:
            labels = labels_of(summary.category_ids, listed or known, known)
            chunk.labels = np.array([codes.setdefault(one, len(codes)) for one in labels], np.int32)
        if not numbering and looks_off_by_one(list(codes), self._case):
            reading.warn(
                "some results are of category 0, which has no objects, and none is of the last "
                "one: the model may count classes from 0 where the ground truth counts from 1 "
                "(--first-class)"
            )
        return list(codes)
