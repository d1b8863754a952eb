"""Ranks a store's evaluations by one metric."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truthset._core.results.run_data import RunInfo
from truthset._core.results.tracking import NAMES, Tags, as_tags, tag_texts
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.references import check_filters, find, runs_named
from truthset._core.store.store import Store
from truthset.analysis._board_values import Measuring, Value
from truthset.analysis._boards import Board, Member, differences, group_by_setup, make_boards
from truthset.analysis._bootstrap import BOOTSTRAP_SETTINGS, Bootstrap
from truthset.analysis._directions import direction_of
from truthset.analysis._metrics import warn_caller
from truthset_schemas.columns import build
from truthset_schemas.columns.tables import as_table
from truthset_schemas.errors import NotFoundError, listed, option
from truthset_schemas.settings import one_of, validate_settings

if TYPE_CHECKING:
    import duckdb


class Row(NamedTuple):
    """A row of `Store.leaderboard`."""

    model: str
    model_version: str | None
    evaluator_name: str | None
    step: int | None
    tags: Tags
    evaluation_id: str
    tests: str
    test_case: str | None
    slice: str | None
    board: int
    differs: str | None
    metric: str
    rank: int | None
    samples: int
    low: float | None
    high: float | None
    value: float | None


@dataclass(frozen=True)
class Ranking:
    """The rows of one board, or of one slice of it.

    `left_out` counts the runs not picked. `differs` has the traits that set the board apart.
    """

    board: Board
    rows: Sequence[Row]
    lower_is_better: bool
    left_out: int
    differs: Mapping[str, str]


@validate_settings(pick=one_of("latest", "best", "all"), models=NAMES, **BOOTSTRAP_SETTINGS)
def rank(
    store: Store,
    *,
    tests: str | None = None,
    task: str | None = None,
    models: Sequence[str] | None = None,
    tags: Tags | None = None,
    like: str | None = None,
    pick: str = "latest",
    trend: bool = False,
    lower_is_better: bool | None = None,
    intervals: bool = False,
    group_by: str | None = None,
    draws: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    **measured: Any,
) -> list[Ranking]:
    """Return the rankings that `Store.leaderboard` describes."""
    check_filters(tests=tests, task=task, like=like)
    bootstrap = Bootstrap(group_by, draws, confidence, seed, progress=False)
    measuring = Measuring(bootstrap if intervals else None, **measured)
    on_tests = _on_tests(store, tests, task)
    runs = _matching(on_tests, models, as_tags(tags), trend)
    if like is None:
        families = measuring.families(group_by_setup(runs))
        boards = make_boards(families, tests, is_sliced=measuring.is_sliced)
    else:
        boards = _boards_like(store, like, on_tests, runs, measuring, tests)
    rankings, splits = rank_boards(boards, measuring, pick, trend, lower_is_better)
    warn_caller(*dict.fromkeys([*measuring.notes, *splits]))
    return rankings


def rank_boards(
    boards: Sequence[Board],
    measuring: Measuring,
    pick: str,
    trend: bool,
    lower_is_better: bool | None = None,
) -> tuple[list[Ranking], list[str]]:
    """Return the boards' rankings, and a warning for each test that has several boards."""
    picked = {
        board: _latest(board.members, trend) if pick == "latest" else board.members
        for board in boards
    }
    values = measuring.values(picked)
    (apart, splits), rankings = differences(list(values)), []
    for number, (board, slices) in enumerate(values.items(), start=1):
        name, example = board.family.key.name, board.family.example
        is_lower, notes = direction_of(name, lower_is_better, example)
        measuring.notes += notes
        differs = apart.get(board, {})
        shared = {"board": number, "differs": "; ".join(differs.values()) or None}
        for text, found in slices.items():
            ranked = _ranked(found, is_lower, trend, only_best=pick == "best")
            rows = [_row(value, board, slice=text, rank=place, **shared) for value, place in ranked]
            left_out = len(board.members) - len(picked[board]) + len(found) - len(rows)
            rankings.append(Ranking(board, rows, is_lower, left_out, differs))
    return rankings, splits


def side_by_side(rankings: Sequence[Ranking], *, is_sliced: bool) -> list[list[Ranking]]:
    """Make one table of the slices, or of a suite and its cases, that rank the same evaluations."""
    tables: dict[object, list[Ranking]] = defaultdict(list)
    for ranking in rankings:
        ids = frozenset(row.evaluation_id for row in ranking.rows)
        tables[ids, is_sliced and ranking.board].append(ranking)
    return list(tables.values())


def has_overall(table: Sequence[Ranking]) -> bool:
    """Whether a table's first ranking sums up the others, as that of a whole suite does."""
    return len(table) == 1 or (table[0].board.is_suite and table[0].board is not table[1].board)


def rows_in_order(table: Sequence[Ranking]) -> list[Row]:
    """Return the first ranking's rows. Unless it sums up the others, the best mean rank leads."""
    if has_overall(table):
        return list(table[0].rows)
    totals: dict[str, int] = defaultdict(int)
    for ranking in table:
        for row in ranking.rows:
            totals[row.evaluation_id] += row.rank or len(ranking.rows)
    return sorted(table[0].rows, key=lambda row: totals[row.evaluation_id])


def row_name(row: Row) -> str:
    """Return the reference to a row's model: `model@version/evaluator`."""
    name = row.model if row.model_version is None else f"{row.model}@{row.model_version}"
    return name if row.evaluator_name is None else f"{name}/{row.evaluator_name}"


def trend_names(rows: Sequence[Row]) -> dict[str, str]:
    """Return the name of each evaluation's curve, by its id. Versions may only name the steps."""
    is_one_a_step = len({(row.model, row.step) for row in rows}) == len(rows)
    return {row.evaluation_id: row.model if is_one_a_step else row_name(row) for row in rows}


def leaderboard(store: Store, **options: Any) -> duckdb.DuckDBPyRelation:
    """Implement `Store.leaderboard`."""
    from truthset._core.sql.engine import connect, register

    rows = [row for part in rank(store, **options) for row in part.rows]
    kinds = dict.fromkeys(("step", "board", "rank", "samples"), "BIGINT")
    kinds |= dict.fromkeys(("low", "high", "value"), "DOUBLE")
    kinds["tags"] = "JSON::MAP(VARCHAR, VARCHAR)"
    columns = {}
    for name, cells in zip(Row._fields, zip(*rows, strict=True), strict=True):
        if kinds.get(name) == "DOUBLE":
            columns[name] = build.numbers(np.array(cells, np.float64))
        elif name == "tags":
            columns[name] = build.texts([json.dumps(tag_texts(cell)) for cell in cells])
        else:
            columns[name] = build.texts([None if cell is None else str(cell) for cell in cells])
    connection = connect()
    register(connection, "_rows", as_table(build.records(columns, len(rows))))
    selected = (f'"{name}"::{kinds.get(name, "VARCHAR")} AS "{name}"' for name in Row._fields)
    connection.execute(f"CREATE TABLE leaderboard AS SELECT {', '.join(selected)} FROM _rows")
    return connection.table("leaderboard")


def _on_tests(store: Store, tests: str | None, task: str | None) -> list[StoredRun]:
    """Return the runs for a task, on some tests or on a suite that has them as a case."""
    runs = store._runs()
    if not runs:
        raise NotFoundError(f"the store {store.path} has no evaluation to rank")
    for kind, wanted, names_of in (("tests", tests, names_of_tests), ("task", task, _task_names)):
        if wanted is not None:
            runs, before = [run for run in runs if wanted in names_of(run.info)], runs
            if not runs:
                known = dict.fromkeys(name for run in before for name in names_of(run.info))
                raise NotFoundError(
                    f"no evaluation has the {kind} {wanted!r}. They have {listed(known, 12)}"
                )
    return runs


def names_of_tests(info: RunInfo) -> list[str]:
    """Return the name of a run's test case or suite, and those of the suite's cases."""
    return [info.tests, *(case.name for case in info.cases)]


def _task_names(info: RunInfo) -> list[str]:
    return [info.task]


def _matching(
    runs: list[StoredRun], models: Sequence[str] | None, tags: Tags, trend: bool
) -> list[StoredRun]:
    if models:
        infos, ids = [run.info for run in runs], set[str]()
        for model in models:
            if not (named := runs_named(model, infos)):
                known = listed(dict.fromkeys(info.model for info in reversed(infos)), 12)
                raise NotFoundError(f"there is no model {model!r} to rank, but {known}")
            ids.update(info.id for info in named)
        runs = [run for run in runs if run.info.id in ids]
    if wanted := tag_texts(tags).items():
        runs = [run for run in runs if wanted <= tag_texts(run.info.tags).items()]
        if not runs:
            raise NotFoundError(f"no evaluation to rank has the tags {dict(wanted)}")
    if trend and not (runs := [run for run in runs if run.info.step is not None]):
        raise NotFoundError(
            f"a trend needs steps, and these evaluations have none: evaluate with {option('step')}"
        )
    return runs


def _boards_like(
    store: Store,
    reference: str,
    candidates: Sequence[StoredRun],
    runs: Sequence[StoredRun],
    measuring: Measuring,
    tests: str | None,
) -> list[Board]:
    """Return the boards that one of the candidates would be on, with only `runs` on them."""
    infos = [run.info for run in candidates]
    found = find(store.path, [info.id for info in infos], lambda: infos, reference)
    measuring.notes += found.warnings
    example, ids = store._run(found.id).info, {run.info.id for run in runs}
    related = [
        run
        for run in candidates
        if run.info.id == example.id or (run.info.id in ids and run.info.task == example.task)
    ]
    families = measuring.families(group_by_setup(related), required=example.id)
    boards = []
    for board in make_boards(families, tests, is_sliced=measuring.is_sliced):
        if any(member.run.info.id == example.id for member in board.members):
            board.members = [member for member in board.members if member.run.info.id in ids]
            boards += [board] if board.members else []
    if not boards:
        raise NotFoundError(f"no evaluation to rank was scored like {reference!r}")
    return boards


def _entrant(member: Member, trend: bool) -> object:
    """Return what has one row, unless all evaluations are picked."""
    info = member.run.info
    output = info.name, str(info.configuration.get("inference_field"))
    return info.model, info.model_version, *output, info.step if trend else None


def _latest(members: Sequence[Member], trend: bool) -> list[Member]:
    return list({_entrant(member, trend): member for member in members}.values())


def _ranked(
    values: Sequence[Value], is_lower: bool, trend: bool, *, only_best: bool
) -> list[tuple[Value, int | None]]:
    """Order the values and rank them. Equal ones share a rank, and undefined ones have none."""

    def badness(found: Value) -> tuple[bool, float, str]:
        number = found.value or 0
        return found.value is None, number if is_lower else -number, found.member.run.info.model

    ordered = sorted(values, key=badness)
    if only_best:
        best = {_entrant(found.member, trend): found for found in reversed(ordered)}
        ordered = [found for found in ordered if best[_entrant(found.member, trend)] is found]
    places: dict[float | None, int | None] = {None: None}
    ranked = [(found, places.setdefault(found.value, at)) for at, found in enumerate(ordered, 1)]
    if trend:
        ranked.sort(key=lambda pair: _trend_order(pair[0].member.run.info))
    return ranked


def _trend_order(info: RunInfo) -> tuple[Any, ...]:
    return info.model, info.step, info.created_at


def _row(found: Value, on: Board, /, **fields: Any) -> Row:
    info = found.member.run.info
    return Row(
        *(info.model, info.model_version, info.name, info.step, info.tags, info.id),
        tests=info.tests,
        test_case=None if on.is_suite else on.tests,
        metric=on.family.key.name,
        samples=found.samples,
        low=found.low,
        high=found.high,
        value=found.value,
        **fields,
    )
