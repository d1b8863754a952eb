"""A run's samples, as scenes."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._viewer.drawing.label_maps import Naming
from truthset._viewer.drawing.scene import Pair, Scene
from truthset._viewer.drawing.staging import THUMBNAIL, Stage
from truthset._viewer.drawing.subjects import subjects_of
from truthset._viewer.media import Roots
from truthset._viewer.numbers import least_confidence
from truthset._viewer.picking import Picker
from truthset_native import Ints
from truthset_schemas.match_columns import matches_from_rows


class Gallery:
    """The samples of one run."""

    def __init__(self, evaluation: Evaluation, roots: Roots) -> None:
        self._evaluation, self._roots = evaluation, roots
        self._whole = run_of(evaluation)[0].scored.results
        self.picker = Picker(evaluation)

    def stage(self, longest: int, link: Callable[[int, int], str] | None) -> Stage:
        """How this run's samples are drawn at one size."""
        ignored = self._evaluation.configuration.get("ignore_value")
        naming = Naming(
            self._whole.batch.label_names or {}, ignored if type(ignored) is int else None
        )
        return Stage(self._roots, naming, longest, link)

    def scenes(self, rows: Ints, stage: Stage) -> list[Scene]:
        """Some samples, ready to draw. Thumbnails have no slider, so they lack what it hides."""
        whole, batch, least = self._whole, self._whole.batch, least_confidence(self._evaluation)
        matches = whole.match_rows(rows)
        owners = np.repeat(np.arange(len(rows)), np.diff(whole.match_offsets)[rows])
        if stage.longest == THUMBNAIL and len(matches):
            kept = ~self.picker.is_hidden[matches]
            matches, owners = matches[kept], owners[kept]
        records, found = whole.matches.values_at(matches), self.picker.is_found[matches].tolist()
        spans = pairwise(np.searchsorted(owners, np.arange(len(rows) + 1)).tolist())
        columns = whole.scores, batch.samples, batch.ground_truths, batch.inferences, whole.metrics
        values = zip(*(column.values_at(rows) for column in columns), strict=True)
        scenes = []
        for row, (start, stop), parts in zip(rows.tolist(), spans, values, strict=True):
            score, sample, truth, inference, metrics = parts
            own, sample_id = records[start:stop], batch.sample_ids[row]
            made = matches_from_rows(own, truth, inference)
            pairs = list(map(_pair, count(), own, made, found[start:stop]))
            named = row, sample_id, _name(sample, sample_id)
            scenes.append(
                Scene(*named, score, sample, truth, inference, metrics or {}, pairs, least)
            )
            stage.draw(scenes[-1])
        return scenes

    def thumbnails(self, rows: Ints, link: Callable[[int, int], str] | None) -> list[Scene]:
        """Some samples, small."""
        return self.scenes(rows, self.stage(THUMBNAIL, link))


def _pair(number: int, record: Any, match: Any, is_found: bool) -> Pair:
    is_paired = match.source is not None and match.target is not None
    return Pair(
        number,
        "wrong" if match.status == "matched" and not is_found else match.status,
        match.source,
        match.target,
        record.get("source_label"),
        record.get("target_label"),
        record.get("confidence"),
        match.affinity if is_paired else None,
        match.score,
        match.metrics,
    )


def _name(sample: Any, sample_id: str) -> str:
    """What its owner would know it by."""
    locator = next((one.locator for one in subjects_of(sample) if one.locator), None)
    return (locator or "").replace("\\", "/").rpartition("/")[2] or sample_id
