"""`truthset leaderboard`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from truthset._cli import options
from truthset._cli.loading import existing_store, optional_evaluator, suggesting_evaluator
from truthset._cli.output import print_headline, print_json, print_table, rounded
from truthset._io.terminal import printable
from truthset._io.values import as_text
from truthset._tasks.options import SetOption
from truthset_schemas.errors import InputError

if TYPE_CHECKING:
    from truthset.analysis._leaderboard import Ranking, Row

_MAX_COLUMNS = 6


@suggesting_evaluator()
def leaderboard(
    name: Annotated[
        str | None, typer.Argument(metavar="[METRIC]", help="The same as --metric.")
    ] = None,
    metric: options.MetricOption = None,
    label: options.LabelOption = None,
    where: options.WhereOption = None,
    by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Rank within each value of this field.")
    ] = None,
    tests: options.TestsOption = None,
    task: options.TaskOption = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME[@VERSION]", help="Only this model. Repeatable."),
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="NAME=VALUE", help="Only with this tag. Repeatable."),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="EVALUATION", help="Only with this one's settings and ground truth."),
    ] = None,
    pick: Annotated[
        str,
        typer.Option(metavar="latest|best|all", help="Which of a model's evaluations to rank."),
    ] = "latest",
    trend: Annotated[bool, typer.Option("--trend", help="Show each model at each step.")] = False,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add bootstrap confidence intervals.")
    ] = False,
    lower_is_better: options.DirectionOption = None,
    group_by: options.GroupOption = None,
    draws: options.DrawsOption = 1000,
    confidence: options.ConfidenceOption = 0.95,
    seed: options.SeedOption = 0,
    evaluator: options.EvaluatorOption = None,
    settings: SetOption = None,
    store: options.StoreOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Rank the stored models, best first, or show their trend over steps."""
    from truthset.analysis._leaderboard import rank, side_by_side

    if name is not None and metric not in (None, name):
        raise InputError(f"a leaderboard has one metric, but {name!r} and {metric!r} are given")
    rankings = rank(
        existing_store(store),
        metric=metric if name is None else name,
        label=label,
        where=where,
        by=by,
        evaluator=optional_evaluator(evaluator, settings),
        intervals=intervals,
        group_by=group_by,
        draws=draws,
        confidence=confidence,
        seed=seed,
        tests=tests,
        task=task,
        models=models or None,
        tags=options.parse_tags(tags),
        like=like,
        pick=pick,
        trend=trend,
        lower_is_better=lower_is_better,
    )
    if as_json:
        print_json([row._asdict() for ranking in rankings for row in ranking.rows])
        return
    subject = "" if label is None else f" of {label}"
    scope = ("" if where is None else f" where {where}") + ("" if by is None else f" by {by}")
    tables = side_by_side(rankings, is_sliced=by is not None)
    for table in [[ranking] for ranking in rankings] if trend else tables:
        first = table[0].rows[0]
        place = _place(first) if len(table) == 1 or by else first.tests
        value = f" = {as_text(first.slice)}" if by and len(table) == 1 else ""
        direction = "lower" if table[0].lower_is_better else "higher"
        print_headline(
            f"{first.metric}{subject} on {place}{scope}{value}", f"({direction} is better)"
        )
        for row in {part.rows[0].board: part.rows[0] for part in table}.values():
            if row.differs:
                print(printable(f"Board {row.board}, on {_place(row)}: {row.differs}"))
        if trend:
            _print_trend(table[0].rows)
        else:
            _print_ranks(table, is_sliced=by is not None)
        if left_out := max(ranking.left_out for ranking in table):
            print(
                f"Each is the model's {pick} evaluation{' at that step' * trend}. "
                f"--pick all adds the other {left_out:,}."
            )
        print()


def _print_ranks(table: Sequence[Ranking], *, is_sliced: bool) -> None:
    """Print a row for each evaluation, and a column for each ranking."""
    from truthset.analysis._leaderboard import row_name, rows_in_order

    columns = [{row.evaluation_id: row for row in ranking.rows} for ranking in table]
    rows = rows_in_order(table)
    if len(table) == 1:
        titles = [rows[0].metric]
    elif is_sliced:
        titles = [as_text(ranking.rows[0].slice) for ranking in table]
    else:
        titles = [ranking.rows[0].test_case or "whole suite" for ranking in table]
    fields = {
        "rank": [rounded(row.rank) if len(table) == 1 else "" for row in rows],
        "model": list(map(row_name, rows)),
        "step": ["" if row.step is None else str(row.step) for row in rows],
        "evaluation_id": [row.evaluation_id for row in rows],
        "samples": [str(row.samples) if len(table) == 1 else "" for row in rows],
    }
    fields = {title: cells for title, cells in fields.items() if any(cells)}
    values = [
        [_cell(column[row.evaluation_id], with_rank=len(table) > 1) for row in rows]
        for column in columns
    ]
    _print_columns(fields, titles, values)


def _print_trend(rows: Sequence[Row]) -> None:
    """Print a row for each step, and a column for each model."""
    from truthset.analysis._leaderboard import trend_names

    names = trend_names(rows)
    cells: dict[str, dict[int | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        cells[names[row.evaluation_id]][row.step].append(_cell(row) + " *" * (row.rank == 1))
    steps = sorted({row.step or 0 for row in rows})
    values = [[", ".join(column[step]) for step in steps] for column in cells.values()]
    _print_columns({"step": list(map(str, steps))}, list(cells), values, right=False)


def _print_columns(
    fields: dict[str, list[str]], titles: list[str], values: list[list[str]], *, right: bool = True
) -> None:
    """Print the values a few columns at a time, each time after the fields."""
    for start in range(0, len(titles), _MAX_COLUMNS):
        part = slice(start, start + _MAX_COLUMNS)
        is_numeric = [title not in ("model", "evaluation_id") for title in fields]
        rows = list(zip(*fields.values(), *values[part], strict=True))
        print_table([*fields, *titles[part]], rows, is_numeric + [right] * len(titles[part]))


def _place(row: Row) -> str:
    return row.test_case or row.tests


def _cell(row: Row, *, with_rank: bool = False) -> str:
    interval = "" if row.low is None else f" ({rounded(row.low)} to {rounded(row.high)})"
    return rounded(row.value) + interval + (f" #{row.rank}" if with_rank and row.rank else "")
