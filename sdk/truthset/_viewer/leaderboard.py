"""Chooses and ranks the evaluations that the front page shows."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.run_data import RunInfo
from truthset._core.results.tracking import tag_texts
from truthset._core.store.evaluations import StoredRun
from truthset._core.store.references import evaluator_key, versioned_name
from truthset._viewer.board_slices import SandboxedMeasuring
from truthset._viewer.main_metric import main_metric
from truthset._viewer.naming import all_settings
from truthset._viewer.state import ViewerState
from truthset.analysis._board_values import Measuring
from truthset.analysis._boards import Board, group_by_setup, make_boards
from truthset.analysis._leaderboard import (
    Ranking,
    Row,
    has_overall,
    names_of_tests,
    rank_boards,
    rows_in_order,
    side_by_side,
    trend_names,
)
from truthset.analysis._metrics import metric_names, resolve_metric
from truthset_evaluators.resampling import MetricKey

# Unless all are asked for. Each evaluation that is sliced must be read.
MAX_CURVES, _MAX_SLICED = 8, 40


@dataclass(frozen=True)
class BoardQuery:
    """The front page's query parameters. `page` pages the boards, and `list` the evaluations."""

    tests: str | None = None
    metric: str | None = None
    where: str | None = None
    by: str | None = None
    find: str | None = None
    pick: str | None = None
    view: str | None = None
    rows: str | None = None
    page: str | None = None
    list: str | None = None

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> BoardQuery:
        values = {field.name: query.get(field.name) or None for field in dataclasses.fields(cls)}
        values |= {name: query.get(name, "").strip() or None for name in ("where", "by", "find")}
        values["pick"] = values["pick"] if values["pick"] in ("best", "all") else None
        return cls(**values)

    @property
    def is_trend(self) -> bool:
        return self.view == "trend"

    @property
    def is_sliced(self) -> bool:
        return self.where is not None or self.by is not None

    def link(self, **changes: Any) -> str:
        """Return the page's URL with some changes. It returns to the first page."""
        changed = vars(dataclasses.replace(self, **{"page": None, "list": None, **changes}))
        given = {name: value for name, value in changed.items() if value is not None}
        return f"/?{urlencode(given, quote_via=quote, errors='replace')}".removesuffix("?")

    def select(self, runs: Sequence[StoredRun]) -> tuple[StoredRun, ...]:
        """Return the runs that are on `tests`, and whose description has each word of `find`."""
        if self.tests is not None:
            runs = [run for run in runs if self.tests in names_of_tests(run.info)]
        words = (self.find or "").casefold().split()
        return tuple(
            run for run in runs if not words or all(map(_description(run.info).__contains__, words))
        )


def _description(info: RunInfo) -> str:
    pairs = *tag_texts(info.tags).items(), *all_settings(info).items(), ("step", info.step)
    names = versioned_name(info), evaluator_key(info) or "", info.tests, info.task, info.id
    return " ".join([*names, *(f"{name}={text}" for name, text in pairs)]).casefold()


@dataclass(frozen=True, eq=False)
class Table:
    """Rankings of the same evaluations.

    `left_out` counts the runs that were not picked, and `unsliced` those that were too many to
    slice. `conditions` has the SQL of each slice.
    """

    rankings: Sequence[Ranking]
    left_out: int
    unsliced: int = 0
    conditions: Mapping[str | None, str] = dataclasses.field(default_factory=dict)


class Ranked(NamedTuple):
    """Tables, and warnings about them."""

    tables: Sequence[Table]
    notes: Sequence[str]


class _StoredMeasuring(Measuring):
    """Ranks evaluations that have no score by another metric, instead of leaving them out."""

    def __init__(self, metric: str | None, is_of_part: bool, tests: str | None) -> None:
        super().__init__(None, metric=metric, progress=False)
        self._is_of_part, self._tests = is_of_part, tests

    def _key(self, example: Evaluation) -> MetricKey:
        is_of_part = self._is_of_part or self._tests not in (None, example.tests)
        return resolve_metric(example, self._metric or main_metric(example, of_part=is_of_part))


class Leaderboards:
    """Ranks a store's runs, and remembers the latest results."""

    def __init__(self, state: ViewerState) -> None:
        self._state = state
        self._stored = functools.lru_cache(16)(self._rank_stored)
        self._sliced = functools.lru_cache(16)(self._rank_slices)

    def metrics(self, runs: tuple[StoredRun, ...], tests: str | None) -> dict[str, list[str]]:
        """Return the metrics to choose from, by task."""
        names: dict[str, dict[str, None]] = {}
        for table in self.unsliced(runs, BoardQuery(tests)).tables:
            example = table.rankings[0].board.family.example
            names.setdefault(example.task, {}).update(dict.fromkeys(metric_names(example)))
        return {task: list(metrics) for task, metrics in names.items()}

    def unsliced(self, runs: tuple[StoredRun, ...], query: BoardQuery) -> Ranked:
        """Rank by stored metrics, on the boards that the query's slices need."""
        # A model's best evaluation on a slice may be any of them.
        pick = "all" if query.pick == "best" and query.is_sliced else query.pick or "latest"
        return self._stored(runs, query.tests, query.metric, pick, query.is_trend, query.is_sliced)

    def sliced(self, tables: Sequence[Table], query: BoardQuery) -> Ranked:
        """Rank some tables of `unsliced` again, on the query's slices."""
        return self._sliced(tuple(tables), dataclasses.replace(query, page=None, list=None))

    def _rank_stored(
        self,
        runs: tuple[StoredRun, ...],
        tests: str | None,
        metric: str | None,
        pick: str,
        trend: bool,
        is_sliced: bool,
    ) -> Ranked:
        measuring = _StoredMeasuring(metric, is_sliced, tests)
        boards = make_boards(measuring.families(group_by_setup(runs)), tests, is_sliced=is_sliced)
        rankings = rank_boards(boards, measuring, pick, trend)[0]
        groups = side_by_side(rankings, is_sliced=False)
        return Ranked([Table(group, _left_out(group)) for group in groups], measuring.notes)

    def _rank_slices(self, tables: tuple[Table, ...], query: BoardQuery) -> Ranked:
        state, sources = self._state, dict[Board, Table]()
        for table in tables:
            rows = rows_in_order(table.rankings)
            ids = {
                row.evaluation_id for row in (rows if query.rows == "all" else _few(table, query))
            }
            # Slices take the place of a suite's cases as the columns.
            is_suite_only = query.by is not None and has_overall(table.rankings)
            for board in (part.board for part in table.rankings[: 1 if is_suite_only else None]):
                members = [member for member in board.members if member.run.info.id in ids]
                source = dataclasses.replace(table, unsliced=len(rows) - len(ids))
                sources[dataclasses.replace(board, members=members)] = source
        measuring = SandboxedMeasuring(
            state.filters, state.store.path, state._evaluator, query.where, query.by
        )
        rankings = rank_boards(list(sources), measuring, query.pick or "latest", query.is_trend)[0]
        sliced = []
        for group in side_by_side(rankings, is_sliced=query.by is not None):
            source = sources[group[0].board]
            left_out = source.left_out + _left_out(group)
            sliced.append(Table(group, left_out, source.unsliced, measuring.conditions))
        return Ranked(sliced, measuring.notes)


def curves_of(ranking: Ranking) -> dict[str, list[Row]]:
    """Return the defined values of each model of a trend. The one with the best comes first.

    If a model has several runs at one step, as in a sweep, their tags name separate curves.
    """
    names, curves = trend_names(ranking.rows), defaultdict[str, list[Row]](list)
    first_tags: dict[object, dict[str, str]] = {}
    varying = defaultdict[str, set[str]](set)
    for row in ranking.rows:
        name, tags = names[row.evaluation_id], tag_texts(row.tags)
        first = first_tags.setdefault((name, row.step), tags)
        varying[name].update(key for key, _ in first.items() ^ tags.items())
    for row in ranking.rows:
        name, tags = names[row.evaluation_id], tag_texts(row.tags)
        details = ", ".join(f"{key}={tags[key]}" for key in sorted(varying[name] & tags.keys()))
        if row.value is not None:
            curves[f"{name} ({details})" if details else name].append(row)
    return dict(sorted(curves.items(), key=lambda item: min(row.rank or 0 for row in item[1])))


def _left_out(rankings: Sequence[Ranking]) -> int:
    return max(ranking.left_out for ranking in rankings)


def _few(table: Table, query: BoardQuery) -> list[Row]:
    """Choose the rows to slice: the best or, of a trend, evenly spaced steps of the best models."""
    rows = rows_in_order(table.rankings)
    curves = list(curves_of(table.rankings[0]).values())[:MAX_CURVES] if query.is_trend else []
    if len(rows) <= _MAX_SLICED or not curves:
        return rows[:_MAX_SLICED]
    count = _MAX_SLICED // len(curves)
    return [curve[round(at)] for curve in curves for at in np.linspace(0, len(curve) - 1, count)]
