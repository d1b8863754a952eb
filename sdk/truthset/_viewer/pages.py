"""The viewer's pages, as HTML."""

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
from truthset._viewer.charts import charts_over
from truthset._viewer.drawing.staging import FULL
from truthset._viewer.library import FilterError, Library, Opened
from truthset._viewer.panels import Panels, attempted
from truthset._viewer.rendering import render
from truthset._viewer.selection import Selection
from truthset.analysis._measuring import rows_of
from truthset_native import Ints
from truthset_schemas.errors import InputError, NotFoundError
from truthset_schemas.novelty import NoveltySample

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
    def of(cls, rows: Ints, asked: str | None, size: int = PER_PAGE) -> Paging:
        """The page that is asked for, or the nearest that there is."""
        pages = max(1, math.ceil(len(rows) / size))
        page = min(max(1, int(asked[:18])), pages) if asked and asked.isdecimal() else 1
        return cls(rows[(page - 1) * size : page * size], len(rows), page, pages)


def index(library: Library) -> str:
    """Every evaluation, the newest first."""
    evaluations = library.store.evaluations()[::-1]
    names = {one.id: run_of(one)[0].info.score_metric for one in evaluations}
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


def evaluation(library: Library, opened: Opened, selection: Selection) -> str:
    """One evaluation, or with a baseline two. Slow panels are left for the browser to ask for."""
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
        "facets": _counted(opened, part),
        "rivals": _rivals(library, whole),
    }
    if selection.baseline is not None:
        return _comparison(library.open(selection.baseline), opened, selection, values)
    paging = Paging.of(opened.gallery.picker.rows(part, selection), selection.page)
    scenes = opened.gallery.thumbnails(paging.rows, opened.link)
    return render(
        "evaluation.html",
        panels=Panels(part, selection),
        orders=opened.gallery.picker.orders,
        paging=paging,
        scenes=scenes,
        **values,
    )


def sample(library: Library, opened: Opened, row: int, selection: Selection) -> str:
    """One sample, with the way to its neighbours in the gallery."""
    if not 0 <= row < len(opened.evaluation):
        raise NotFoundError(f"evaluation {opened.evaluation.id} has no sample number {row}")
    sides = [(opened, row)]
    if selection.baseline is None:
        rows = opened.gallery.picker.rows(opened.sliced(selection.slice), selection)
    else:
        baseline = library.open(selection.baseline)
        duel = opened.against(baseline.evaluation.id, selection.slice)
        rows = duel.changes["fixed" if selection.change == "fixed" else "broken"]
        if row in duel.pairs.candidate_rows:
            sides.insert(0, (baseline, int(duel.baseline_rows(np.array([row]))[0])))
    scenes = [
        (one.evaluation, one.gallery.scenes(np.array([at]), one.gallery.stage(FULL, one.link))[0])
        for one, at in sides
    ]
    place = int(np.flatnonzero(rows == row)[0]) if row in rows else None
    return render(
        "sample.html",
        evaluation=opened.evaluation,
        selection=selection,
        scenes=scenes,
        rows=rows,
        place=place,
        page=1 + (place or 0) // (PER_PAGE // len(sides)),
        rounds=attempted(lambda: _rounds(opened.evaluation, scenes[-1][1].sample), quietly=True),
    )


def sql(library: Library, query: str | None, problem: str | None = None) -> str:
    """The SQL box, and a query's first rows."""
    table = None
    if query and query.strip() and problem is None:
        try:
            table = library.queries.run(user_sql.showing, library.store.path, query)
        except InputError as error:
            problem = str(error)
    return render(
        "sql.html", query=query or _FIRST_QUERY, table=table, problem=problem, views=VIEWS
    )


def _comparison(
    baseline: Opened, opened: Opened, selection: Selection, values: dict[str, Any]
) -> str:
    duel = opened.against(baseline.evaluation.id, selection.slice)
    change = "fixed" if selection.change == "fixed" else "broken"
    paging = Paging.of(duel.changes[change], selection.page, PER_PAGE // 2)
    before = baseline.gallery.thumbnails(duel.baseline_rows(paging.rows), baseline.link)
    after = opened.gallery.thumbnails(paging.rows, opened.link)
    return render(
        "comparison.html",
        baseline=baseline.evaluation,
        duel=duel,
        change=change,
        paging=paging,
        scenes=list(zip(before, after, strict=True)),
        **values,
    )


def _rivals(library: Library, one: Evaluation) -> list[Evaluation]:
    """The other evaluations of its task: first those on the same tests, and the newest first."""
    others = [each for each in library.store.evaluations()[::-1] if each.id != one.id]
    alike = [each for each in others if each.task == one.task]
    return sorted(
        alike, key=lambda each: (each.tests != one.tests, each.configuration != one.configuration)
    )


def _counted(opened: Opened, part: Evaluation) -> dict[str, list[tuple[str, str, int]]]:
    """Each field's values that occur in a slice, as text, SQL and count."""
    inside = np.zeros(len(opened.evaluation), np.bool_)
    inside[rows_of(part)] = True
    return {
        name: [
            (one.text, one.condition, count)
            for one in values
            if (count := int(inside[one.rows].sum()))
        ]
        for name, values in opened.facets.items()
    }


def _rounds(evaluation: Evaluation, sample: Any) -> str:
    charts = (
        charts_over(evaluation, "round", sample.round) if isinstance(sample, NoveltySample) else []
    )
    return render("panels/plots.html", charts=charts, selection=None, is_linked=False)
