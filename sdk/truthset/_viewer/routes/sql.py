"""The SQL page and its download."""

from __future__ import annotations

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from truthset._core.sql.schema import VIEWS
from truthset._viewer import user_sql
from truthset._viewer.rendering import render
from truthset._viewer.routes.requests import State
from truthset_schemas.errors import InputError

_FIRST_QUERY = """SELECT model, target_label, count(*) AS missed
FROM matches JOIN evaluations USING (evaluation_id)
WHERE status = 'false_negative'
GROUP BY ALL ORDER BY missed DESC"""


router = APIRouter(default_response_class=HTMLResponse)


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
