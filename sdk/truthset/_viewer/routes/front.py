"""The front page."""

from __future__ import annotations

import shlex

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from truthset._core.results.evaluation import run_of
from truthset._viewer.rendering import render
from truthset._viewer.routes.requests import State

router = APIRouter(default_response_class=HTMLResponse)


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
