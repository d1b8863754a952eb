"""The page of one sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.charts import charts_along
from truthset._viewer.drawing.renderer import FULL
from truthset._viewer.panels import panel
from truthset._viewer.rendering import render
from truthset._viewer.routes.requests import PER_PAGE, Selected, State
from truthset_schemas.errors import NotFoundError

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/evaluations/{reference}/samples/{row}")
def sample(
    state: State, reference: str, row: int, selection: Selected, frame: int | None = None
) -> str:
    """Render one sample, with links to its neighbours in the gallery."""
    opened = state.open(reference)
    if not 0 <= row < len(opened.evaluation):
        raise NotFoundError(f"evaluation {opened.evaluation.id} has no sample number {row}")
    (scene,) = opened.gallery.scenes(np.array([row]), FULL, frame, selection.focus)
    scenes = [(opened.evaluation, scene)]
    if selection.baseline is None:
        rows = opened.gallery.samples.rows(opened.sliced(selection.slice), selection)
    else:
        baseline = state.open(selection.baseline)
        changed = opened.changed(baseline.evaluation.id, selection)
        rows = changed.rows[selection.shown_change]
        if before := changed.baseline_scene(scene, FULL):
            scenes.insert(0, (baseline.evaluation, before))
    position = int(np.flatnonzero(rows == row)[0]) if row in rows else None
    return render(
        "sample.html",
        evaluation=opened.evaluation,
        selection=selection,
        scenes=scenes,
        rows=rows,
        position=position,
        page=1 + (position or 0) // (PER_PAGE // len(scenes)),
        rounds=_rounds(opened.evaluation, scenes[-1][1].sample),
    )


@panel()
def _rounds(evaluation: Evaluation, sample: Any) -> str:
    """If a sample has a `round`, mark it on the plots whose x axis is the round."""
    number = getattr(sample, "round", None)
    charts = charts_along(evaluation, "round", number) if isinstance(number, int) else []
    return render("panels/plots.html", charts=charts, selection=None, is_linked=False)
