"""Computes the SQL views of error analysis, when a query names them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from truthset._core.results.error_analysis import error_analysis_of
from truthset._core.results.evaluation import Evaluation
from truthset._core.results.tables import repeated
from truthset._core.results.view_tables import parts_of
from truthset._core.sql.schema import DERIVED, VIEWS
from truthset.analysis._error_analysis import calibration, confusion_matrix, error_types
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.match_arrays import MatchArrays
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import StoreError, TruthsetError, TruthsetWarning


class DerivedViews:
    """Collects the rows of the derived views, one evaluation at a time."""

    def __init__(self) -> None:
        self.tables: dict[str, list[Column]] = {view: [] for view in DERIVED}
        self._skip_reasons: dict[str, str] = {}

    def add(self, evaluation: Evaluation, views: Iterable[str]) -> None:
        """Add an evaluation's rows. If its files are damaged, raise and add nothing."""
        tables = {}
        for view in views:
            try:
                tables[view] = _table(view, evaluation)
            except StoreError:
                raise
            except TruthsetError as error:
                cause = error.__cause__ if isinstance(error.__cause__, TruthsetError) else error
                reason = f"evaluation {evaluation.id} is not in the view {view}: {cause}"
                if type(error) is NotApplicableError:
                    self._skip_reasons.setdefault(view, reason)
                else:
                    warnings.warn(reason, TruthsetWarning, stacklevel=2)
        for view, table in tables.items():
            self.tables[view].append(table)

    def warn_if_empty(self) -> None:
        """Warn if a view applies to no evaluation, since that looks like a lack of errors."""
        for view, reason in self._skip_reasons.items():
            if not self.tables[view]:
                warnings.warn(reason, TruthsetWarning, stacklevel=2)


def _table(view: str, evaluation: Evaluation) -> Column:
    if view == "errors":
        fields = _match_fields(evaluation, error_analysis_of(evaluation).errors())
    elif view == "label_errors":
        matches = error_analysis_of(evaluation).label_errors()
        fields = _match_fields(evaluation, matches) | {
            "score": build.numbers(matches.scores),
            "rank": build.numbers(np.arange(1, len(matches) + 1)),
        }
    else:
        fields = _summary_fields(view, evaluation)
    count = len(next(iter(fields.values())))
    return build.records({"evaluation_id": repeated(evaluation.id, count)} | fields, count)


def _match_fields(evaluation: Evaluation, matches: MatchArrays) -> dict[str, Column]:
    return {
        "sample_id": build.coded_texts(matches.samples, evaluation._results.whole.batch.sample_ids),
        "source_index": build.numbers(matches.source_indexes, matches.source_indexes >= 0),
        "target_index": build.numbers(matches.target_indexes, matches.target_indexes >= 0),
        "source_label": build.coded_texts(matches.source_labels, matches.names),
        "target_label": build.coded_texts(matches.target_labels, matches.names),
        "confidence": build.numbers(matches.confidences),
        "affinity": build.numbers(matches.affinities),
        "type": build.coded_texts(matches.kinds, matches.kind_names),
    }


def _summary_fields(view: str, evaluation: Evaluation) -> dict[str, Column]:
    """As in `metrics`, there are rows for a whole suite and for each of its cases."""
    rows = [
        (case, *row) for case, part in parts_of(evaluation) for row in _summary_rows(view, part)
    ]
    fields = {}
    for index, (name, kind) in enumerate(list(VIEWS[view].items())[1:]):
        values = [row[index] for row in rows]
        is_text = kind == "VARCHAR"
        fields[name] = build.texts(values) if is_text else build.numbers(np.array(values, float))
    return fields


def _summary_rows(view: str, evaluation: Evaluation) -> Iterable[Sequence[Any]]:
    if view == "error_gains":
        return ((kind.name, kind.count, kind.gain) for kind in error_types(evaluation).values())
    if view == "confusion":
        cells = confusion_matrix(evaluation).cells
        return ((predicted, true, count) for (true, predicted), count in cells.items())
    bins = calibration(evaluation).bins
    return ((bin.low, bin.high, bin.count, bin.confidence, bin.observed) for bin in bins)
