"""Builds the scenes and the thumbnails of a run's samples."""

from __future__ import annotations

from functools import cached_property, lru_cache
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.drawing.registry import load_plugins
from truthset._viewer.drawing.renderer import FULL, THUMBNAIL, Renderer
from truthset._viewer.drawing.scene import Canvas, Frame, MatchRow, Scene
from truthset._viewer.focus import RunMatches
from truthset._viewer.frames import Video, with_tracks
from truthset._viewer.media import MediaRoots, find_subjects
from truthset._viewer.sample_order import SampleOrder
from truthset._viewer.selection import Focus, Selection
from truthset.analysis._changes import MatchOutcomes, match_outcomes
from truthset.analysis._metrics import run_results
from truthset_native import Ints
from truthset_schemas.match import Match
from truthset_schemas.match_columns import matches_from_rows

_MAX_VIDEOS, _NAMES_PROBED = 32, 50


class Card(NamedTuple):
    """A thumbnail with its badges, which count what is in focus, and the value it is sorted by.

    `weak` counts the errors below the confidence threshold, and `error` is the type in focus.
    """

    scene: Scene
    counts: dict[str, int]
    weak: int
    error: str | None
    key: str
    value: Any
    is_key_chosen: bool

    @property
    def canvases(self) -> list[Canvas]:
        """What to draw. With none, the thumbnail has the sample's texts and values."""
        scene = self.scene
        is_blank = not (scene.has_marks or any(canvas.layers for canvas in scene.canvases))
        if is_blank or scene.is_about_text:
            return []
        return [canvas for canvas in scene.canvases if not canvas.is_detail]


class Gallery:
    """The samples of one run. Without the `url` of their pages, images are embedded."""

    def __init__(self, evaluation: Evaluation, roots: MediaRoots, url: str | None = None) -> None:
        self._plugin_errors = load_plugins()  # First, since plugins may define stored classes.
        self._evaluation, self._url = evaluation, url
        self._results = run_results(evaluation)
        self.roots = roots.for_samples(self._results.batch.samples)
        self.matches = RunMatches(evaluation)
        self.samples = SampleOrder(evaluation, self.matches)
        self._video = lru_cache(_MAX_VIDEOS)(lambda row: Video(self._results, row, self._outcomes))
        self._steady_view = lru_cache(_MAX_VIDEOS)(self._fit_video)

    def card(self, row: int, selection: Selection, frame: int | None = None) -> Card:
        """Draw a sample's thumbnail."""
        (scene,) = self.scenes(np.array([row]), THUMBNAIL, frame, selection.focus)
        counts, weak = self.matches.find(selection.focus).counts(row)
        order = self.samples.order(selection)
        key, value = (order.shown.name, order.shown.value(row)) if order.shown else ("", None)
        return Card(scene, counts, weak, selection.error, key, value, order.is_chosen)

    def cards(self, rows: Ints, selection: Selection) -> list[tuple[Card]]:
        """Return the entries of a gallery, each with the one model's card."""
        return [(self.card(row, selection),) for row in rows.tolist()]

    def scenes(
        self,
        rows: Ints,
        size: int = THUMBNAIL,
        frame: int | None = None,
        focus: Focus | None = None,
    ) -> list[Scene]:
        """Draw some samples. Thumbnails have no slider, so they omit hidden predictions.

        A video shows one `frame`: by default its first, or in a thumbnail or a focus its worst.
        """
        ignored = self._evaluation.configuration.get("ignore_value")
        ignore_value = ignored if type(ignored) is int else None
        labels = self._results.batch.label_names or {}
        renderer = Renderer(self.roots, labels, ignore_value, size, self._url)
        scenes = []
        for row in rows.tolist():
            video = self._video(row)
            if not video.has_frames:
                scene = self._scene(row, video.rows, size, focus)
            else:
                shown = video.frame(
                    self._first_frame(video, size, focus) if frame is None else frame
                )
                scene = self._scene(row, video.rows_in(shown.number), size, focus, shown)
                scene.view = self._steady_view(row) if size != THUMBNAIL else None
            renderer.draw(scene)
            scenes.append(scene)
        return scenes

    def _first_frame(self, video: Video, size: int, focus: Focus | None) -> int | None:
        if focus is None:
            return video.worst_frame if size == THUMBNAIL else None
        is_picked = self.matches.find(focus).is_picked
        is_error = is_picked & self._outcomes.is_wrong
        return video.busiest_frame(is_error if is_error[video.rows].any() else is_picked)

    def _scene(
        self, row: int, selected: Ints, size: int, focus: Focus | None, frame: Frame | None = None
    ) -> Scene:
        results, batch = self._results, self._results.batch
        findings = self.matches.find(focus)
        is_focused = findings.is_picked[selected] & (focus is not None)
        if size == THUMBNAIL and len(selected) and findings.threshold is not None:
            is_shown = is_focused | ~self.matches.is_hidden[selected]
            selected, is_focused = selected[is_shown], is_focused[is_shown]
        records = results.matches.values_at(selected)
        if frame:
            truth, inference, matches = self._video(row).objects(records)
        else:
            truth, inference = batch.ground_truths[row], batch.inferences[row]
            matches = matches_from_rows(records, truth, inference)
        outcomes = self._outcomes
        of_pairs = np.select(
            [outcomes.is_correct[selected], outcomes.is_discounted[selected]],
            ["matched", "false_negative"],
            "wrong",
        ).tolist()
        errors = repeat(None) if size == THUMBNAIL else self.matches.error_types(selected)
        table = map(_match_row, count(), records, matches, of_pairs, errors, is_focused.tolist())
        sample, sample_id = batch.samples[row], batch.sample_ids[row]
        name = "/".join(_path_of(sample)[-self._name_parts :]) or sample_id
        header = row, sample_id, name, results.scores[row], sample
        geometry = self._evaluation.configuration.get("geometry")
        return Scene(
            *header,
            truth,
            inference,
            results.metrics[row] or {},
            list(map(with_tracks, table) if frame else table),
            findings.threshold,
            errors=list(self._plugin_errors),
            frame=frame,
            focus=None if focus is None else str(focus),
            geometry=geometry if isinstance(geometry, str) else None,
        )

    @cached_property
    def _name_parts(self) -> int:
        """A sample is named by its file, and by its folder too where files share a name."""
        rows = np.arange(0, len(self._results), 1 + len(self._results) // _NAMES_PROBED)
        paths = set(map(_path_of, self._results.batch.samples.values_at(rows)))
        return 1 if len({path[-1] for path in paths}) == len(paths) else 2

    @cached_property
    def _outcomes(self) -> MatchOutcomes:
        return match_outcomes(self._evaluation)

    def _fit_video(self, row: int) -> tuple[float, float, float, float] | None:
        """A view for all of a video's frames, which would jump if each were fitted to its marks."""
        video = self._video(row)
        scene = self._scene(row, video.spread_rows(), FULL, None, video.frame(None))
        Renderer(self.roots, {}, None, FULL, self._url).draw(scene)
        return next((canvas.view for canvas in scene.canvases if canvas.marks), None)


def _match_row(
    number: int, record: Any, match: Match, pair_status: str, error: str | None, is_focused: bool
) -> MatchRow:
    is_paired = match.source is not None and match.target is not None
    status = pair_status if match.status == "matched" else match.status
    predicted, true = record.get("source_label"), record.get("target_label")
    return MatchRow(
        number,
        status,
        match.source,
        match.target,
        predicted,
        true,
        record.get("confidence"),
        match.affinity if is_paired else None,
        match.score,
        match.metrics,
        error=error,
        is_focused=is_focused,
        has_wrong_label=status == "wrong" and predicted != true,
    )


def _path_of(sample: Any) -> tuple[str, ...]:
    locator = next((subject.locator for subject in find_subjects(sample) if subject.locator), "")
    return tuple(locator.replace("\\", "/").split("/"))
