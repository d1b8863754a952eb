"""Builds the scenes of a run's samples."""

from __future__ import annotations

from itertools import count, pairwise
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.drawing.registry import load_plugins
from truthset._viewer.drawing.renderer import THUMBNAIL, MediaUrl, Renderer
from truthset._viewer.drawing.scene import MatchRow, Scene
from truthset._viewer.drawing.subjects import find_subjects
from truthset._viewer.media import MediaRoots
from truthset._viewer.sample_order import SampleOrder
from truthset._viewer.tables import confidence_threshold
from truthset.analysis._metrics import match_rows, run_results
from truthset_native import Ints
from truthset_schemas.match import Match
from truthset_schemas.match_columns import matches_from_rows


class Gallery:
    """The samples of one run."""

    def __init__(self, evaluation: Evaluation, roots: MediaRoots) -> None:
        self._plugin_errors = load_plugins()  # First, since plugins may define stored classes.
        self._evaluation, self._roots = evaluation, roots
        self._results = run_results(evaluation)
        self.samples = SampleOrder(evaluation)

    def renderer(self, size: int, media_url: MediaUrl | None) -> Renderer:
        """Return a renderer for this run's samples."""
        ignored = self._evaluation.configuration.get("ignore_value")
        ignore_value = ignored if type(ignored) is int else None
        labels = self._results.batch.label_names or {}
        return Renderer(self._roots, labels, ignore_value, size, media_url)

    def scenes(self, rows: Ints, size: int, media_url: MediaUrl | None) -> list[Scene]:
        """Draw some samples. Thumbnails have no slider, so they omit hidden predictions."""
        results, batch = self._results, self._results.batch
        selected, owners = match_rows(results, rows)
        if size == THUMBNAIL and len(selected):
            kept = ~self.samples.is_hidden[selected]
            selected, owners = selected[kept], owners[kept]
        records = results.matches.values_at(selected)
        is_correct = self.samples.is_correct[selected].tolist()
        spans = pairwise(np.searchsorted(owners, np.arange(len(rows) + 1)).tolist())
        objects = batch.samples, batch.ground_truths, batch.inferences
        columns = [column.values_at(rows) for column in (results.scores, *objects, results.metrics)]
        renderer, threshold = self.renderer(size, media_url), confidence_threshold(self._evaluation)
        scenes = []
        for row, (start, stop), score, sample, truth, inference, metrics in zip(
            rows.tolist(), spans, *columns, strict=True
        ):
            matches = matches_from_rows(records[start:stop], truth, inference)
            table = map(_match_row, count(), records[start:stop], matches, is_correct[start:stop])
            sample_id = batch.sample_ids[row]
            header = row, sample_id, _file_name(sample) or sample_id, score
            scene = Scene(*header, sample, truth, inference, metrics or {}, list(table), threshold)
            scene.errors += self._plugin_errors
            renderer.draw(scene)
            scenes.append(scene)
        return scenes

    def thumbnails(self, rows: Ints, media_url: MediaUrl | None) -> list[Scene]:
        """Draw some samples at thumbnail size."""
        return self.scenes(rows, THUMBNAIL, media_url)


def _match_row(number: int, record: Any, match: Match, is_correct: bool) -> MatchRow:
    is_paired = match.source is not None and match.target is not None
    return MatchRow(
        number,
        "wrong" if match.status == "matched" and not is_correct else match.status,
        match.source,
        match.target,
        record.get("source_label"),
        record.get("target_label"),
        record.get("confidence"),
        match.affinity if is_paired else None,
        match.score,
        match.metrics,
    )


def _file_name(sample: Any) -> str:
    locator = next((subject.locator for subject in find_subjects(sample) if subject.locator), "")
    return locator.replace("\\", "/").rpartition("/")[2]
