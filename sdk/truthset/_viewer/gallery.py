"""Builds the scenes of a run's samples."""

from __future__ import annotations

from functools import lru_cache
from itertools import count
from typing import Any

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.drawing.registry import load_plugins
from truthset._viewer.drawing.renderer import FULL, THUMBNAIL, Renderer
from truthset._viewer.drawing.scene import Frame, MatchRow, Scene
from truthset._viewer.formatting import confidence_threshold
from truthset._viewer.frames import Video, with_tracks
from truthset._viewer.media import MediaRoots, find_subjects
from truthset._viewer.sample_order import SampleOrder
from truthset.analysis._metrics import (
    run_results,
)
from truthset_native import Ints
from truthset_schemas.match import Match
from truthset_schemas.match_columns import matches_from_rows

_MAX_VIDEOS = 32


class Gallery:
    """The samples of one run. Without the `url` of their pages, images are embedded."""

    def __init__(self, evaluation: Evaluation, roots: MediaRoots, url: str | None = None) -> None:
        self._plugin_errors = load_plugins()  # First, since plugins may define stored classes.
        self._evaluation, self._url = evaluation, url
        self._results = run_results(evaluation)
        self.roots = roots.for_samples(self._results.batch.samples)
        self.samples = SampleOrder(evaluation)
        self._video = lru_cache(_MAX_VIDEOS)(
            lambda row: Video(self._results, row, self.samples.outcomes)
        )
        self._steady_view = lru_cache(_MAX_VIDEOS)(self._fit_video)

    def scenes(self, rows: Ints, size: int = THUMBNAIL, frame: int | None = None) -> list[Scene]:
        """Draw some samples. Thumbnails have no slider, so they omit hidden predictions.

        A video shows one `frame`: by default its first, or in a thumbnail its worst.
        """
        ignored = self._evaluation.configuration.get("ignore_value")
        ignore_value = ignored if type(ignored) is int else None
        labels = self._results.batch.label_names or {}
        renderer = Renderer(self.roots, labels, ignore_value, size, self._url)
        scenes = []
        for row in rows.tolist():
            video = self._video(row)
            if not video.has_frames:
                scene = self._scene(row, video.rows, size)
            else:
                shown = video.frame(
                    video.worst_frame if frame is None and size == THUMBNAIL else frame
                )
                scene = self._scene(row, video.rows_in(shown.number), size, shown)
                scene.view = self._steady_view(row) if size != THUMBNAIL else None
            renderer.draw(scene)
            scenes.append(scene)
        return scenes

    def _scene(self, row: int, selected: Ints, size: int, frame: Frame | None = None) -> Scene:
        results, batch = self._results, self._results.batch
        if size == THUMBNAIL and len(selected):
            selected = selected[~self.samples.is_hidden[selected]]
        records = results.matches.values_at(selected)
        if frame:
            truth, inference, matches = self._video(row).objects(records)
        else:
            truth, inference = batch.ground_truths[row], batch.inferences[row]
            matches = matches_from_rows(records, truth, inference)
        is_correct = self.samples.outcomes.is_correct[selected].tolist()
        table = map(_match_row, count(), records, matches, is_correct)
        sample, sample_id = batch.samples[row], batch.sample_ids[row]
        header = row, sample_id, _file_name(sample) or sample_id, results.scores[row], sample
        return Scene(
            *header,
            truth,
            inference,
            results.metrics[row] or {},
            list(map(with_tracks, table) if frame else table),
            confidence_threshold(self._evaluation),
            errors=list(self._plugin_errors),
            frame=frame,
        )

    def _fit_video(self, row: int) -> tuple[float, float, float, float] | None:
        """A view for all of a video's frames, which would jump if each were fitted to its marks."""
        video = self._video(row)
        scene = self._scene(row, video.spread_rows(), FULL, video.frame(None))
        Renderer(self.roots, {}, None, FULL, self._url).draw(scene)
        return next((canvas.view for canvas in scene.canvases if canvas.marks), None)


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
