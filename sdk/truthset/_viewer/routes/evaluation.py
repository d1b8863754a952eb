"""The page of an evaluation, or of a comparison, and its panels."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.panels import Panels
from truthset._viewer.rendering import render
from truthset._viewer.routes.requests import PER_PAGE, Selected, State
from truthset._viewer.selection import Selection
from truthset._viewer.state import FilterError, OpenEvaluation, ViewerState
from truthset_native import Ints
from truthset_schemas.errors import NotFoundError

_SLOW_PANELS = ("intervals", "plots", "errors", "slices", "verdict", "classes")


router = APIRouter(default_response_class=HTMLResponse)


@dataclass(frozen=True)
class Paging:
    """One page of a gallery's rows."""

    rows: Ints
    total: int
    page: int
    pages: int

    @classmethod
    def select(cls, rows: Ints, requested: str | None, size: int = PER_PAGE) -> Paging:
        """Return the requested page, or the nearest one that exists."""
        pages = max(1, math.ceil(len(rows) / size))
        page = min(max(1, int(requested[:18])), pages) if requested and requested.isdecimal() else 1
        return cls(rows[(page - 1) * size : page * size], len(rows), page, pages)


@router.get("/evaluations/{reference}")
def evaluation(state: State, reference: str, selection: Selected) -> str:
    """Render an evaluation, or a comparison. The browser fetches slow panels separately."""
    opened, typed, problem = state.open(reference), selection.where, None
    try:
        part = opened.sliced(selection.slice)
    except FilterError as error:
        selection, problem = dataclasses.replace(selection, where=None), str(error)
        part = opened.sliced(selection.slice)
    values = {
        "evaluation": opened.evaluation,
        "part": part,
        "selection": selection,
        "typed": typed,
        "problem": problem,
        "facets": opened.chips(selection),
        "baselines": _baselines(state, opened.evaluation),
    }
    if selection.baseline is not None:
        return _comparison(state.open(selection.baseline), opened, selection, values)
    samples = opened.gallery.samples
    paging = Paging.select(samples.rows(part, selection), selection.page)
    return render(
        "evaluation.html",
        panels=Panels(part, selection),
        classes=opened.slow_panel("classes", selection.slice),
        orders=samples.choices,
        basis=samples.order(selection).basis,
        advice=samples.advice(selection),
        paging=paging,
        entries=opened.gallery.cards(paging.rows, selection),
        **values,
    )


@router.get("/evaluations/{reference}/panels/{name}")
def slow_panel(state: State, reference: str, name: str, selection: Selected) -> str:
    if name not in _SLOW_PANELS or (name == "verdict") != (selection.baseline is not None):
        raise NotFoundError("there is no such panel")
    return str(state.open(reference).slow_panel(name, dataclasses.replace(selection, page=None)))


def _comparison(
    baseline: OpenEvaluation, opened: OpenEvaluation, selection: Selection, values: dict[str, Any]
) -> str:
    changed = opened.changed(baseline.evaluation.id, selection)
    paging = Paging.select(changed.rows[selection.shown_change], selection.page, PER_PAGE // 2)
    return render(
        "comparison.html",
        baseline=baseline.evaluation,
        comparison=opened.against(baseline.evaluation.id, selection.slice),
        changed=changed,
        paging=paging,
        entries=changed.cards(paging.rows),
        **values,
    )


def _baselines(state: ViewerState, current: Evaluation) -> list[Evaluation]:
    """List the other evaluations of the task, those on the same tests first, then newest first."""
    others = [other for other in state.store.evaluations()[::-1] if other.id != current.id]
    others.sort(key=lambda other: other.configuration != current.configuration)
    others.sort(key=lambda other: other.tests != current.tests)
    return [other for other in others if other.task == current.task]
