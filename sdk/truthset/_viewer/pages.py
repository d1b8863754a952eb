"""Renders the viewer's pages."""

from __future__ import annotations

import dataclasses
import math
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.views import VIEWS
from truthset._viewer import user_sql
from truthset._viewer.charts import charts_along
from truthset._viewer.drawing.renderer import FULL
from truthset._viewer.panels import Panels, panel
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset._viewer.state import FilterError, OpenEvaluation, ViewerState
from truthset.analysis._metrics import rows_of
from truthset_native import Ints
from truthset_schemas.errors import InputError, NotFoundError

PER_PAGE = 12
_FIRST_QUERY = """SELECT model, target_label, count(*) AS missed
FROM matches JOIN evaluations USING (evaluation_id)
WHERE status = 'false_negative'
GROUP BY ALL ORDER BY missed DESC"""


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


def index(library: ViewerState) -> str:
    """Render the list of evaluations, newest first."""
    evaluations = library.store.evaluations()[::-1]
    names = {entry.id: run_of(entry)[0].info.score_metric for entry in evaluations}
    path = library.store.path
    option = f"--store {shlex.quote(str(path))}"
    return render(
        "index.html",
        evaluations=evaluations,
        names=names,
        store=path,
        option=option,
        damaged=library.damaged(),
    )


def evaluation(library: ViewerState, opened: OpenEvaluation, selection: Selection) -> str:
    """Render an evaluation, or a comparison. The browser fetches slow panels separately."""
    typed, problem = selection.where, None
    try:
        part = opened.sliced(selection.slice)
    except FilterError as error:
        selection, problem = dataclasses.replace(selection, where=None), str(error)
        part = opened.sliced(selection.slice)
    whole = opened.evaluation
    values = {
        "evaluation": whole,
        "part": part,
        "selection": selection,
        "typed": typed,
        "problem": problem,
        "facets": _facet_counts(opened, part),
        "baselines": _baselines(library, whole),
    }
    if selection.baseline is not None:
        return _comparison(library.open(selection.baseline), opened, selection, values)
    paging = Paging.select(opened.gallery.samples.rows(part, selection), selection.page)
    scenes = opened.gallery.thumbnails(paging.rows, opened.media_url)
    return render(
        "evaluation.html",
        panels=Panels(part, selection),
        orders=opened.gallery.samples.orders,
        paging=paging,
        scenes=scenes,
        **values,
    )


def sample(library: ViewerState, opened: OpenEvaluation, row: int, selection: Selection) -> str:
    """Render one sample, with links to its neighbours in the gallery."""
    if not 0 <= row < len(opened.evaluation):
        raise NotFoundError(f"evaluation {opened.evaluation.id} has no sample number {row}")
    sides = [(opened, row)]
    if selection.baseline is None:
        rows = opened.gallery.samples.rows(opened.sliced(selection.slice), selection)
    else:
        baseline = library.open(selection.baseline)
        comparison = opened.against(baseline.evaluation.id, selection.slice)
        rows = comparison.changes["fixed" if selection.change == "fixed" else "broken"]
        if row in comparison.pairs.candidate_rows:
            sides.insert(0, (baseline, int(comparison.baseline_rows(np.array([row]))[0])))
    scenes = [
        (side.evaluation, side.gallery.scenes(np.array([side_row]), FULL, side.media_url)[0])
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
        page=1 + (position or 0) // (PER_PAGE // len(sides)),
        rounds=_rounds(opened.evaluation, scenes[-1][1].sample),
    )


def sql(library: ViewerState, query: str | None, problem: str | None = None) -> str:
    """Render the SQL editor, and a query's first rows."""
    table = None
    if query and query.strip() and problem is None:
        try:
            table = library.queries.run(user_sql.prepare_preview, library.store.path, query)
        except InputError as error:
            problem = str(error)
    return render(
        "sql.html", query=query or _FIRST_QUERY, table=table, problem=problem, views=VIEWS
    )


def _comparison(
    baseline: OpenEvaluation, opened: OpenEvaluation, selection: Selection, values: dict[str, Any]
) -> str:
    comparison = opened.against(baseline.evaluation.id, selection.slice)
    change = "fixed" if selection.change == "fixed" else "broken"
    paging = Paging.select(comparison.changes[change], selection.page, PER_PAGE // 2)
    before = baseline.gallery.thumbnails(comparison.baseline_rows(paging.rows), baseline.media_url)
    after = opened.gallery.thumbnails(paging.rows, opened.media_url)
    return render(
        "comparison.html",
        baseline=baseline.evaluation,
        comparison=comparison,
        change=change,
        paging=paging,
        scenes=list(zip(before, after, strict=True)),
        **values,
    )


def _baselines(library: ViewerState, current: Evaluation) -> list[Evaluation]:
    """List the other evaluations of the task, those on the same tests first, then newest first."""
    others = [other for other in library.store.evaluations()[::-1] if other.id != current.id]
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
