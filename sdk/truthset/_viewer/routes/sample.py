"""The page of one sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from fastapi import APIRouter
from fastapi.responses import HTMLResponse, PlainTextResponse

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.charts import charts_along
from truthset._viewer.drawing.renderer import FULL, share_views
from truthset._viewer.field_sheet import FieldSheet, as_plain_text
from truthset._viewer.panels import panel
from truthset._viewer.rendering import render
from truthset._viewer.routes.requests import PER_PAGE, Selected, State
from truthset_schemas.errors import NotFoundError

_MAX_ROWS = 500  # A table of many thousands takes seconds to lay out.

router = APIRouter(default_response_class=HTMLResponse)


@router.get("/evaluations/{reference}/samples/{row}")
def sample(
    state: State,
    reference: str,
    row: int,
    selection: Selected,
    frame: int | None = None,
    matches: str | None = None,
) -> str:
    """Render one sample, with links to its neighbours in the gallery."""
    opened = state.open(reference)
    _check_row(opened.evaluation, row)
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
    drawn = [scene for _, scene in scenes]
    share_views(drawn)
    position = int(np.flatnonzero(rows == row)[0]) if row in rows else None
    return render(
        "sample.html",
        evaluation=opened.evaluation,
        selection=selection,
        scenes=scenes,
        sheet=FieldSheet(drawn),
        row_limit=None if matches == "all" else _MAX_ROWS,
        rows=rows,
        position=position,
        page=1 + (position or 0) // (PER_PAGE // len(scenes)),
        rounds=_rounds(opened.evaluation, scenes[-1][1].sample),
    )


@router.get("/evaluations/{reference}/samples/{row}/text")
def sample_text(state: State, reference: str, row: int) -> PlainTextResponse:
    """Every value of one sample, for those that are too long for its page."""
    evaluation = state.open(reference).evaluation
    _check_row(evaluation, row)
    result = evaluation[row]
    owners = {
        name: getattr(result, name) for name in ("sample", "ground_truth", "inference", "metrics")
    }
    owners["matches"] = {
        number: {"truth": match.target, "prediction": match.source, "metrics": match.metrics}
        for number, match in enumerate(result.matches)
    }
    return PlainTextResponse(as_plain_text(owners).encode(errors="replace"))


def _check_row(evaluation: Evaluation, row: int) -> None:
    if not 0 <= row < len(evaluation):
        raise NotFoundError(f"evaluation {evaluation.id} has no sample number {row}")


@panel()
def _rounds(evaluation: Evaluation, sample: Any) -> str:
    """If a sample has a `round`, mark it on the plots whose x axis is the round."""
    number = getattr(sample, "round", None)
    charts = charts_along(evaluation, "round", number) if isinstance(number, int) else []
    return render("panels/plots.html", charts=charts, selection=None, is_linked=False)
