"""The rows of the views that are derived when a query names them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from truthset._core.results.error_analysis import error_analysis_of
from truthset._core.results.evaluation import Evaluation
from truthset._core.results.tables import parts_of, repeated
from truthset._core.sql.views import DERIVED, VIEWS
from truthset.analysis._error_analysis import calibration, confusion_matrix, error_types
from truthset_evaluators.error_analysis import NotApplicableError
from truthset_evaluators.findings import Findings
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import StoreError, TruthsetError, TruthsetWarning

Rows = Iterable[Sequence[Any]]


class Derived:
    """Gathers the rows of some views, one evaluation at a time."""

    def __init__(self) -> None:
        self.tables: dict[str, list[Column]] = {view: [] for view in DERIVED}
        self._excuses: dict[str, str] = {}

    def add(self, evaluation: Evaluation, views: Iterable[str]) -> None:
        """If its files are damaged this raises, and adds nothing."""
        made = {}
        for view in views:
            try:
                made[view] = _table(view, evaluation)
            except StoreError:
                raise
            except TruthsetError as error:
                cause = error.__cause__ if isinstance(error.__cause__, TruthsetError) else error
                excuse = f"evaluation {evaluation.id} is not in the view {view}: {cause}"
                if type(error) is NotApplicableError:
                    self._excuses.setdefault(view, excuse)
                else:
                    warnings.warn(excuse, TruthsetWarning, stacklevel=2)
        for view, table in made.items():
            self.tables[view].append(table)

    def warn_if_empty(self) -> None:
        """A view to which no evaluation applies must not pass for one that found no fault."""
        for view, excuse in self._excuses.items():
            if not self.tables[view]:
                warnings.warn(excuse, TruthsetWarning, stacklevel=2)


def _table(view: str, evaluation: Evaluation) -> Column:
    if view == "errors":
        fields = _finding_fields(evaluation, error_analysis_of(evaluation).errors())
    elif view == "label_errors":
        found = error_analysis_of(evaluation).label_errors()
        fields = _finding_fields(evaluation, found) | {
            "score": build.numbers(found.scores),
            "rank": build.numbers(np.arange(1, len(found) + 1)),
        }
    else:
        fields = _summary_fields(view, evaluation)
    count = len(next(iter(fields.values())))
    return build.records({"evaluation_id": repeated(evaluation.id, count)} | fields, count)


def _finding_fields(evaluation: Evaluation, found: Findings) -> dict[str, Column]:
    return {
        "sample_id": build.coded_texts(found.samples, evaluation._results.whole.batch.sample_ids),
        "source_index": build.numbers(found.source_indexes, found.source_indexes >= 0),
        "target_index": build.numbers(found.target_indexes, found.target_indexes >= 0),
        "source_label": build.coded_texts(found.source_labels, found.names),
        "target_label": build.coded_texts(found.target_labels, found.names),
        "confidence": build.numbers(found.confidences),
        "affinity": build.numbers(found.affinities),
        "type": build.coded_texts(found.kinds, found.kind_names),
    }


def _summary_fields(view: str, evaluation: Evaluation) -> dict[str, Column]:
    """As in `metrics`, there are rows for a whole suite and for each of its cases."""
    rows = [(case, *row) for case, part in parts_of(evaluation) for row in _SUMMARIES[view](part)]
    fields = {}
    for at, (name, kind) in enumerate(list(VIEWS[view].items())[1:]):
        values = [row[at] for row in rows]
        is_text = kind == "VARCHAR"
        fields[name] = build.texts(values) if is_text else build.numbers(np.array(values, float))
    return fields


def _gain_rows(evaluation: Evaluation) -> Rows:
    return ((one.name, one.count, one.gain) for one in error_types(evaluation).values())


def _confusion_rows(evaluation: Evaluation) -> Rows:
    cells = confusion_matrix(evaluation).cells
    return ((said, true, count) for (true, said), count in cells.items())


def _calibration_rows(evaluation: Evaluation) -> Rows:
    bins = calibration(evaluation).bins
    return ((one.low, one.high, one.count, one.confidence, one.observed) for one in bins)


_SUMMARIES: dict[str, Callable[[Evaluation], Rows]] = {
    "error_gains": _gain_rows,
    "confusion": _confusion_rows,
    "calibration": _calibration_rows,
}
