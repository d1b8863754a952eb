"""Lays out a leaderboard's table, or its trend, for the template."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from truthset._core.results.run_data import RunInfo
from truthset._viewer.charts import Chart
from truthset._viewer.figures import make_figure
from truthset._viewer.formatting import format_number
from truthset._viewer.leaderboard import MAX_CURVES, BoardQuery, Table, curves_of
from truthset._viewer.naming import all_settings, distinct_names, info_of, main_settings
from truthset._viewer.selection import Selection
from truthset.analysis._directions import direction_of
from truthset.analysis._leaderboard import Ranking, Row, has_overall, rows_in_order
from truthset.analysis._metrics import SCORE
from truthset_schemas.errors import counted
from truthset_schemas.plot import Curve, CurvePlot

_MAX_ROWS = 20


class Line(NamedTuple):
    """A run in the table, with its row in each ranking."""

    name: str
    info: RunInfo
    cells: Sequence[Row]


class Trend(NamedTuple):
    """A chart, the link of each of its points by curve and step, and each curve's points."""

    ranking: Ranking
    chart: Chart
    links: Sequence[Mapping[int | None, str]]
    curves: Mapping[str, Sequence[Row]]
    total: int


@dataclass
class BoardCard:
    """One table of the front page."""

    table: Table
    query: BoardQuery

    def __post_init__(self) -> None:
        self.rankings, self.first = self.table.rankings, self.table.rankings[0]
        self.example, self.key = self.first.board.family[1:]
        self.info = info_of(self.example)
        self.rows = rows_in_order(self.rankings)
        self._infos = {run.info.id: run.info for run, _ in self.first.board.members}

    @property
    def tests(self) -> str:
        """The name of the test case, or of the suite whose cases are the columns."""
        row = self.whole(self.rows[0])
        return row.test_case or row.tests

    @property
    def has_overall(self) -> bool:
        return has_overall(self.rankings)

    @property
    def is_stand_in(self) -> bool:
        """Whether the metric was chosen for want of a score."""
        return self.query.metric is None and self.key.name not in (self.info.score_metric, SCORE)

    @property
    def is_direction_guessed(self) -> bool:
        return bool(direction_of(self.key.name, None, self.example).warnings)

    @property
    def differences(self) -> list[str]:
        """What sets it apart from the other boards of its task on the same tests."""
        main, settings = main_settings(self.info), all_settings(self.info)
        telling: list[str] = []
        defaults: list[str] = []  # These go without saying, unless nothing else differs.
        for trait, text in self.first.differs.items():
            name = trait.removeprefix("setting ")
            if name == trait != "task":
                telling.append(text)
            elif name not in ("task", "display_name"):
                words = f"{name} {settings[name]}" if name in settings else text
                (telling if name in main else defaults).append(words)
        return telling or defaults

    @cached_property
    def lines(self) -> list[Line]:
        """The first rows of the table, or all if those are asked for."""
        rows = self.rows if self.query.rows == "all" else self.rows[:_MAX_ROWS]
        shown = [self._infos[row.evaluation_id] for row in rows]
        columns = [{row.evaluation_id: row for row in part.rows} for part in self.rankings]
        return [
            Line(name, info, [column[info.id] for column in columns])
            for name, info in zip(distinct_names(shown), shown, strict=True)
        ]

    def title(self, ranking: Ranking) -> str:
        """Name a column or a chart."""
        row = ranking.rows[0]
        if row.slice is not None:
            return row.slice
        return row.metric if len(self.rankings) == 1 else row.test_case or "whole suite"

    def samples(self, ranking: Ranking) -> str:
        """Count a ranking's samples. A filter on the results picks other ones for each run."""
        low, high = (end(row.samples for row in ranking.rows) for end in (min, max))
        return ("" if low == high else f"{low:,} to ") + counted(high, "sample")

    @cached_property
    def longest_bar(self) -> float | None:
        """The greatest value, or None if bars cannot show the values."""
        values = [line.cells[0].value or 0 for line in self.lines]
        has_bars = len(self.rankings) == 1 and len(values) > 1 and min(values) >= 0
        return max(values) if has_bars and 0 < max(values) < math.inf else None

    @cached_property
    def texts(self) -> dict[float | None, str]:
        """The text of each value, with up to six places where fewer would hide a difference."""
        columns = [
            {row.value for row in column}
            for column in zip(*(line.cells for line in self.lines), strict=True)
        ]
        texts = {value: format_number(value) for column in columns for value in column}
        for places in (4, 5, 6):
            if any(len({texts[value] for value in column}) < len(column) for column in columns):
                texts |= {
                    v: f"{v:,.{places}f}" for v in texts if isinstance(v, float) and abs(v) >= 1e-3
                }
        return texts

    def link(self, row: Row, baseline: Row | None = None) -> str:
        """Return the link to an evaluation's page, on the samples that gave this number."""
        case = row.test_case if self._infos[row.evaluation_id].is_suite else None
        selection = Selection(self.query.where, case, baseline and baseline.evaluation_id)
        condition = self.table.conditions.get(row.slice)
        query = selection.query() if condition is None else selection.with_predicate(condition)
        return f"/evaluations/{row.evaluation_id}{query}".removesuffix("?")

    def narrowed(self, **changes: str) -> str:
        """Return the link to the front page for just these tests, with some changes."""
        page = self.query.page if self.query.tests == self.tests else None
        return self.query.link(tests=self.tests, page=page, **changes)

    def whole(self, row: Row) -> Row:
        """Return a row that stands for all the columns."""
        is_one_board = self.rankings[-1].board is self.first.board
        return row._replace(slice=None, test_case=row.test_case if is_one_board else None)

    @property
    def trends(self) -> list[Trend]:
        return list(map(self._trend, self.rankings))

    def _trend(self, ranking: Ranking) -> Trend:
        everything = curves_of(ranking)
        curves = dict(islice(everything.items(), None if self.query.rows == "all" else MAX_CURVES))
        # In the order of their names, so that a model has one colour in every chart.
        drawn = dict(sorted(curves.items()))
        lines = [
            Curve([row.step for row in rows], [row.value for row in rows], name)
            for name, rows in drawn.items()
        ]
        figure = make_figure(CurvePlot("", "Step", self.key.name, lines)) or {}
        if len(steps := {row.step for rows in drawn.values() for row in rows}) <= 12:
            figure["layout"]["xaxis"]["tickvals"] = list(steps)
        links = [{row.step: self.link(row) for row in rows} for rows in drawn.values()]
        return Trend(ranking, Chart(self.title(ranking), figure), links, curves, len(everything))
