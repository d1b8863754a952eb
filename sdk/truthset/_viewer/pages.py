"""The viewer's routes, which are all read-only."""

from __future__ import annotations

import dataclasses
import math
import shlex
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.schema import VIEWS
from truthset._viewer import user_sql
from truthset._viewer.charts import charts_along
from truthset._viewer.drawing.renderer import FULL, THUMBNAIL
from truthset._viewer.media import find_subjects
from truthset._viewer.panels import Panels, panel
from truthset._viewer.rendering import STATIC, render, static
from truthset._viewer.selection import Selection
from truthset._viewer.state import FilterError, OpenEvaluation, ViewerState
from truthset.analysis._metrics import rows_of, run_results
from truthset_native import Ints
from truthset_schemas.errors import InputError, NotFoundError

_PER_PAGE = 12
_SLOW_PANELS = ("intervals", "plots", "errors", "slices", "verdict")
_CACHE_HEADERS = {"Cache-Control": "private, max-age=300"}
_FIRST_QUERY = """SELECT model, target_label, count(*) AS missed
FROM matches JOIN evaluations USING (evaluation_id)
WHERE status = 'false_negative'
GROUP BY ALL ORDER BY missed DESC"""

router = APIRouter(default_response_class=HTMLResponse)


def _state(request: Request) -> Any:
    return request.app.state.viewer


def _selection(request: Request) -> Selection:
    return Selection.from_query(request.query_params)


State = Annotated[ViewerState, Depends(_state)]
Selected = Annotated[Selection, Depends(_selection)]


@dataclass(frozen=True)
class Paging:
    """One page of a gallery's rows."""

    rows: Ints
    total: int
    page: int
    pages: int

    @classmethod
    def select(cls, rows: Ints, requested: str | None, size: int = _PER_PAGE) -> Paging:
        """Return the requested page, or the nearest one that exists."""
        pages = max(1, math.ceil(len(rows) / size))
        page = min(max(1, int(requested[:18])), pages) if requested and requested.isdecimal() else 1
        return cls(rows[(page - 1) * size : page * size], len(rows), page, pages)


@router.get("/")
def index(state: State) -> str:
    evaluations, path = state.store.evaluations()[::-1], state.store.path
    return render(
        "index.html",
        evaluations=evaluations,
        names={entry.id: run_of(entry)[0].info.score_metric for entry in evaluations},
        store=path,
        option=f"--store {shlex.quote(str(path))}",
        damaged=state.damaged(),
    )


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in STATIC:
        raise NotFoundError("there is no such file")
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(static(name), media_type=kind, headers=_CACHE_HEADERS)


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
        "facets": _facet_counts(opened, part),
        "baselines": _baselines(state, opened.evaluation),
    }
    if selection.baseline is not None:
        return _comparison(state.open(selection.baseline), opened, selection, values)
    paging = Paging.select(opened.gallery.samples.rows(part, selection), selection.page)
    return render(
        "evaluation.html",
        panels=Panels(part, selection),
        orders=opened.gallery.samples.orders,
        paging=paging,
        scenes=opened.gallery.scenes(paging.rows),
        **values,
    )


@router.get("/evaluations/{reference}/panels/{name}")
def slow_panel(state: State, reference: str, name: str, selection: Selected) -> str:
    if name not in _SLOW_PANELS or (name == "verdict") != (selection.baseline is not None):
        raise NotFoundError("there is no such panel")
    return str(state.open(reference).slow_panel(name, dataclasses.replace(selection, page=None)))


@router.get("/evaluations/{reference}/samples/{row}")
def sample(
    state: State, reference: str, row: int, selection: Selected, frame: int | None = None
) -> str:
    """Render one sample, with links to its neighbours in the gallery."""
    opened = state.open(reference)
    if not 0 <= row < len(opened.evaluation):
        raise NotFoundError(f"evaluation {opened.evaluation.id} has no sample number {row}")
    sides = [(opened, row)]
    if selection.baseline is None:
        rows = opened.gallery.samples.rows(opened.sliced(selection.slice), selection)
    else:
        baseline = state.open(selection.baseline)
        comparison = opened.against(baseline.evaluation.id, selection.slice)
        rows = comparison.changes["fixed" if selection.change == "fixed" else "broken"]
        if row in comparison.pairs.candidate_rows:
            sides.insert(0, (baseline, int(comparison.baseline_rows(np.array([row]))[0])))
    scenes = [
        (side.evaluation, side.gallery.scenes(np.array([side_row]), FULL, frame)[0])
        for side, side_row in sides
    ]
    position = int(np.flatnonzero(rows == row)[0]) if row in rows else None
    return render(
        "sample.html",
        evaluation=opened.evaluation,
        selection=selection,
        scenes=scenes,
        rows=rows,
        position=position,
        page=1 + (position or 0) // (_PER_PAGE // len(sides)),
        rounds=_rounds(opened.evaluation, scenes[-1][1].sample),
    )


@router.get("/evaluations/{reference}/samples/{row}/media/{number}/{form}")
def media(
    state: State, reference: str, row: int, number: int, form: str, frame: int | None = None
) -> Response:
    """The URL has the index of a subject in a sample, and never a file path."""
    samples = run_results(state.open(reference).evaluation).batch.samples
    subjects = list(find_subjects(samples[row], frame=frame)) if 0 <= row < len(samples) else []
    if not 0 <= number < len(subjects) or (subject := subjects[number]).locator is None:
        raise NotFoundError("there is no such picture or recording")
    if form == "audio" and subject.is_audio:
        return Response(subject.audio(state.roots).wav(), media_type="audio/wav")
    if form not in ("small", "full"):
        raise NotFoundError("the media formats are small, full and audio")
    jpeg = subject.jpeg(state.roots, THUMBNAIL if form == "small" else FULL)
    return Response(jpeg, media_type="image/jpeg", headers=_CACHE_HEADERS)


@router.get("/sql.csv")
def csv(state: State, query: str = "") -> Response:
    try:
        text = state.queries.run(user_sql.prepare_csv, state.store.path, query)
    except InputError as error:
        return HTMLResponse(_sql_page(query, None, str(error)), 400)
    headers = {"Content-Disposition": 'attachment; filename="truthset.csv"'}
    # Excel needs the byte order mark to read UTF-8.
    return Response(text.encode("utf-8-sig"), media_type="text/csv", headers=headers)


@router.get("/sql")
def sql(state: State, query: str = "") -> str:
    """Render the SQL editor, and a query's first rows."""
    if not query.strip():
        return _sql_page(query, None, None)
    try:
        table = state.queries.run(user_sql.prepare_preview, state.store.path, query)
    except InputError as error:
        return _sql_page(query, None, str(error))
    return _sql_page(query, table, None)


def _sql_page(query: str, table: user_sql.Table | None, problem: str | None) -> str:
    query = query or _FIRST_QUERY
    return render("sql.html", query=query, table=table, problem=problem, views=VIEWS)


def _comparison(
    baseline: OpenEvaluation, opened: OpenEvaluation, selection: Selection, values: dict[str, Any]
) -> str:
    comparison = opened.against(baseline.evaluation.id, selection.slice)
    change = "fixed" if selection.change == "fixed" else "broken"
    paging = Paging.select(comparison.changes[change], selection.page, _PER_PAGE // 2)
    return render(
        "comparison.html",
        baseline=baseline.evaluation,
        comparison=comparison,
        change=change,
        paging=paging,
        scenes=comparison.thumbnails(baseline.gallery, opened.gallery, paging.rows),
        **values,
    )


def _baselines(state: ViewerState, current: Evaluation) -> list[Evaluation]:
    """List the other evaluations of the task, those on the same tests first, then newest first."""
    others = [other for other in state.store.evaluations()[::-1] if other.id != current.id]
    others.sort(key=lambda other: other.configuration != current.configuration)
    others.sort(key=lambda other: other.tests != current.tests)
    return [other for other in others if other.task == current.task]


def _facet_counts(
    opened: OpenEvaluation, part: Evaluation
) -> dict[str, list[tuple[str, str, int]]]:
    """Return (text, SQL, count) for each value of each field that occurs in a slice."""
    inside = np.zeros(len(opened.evaluation), np.bool_)
    inside[rows_of(part)] = True
    return {
        name: [
            (value.text, value.condition, count)
            for value in values
            if (count := int(inside[value.rows].sum()))
        ]
        for name, values in opened.facets.items()
    }


@panel()
def _rounds(evaluation: Evaluation, sample: Any) -> str:
    """If a sample has a `round`, mark it on the plots whose x axis is the round."""
    number = getattr(sample, "round", None)
    charts = charts_along(evaluation, "round", number) if isinstance(number, int) else []
    return render("panels/plots.html", charts=charts, selection=None, is_linked=False)
