"""Slices of objects, rather than of samples."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import duckdb
import numpy as np

from truthset._core.results.error_analysis import explaining
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import Run
from truthset._core.sql.engine import connect, first_line, quoted, register
from truthset._core.sql.projection import presented
from truthset._core.sql.syntax import split_at_and
from truthset_evaluators.error_analysis import ObjectFields
from truthset_native import Bools
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.tables import as_table
from truthset_schemas.errors import InputError, shown

_SETTING = "where_objects"


def where_objects(
    evaluation: Evaluation, predicate: str, *, predictions: str | None = None
) -> Evaluation:
    """A detection evaluation of only those objects for which a SQL predicate is true.

    As in COCO's area ranges, the other objects are ignored, and so are the predictions that find
    them. The result has the same samples, and can be sliced, queried and compared.

    Parameters
    ----------
    predicate
        It can name any field or extra of a true object, a key of its `attributes` or `metadata`,
        and these measures: `label`, `area`, `width`, `height`, `aspect_ratio`, `top_left`,
        `bottom_right`, an area range such as `small`, and `sample.x`.
    predictions
        Which predictions count as false positives if they find nothing. By default, those that meet
        the parts of `predicate`, between its ANDs, that name only measures.
    """
    with explaining("where_objects", evaluation) as diagnosis, connect(sealed=True) as connection:
        samples = diagnosis.results.whole.batch.samples
        found, true = diagnosis.object_fields()
        targets = _Picker(connection, true, samples, "true objects").pick(predicate)
        if predictions is not None:
            sources = _Picker(connection, found, samples, "predictions").pick(predictions)
        else:
            shared = {name: found.columns[name] for name in found.measured & true.measured}
            picker = _Picker(connection, replace(found, columns=shared), samples, "predictions")
            parts = filter(picker.knows, split_at_and(predicate))
            sources = picker.pick(" AND ".join(f"(\n{part}\n)" for part in parts) or "true")
        results = diagnosis.restricted(sources, targets)

    run, _ = run_of(evaluation)
    # As a setting, it keeps the result from being compared with one of other objects.
    picks = [*run.info.configuration.get(_SETTING, ()), [predicate, predictions]]
    info = replace(run.info, configuration={**run.info.configuration, _SETTING: picks})
    restricted = Run(info, run.evaluator, replace(run.scored, results=results))
    return Evaluation(restricted, diagnosis.results.rows, evaluation._case)


class _Picker:
    """Evaluates predicates over one side's objects."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, side: ObjectFields, samples: Column, title: str
    ) -> None:
        self._connection, self._side, self._samples, self._title = connection, side, samples, title

    def knows(self, predicate: str) -> bool:
        """Whether these objects have all that the predicate names."""
        try:
            self._relation(predicate)
        except duckdb.BinderException:
            return False
        return True

    def pick(self, predicate: str) -> Bools:
        """The objects for which it is true."""
        call = f"where_objects({shown(predicate)})"
        if not isinstance(predicate, str) or not predicate.strip():
            raise InputError(f'{call}: it takes SQL as text, such as "area < 1024"')
        try:
            relation = self._relation(predicate)
            if (kind := str(relation.types[1])) != "BOOLEAN":
                raise InputError(
                    f"{call} gives {kind}, not true or false: write a comparison, such as "
                    "occluded = 1"
                )
            rows = relation.filter("picked").project("number").fetchnumpy()["number"]
        except duckdb.Error as error:
            raise InputError(f"{call}: {self._explain(error)}") from None
        inside = np.zeros(len(self._side.samples), np.bool_)
        inside[rows] = True
        return inside

    def _relation(self, predicate: str) -> duckdb.DuckDBPyRelation:
        duckdb.SQLExpression(predicate)  # Refuses anything but a single expression.
        count, named = len(self._side.samples), self._columns_in(predicate)
        stored = {f"c{at}": column for at, column in enumerate(named.values())}
        table = build.records(stored | {"number": build.numbers(np.arange(count))}, count)
        register(self._connection, "_objects", as_table(table))
        columns = "".join(
            f", {presented(place, column.layout)} AS {quoted(name)}"
            for name, (place, column) in zip(named, stored.items(), strict=True)
        )
        return self._connection.sql(
            f'SELECT "#number" AS number, picked FROM (SELECT "#number", (\n{predicate}\n) '
            f'FROM (SELECT number AS "#number"{columns} FROM _objects)) AS _("#number", picked)'
        )

    def _columns_in(self, text: str) -> Mapping[str, Column]:
        """SQL ignores case, so of two names that differ only so, the one that was written wins."""
        names = sorted(filter(None, self._side.columns), key=text.__contains__)
        spellings = {name.lower(): name for name in names}
        named = {
            name: self._side.columns[name]
            for lower, name in spellings.items()
            if lower.replace('"', '""') in text.lower()
        }
        if "sample" not in spellings and "sample" in text.lower():
            named["sample"] = self._samples.take(self._side.samples)
        return named

    def _explain(self, error: duckdb.Error) -> str:
        if unknown := re.search(r'Referenced (?:column|table) ("[^"]*")', first_line(error)):
            names = ", ".join(sorted(self._side.columns)[:60])
            return (
                f"the {self._title} have no field {unknown[1]}. They have: {names}. sample.x "
                "reaches their sample, and text goes in 'single quotes'"
            )
        return first_line(error)
