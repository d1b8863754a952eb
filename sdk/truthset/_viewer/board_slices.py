"""Measures a leaderboard's slices. Their rows come from the sandbox, which runs the user's SQL."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from truthset._core.results.aggregator import MissingEvaluatorError
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.quoting import identifier
from truthset._core.store.evaluations import StoredRun
from truthset._io.values import as_text
from truthset._viewer import user_sql
from truthset._viewer.facets import FacetValue
from truthset._viewer.own_evaluator import evaluator_advice, open_with
from truthset._viewer.sandbox import Sandbox, TimeLimitError
from truthset.analysis._board_values import Measuring, Value
from truthset.analysis._boards import Board, Member
from truthset.analysis._conditions import equality_sql
from truthset.analysis._metrics import rows_of
from truthset_schemas.errors import InputError, TruthsetError

_MAX_SLICES = 50


def prepare_groups(root: Path, evaluation_id: str, field: str) -> Callable[[], list[FacetValue]]:
    """Return a job that finds the rows that have each value of a field or an expression."""
    evaluation = user_sql._filterable(root, evaluation_id)
    slicer = run_of(evaluation)[0].slicer

    def run() -> list[FacetValue]:
        sql = slicer.expression("by", field, identifier)
        with contextlib.suppress(duckdb.Error):  # `by` rejects it too, with a better message.
            duckdb.SQLExpression(sql)
            user_sql._check_read_only(f"SELECT (\n{sql}\n)")
        groups = slicer.by([field], None)
        is_list = slicer._evaluate("by", [sql], np.arange(0))[2][0].endswith("]")
        operand = sql if slicer.has(field) or re.fullmatch(r"[\w.]+", sql) else f"({sql})"
        return [
            FacetValue(
                "(none)" if value is None else as_text(value) or "(empty)",
                equality_sql(operand, value, is_list),
                rows,
            )
            for (value,), rows in groups
        ]

    return run


class SandboxedMeasuring(Measuring):
    """Computes each slice's metric in this process, which has the user's evaluator.

    `conditions` collects the SQL that selects each slice, by the slice's name.
    """

    def __init__(
        self, sandbox: Sandbox, root: Path, evaluator: object, where: str | None, by: str | None
    ) -> None:
        super().__init__(None, where=where, by=by, evaluator=evaluator, progress=False)
        self._sandbox, self._root = sandbox, root
        self.conditions: dict[str | None, str] = {}
        self._job = functools.lru_cache(2)(self._run_job)  # A suite's cases share its rows.

    def _run_job(self, prepare: Callable[..., Any], evaluation_id: str, sql: str) -> Any:
        try:
            return self._sandbox.run(prepare, self._root, evaluation_id, sql)
        except TimeLimitError as error:  # As an `InputError`, it would be tried on each board.
            raise TruthsetError(f"{sql}: {error}") from None

    def _open(self, run: StoredRun) -> Evaluation:
        opened = open_with(run, self._evaluator)
        self._info = run_of(opened)[0].info
        return opened

    def _filtered(self, whole: Evaluation, where: str) -> Evaluation:
        return Evaluation(run_of(whole)[0], self._job(user_sql.prepare_filter, whole.id, where))

    def _split(self, part: Evaluation, by: str) -> Mapping[Any, Evaluation]:
        run, inside = run_of(part)[0], rows_of(part)
        pieces = {}
        for value in self._job(prepare_groups, part.id, by):
            if len(shared := np.intersect1d(value.rows, inside)):
                pieces[value.text] = Evaluation(run, shared, part._case)
                self.conditions[value.text] = value.condition
        if len(pieces) > _MAX_SLICES:
            raise InputError(
                f"{by} has {len(pieces):,} values, and the page shows at most {_MAX_SLICES}: "
                "add a filter, or group the values with an expression"
            )
        return pieces

    def _measured(
        self, run: StoredRun, places: Sequence[tuple[Board, Member]], joined: Collection[Board]
    ) -> Iterator[tuple[Board, str | None, Value]]:
        try:
            yield from super()._measured(run, places, joined)
        except MissingEvaluatorError:
            advice = evaluator_advice(self._info, "The metrics of a slice")
            raise MissingEvaluatorError(advice) from None
