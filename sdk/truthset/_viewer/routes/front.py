"""The front page: leaderboards, and the list of evaluations."""

from __future__ import annotations

import dataclasses
import functools
import shlex
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse

from truthset._core.store.evaluations import StoredRun
from truthset._viewer.board_cards import BoardCard
from truthset._viewer.leaderboard import BoardQuery, Leaderboards
from truthset._viewer.rendering import render
from truthset._viewer.routes.evaluation import Paging
from truthset._viewer.routes.requests import State
from truthset.analysis._metrics import UnknownMetricError
from truthset_schemas.errors import TruthsetError

_BOARDS_PER_PAGE, _RUNS_PER_PAGE = 12, 100
_NO_QUERY = BoardQuery()

router = APIRouter(default_response_class=HTMLResponse)
_leaderboards_of = functools.lru_cache(1)(Leaderboards)


def _query(request: Request) -> BoardQuery:
    return BoardQuery.from_query(request.query_params)


@router.get("/")
def index(state: State, query: Annotated[BoardQuery, Depends(_query)] = _NO_QUERY) -> str:
    everything = state.store._runs()
    runs = query.select(everything)
    values: dict[str, Any] = {"query": query, "metrics": {}, "cards": [], "notes": []}
    values |= {"problem": None, "paging": None}
    try:
        _add_boards(values, _leaderboards_of(state), runs, query)
    except UnknownMetricError:
        pass  # They have no metrics, which the page says.
    except TruthsetError as error:
        values["problem"] = str(error)
    listing = Paging.select(np.arange(len(runs))[::-1], query.list, _RUNS_PER_PAGE)
    listed = [runs[at] for at in listing.rows]
    return render(
        "index.html",
        store=state.store.path,
        option=f"--store {shlex.quote(str(state.store.path))}",
        damaged=state.damaged(),
        total=len(everything),
        tests=_tests(everything),
        fields=_fields(runs),
        has_steps=any(run.info.step is not None for run in runs),
        listing=listing,
        listed=listed,
        **values,
    )


def _add_boards(
    values: dict[str, Any], boards: Leaderboards, runs: tuple[StoredRun, ...], query: BoardQuery
) -> None:
    """Fill in the page step by step, so that an error leaves what came before it."""
    if query.is_trend:
        runs = tuple(run for run in runs if run.info.step is not None)
    if not runs:
        return
    metrics = values["metrics"] = boards.metrics(runs, query.tests)
    if query.metric is not None and not any(query.metric in names for names in metrics.values()):
        values["notes"] = [f"these evaluations have no metric {query.metric!r}, so it is not used"]
        query = values["query"] = dataclasses.replace(query, metric=None)
    tables, notes = boards.unsliced(runs, query)
    paging = values["paging"] = Paging.select(np.arange(len(tables)), query.page, _BOARDS_PER_PAGE)
    tables = [tables[at] for at in paging.rows]
    if query.is_sliced:
        tables, more = boards.sliced(tables, query)
        notes = [*notes, *more]
    values["notes"] += dict.fromkeys(notes)
    values["cards"] = [BoardCard(table, query) for table in tables]


def _tests(runs: Sequence[StoredRun]) -> dict[str, dict[str, None]]:
    """Return the name of each test case or suite, the latest first, with the cases of a suite."""
    tests: dict[str, dict[str, None]] = {}
    for info in (run.info for run in reversed(runs)):
        cases = (case.name for case in info.cases if info.is_suite)
        tests.setdefault(info.tests, {}).update(dict.fromkeys(cases))
    return tests


def _fields(runs: Sequence[StoredRun]) -> list[str]:
    """Suggest fields to slice by, from the layouts of the test cases. No table is read."""
    names: dict[str, None] = {}
    for entry in {entry for run in runs for entry in run.cases.values()}:
        row = entry.file("samples").layout
        sample, truth = row.part("sample"), row.part("ground_truth")
        owners = ("", sample), ("", sample and sample.part("metadata")), ("ground_truth.", truth)
        for prefix, owner in owners:
            fields = zip(owner.names, owner.parts, strict=False) if owner else ()
            names |= {
                prefix + name: None
                for name, part in fields
                if part.kind in ("bool", "date", "enum", "int", "str") and name != "locator"
            }
    return sorted(names)[:200]
