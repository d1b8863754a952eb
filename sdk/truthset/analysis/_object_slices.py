"""Slices an evaluation by objects rather than by samples."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import duckdb
import numpy as np

from truthset._core.results.error_analysis import explaining
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.sql.engine import connect, first_line, register
from truthset._core.sql.projection import presented
from truthset._core.sql.quoting import quote_name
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
    """Restrict a detection evaluation to the objects for which a SQL predicate is true.

    As in COCO's area ranges, the other objects are ignored, and so are the predictions that match
    them.

    Returns an `Evaluation` of the same samples, which can be sliced, queried and compared. Raises
    `InputError` for an invalid predicate, and `UsageError` if the evaluator does not support this.

    Parameters
    ----------
    predicate
        It can name any field or extra of a true object, a key of its `attributes` or `metadata`,
        and these measures: `label`, `area`, `width`, `height`, `aspect_ratio`, `top_left`,
        `bottom_right`, an area range such as `small`, and `sample.x`.
    predictions
        A predicate for the predictions that count as false positives if they are unmatched. By
        default, the AND-separated terms of `predicate` that name only measures.

    Examples
    --------
    >>> where_objects(evaluation, "area < 1024 AND occluded = 1").score  # doctest: +SKIP
    """
    with explaining("where_objects", evaluation) as analysis, connect(sealed=True) as connection:
        samples = analysis.results.whole.batch.samples
        predicted, true = analysis.object_fields()
        targets = _ObjectFilter(connection, true, samples, "true objects").select(predicate)
        if predictions is not None:
            objects = _ObjectFilter(connection, predicted, samples, "predictions")
            sources = objects.select(predictions)
        else:
            shared = {name: predicted.columns[name] for name in predicted.measured & true.measured}
            predicted = replace(predicted, columns=shared)
            objects = _ObjectFilter(connection, predicted, samples, "predictions")
            parts = filter(objects.can_evaluate, split_at_and(predicate))
            sources = objects.select(" AND ".join(f"(\n{part}\n)" for part in parts) or "true")
        results = analysis.restrict(sources, targets)

    run, _ = run_of(evaluation)
    # Recorded as a setting, so that slices of different objects cannot be compared.
    filters = [*run.info.configuration.get(_SETTING, ()), [predicate, predictions]]
    configuration = {**run.info.configuration, _SETTING: filters}
    restricted = run.recomputed(run.evaluator, results, configuration=configuration)
    return Evaluation(restricted, analysis.results.rows, evaluation._case)


@dataclass(frozen=True)
class _ObjectFilter:
    """Evaluates SQL predicates over the predicted or the true objects."""

    connection: duckdb.DuckDBPyConnection
    objects: ObjectFields
    samples: Column
    title: str

    def can_evaluate(self, predicate: str) -> bool:
        """Return whether these objects have every field that the predicate names."""
        try:
            self._relation(predicate)
        except duckdb.BinderException:
            return False
        return True

    def select(self, predicate: str) -> Bools:
        """Return the mask of the objects for which the predicate is true."""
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
        mask = np.zeros(len(self.objects.samples), np.bool_)
        mask[rows] = True
        return mask

    def _relation(self, predicate: str) -> duckdb.DuckDBPyRelation:
        duckdb.SQLExpression(predicate)  # Rejects anything but a single expression.
        count, named = len(self.objects.samples), self._columns_in(predicate)
        stored = {f"c{index}": column for index, column in enumerate(named.values())}
        table = build.records(stored | {"number": build.numbers(np.arange(count))}, count)
        register(self.connection, "_objects", as_table(table))
        columns = "".join(
            f", {presented(alias, column.layout)} AS {quote_name(name)}"
            for name, (alias, column) in zip(named, stored.items(), strict=True)
        )
        return self.connection.sql(
            f'SELECT "#number" AS number, picked FROM (SELECT "#number", (\n{predicate}\n) '
            f'FROM (SELECT number AS "#number"{columns} FROM _objects)) AS _("#number", picked)'
        )

    def _columns_in(self, text: str) -> Mapping[str, Column]:
        """Return the columns that SQL names. If two differ only in case, the one typed wins."""
        names = sorted(filter(None, self.objects.columns), key=text.__contains__)
        spellings = {name.lower(): name for name in names}
        named = {
            name: self.objects.columns[name]
            for lower, name in spellings.items()
            if lower.replace('"', '""') in text.lower()
        }
        if "sample" not in spellings and "sample" in text.lower():
            named["sample"] = self.samples.take(self.objects.samples)
        return named

    def _explain(self, error: duckdb.Error) -> str:
        if unknown := re.search(r'Referenced (?:column|table) ("[^"]*")', first_line(error)):
            names = ", ".join(sorted(self.objects.columns)[:60])
            return (
                f"the {self.title} have no field {unknown[1]}. They have: {names}. sample.x "
                "is a field of their sample, and text goes in 'single quotes'"
            )
        return first_line(error)
