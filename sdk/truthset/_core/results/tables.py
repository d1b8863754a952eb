"""An evaluation as tables. A store writes these same tables to Parquet."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation
from truthset._core.results.run import Failure, Run, Scored, Summary
from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UserCodeError
from truthset_schemas.frozen import FrozenDict, freeze
from truthset_schemas.plot import Plot


def repeated(text: str, count: int) -> Column:
    """A column with one text in every row."""
    return build.coded_texts(np.zeros(count, np.int32), [text])


def case_names(scored: Scored) -> Column:
    """For each sample, the names of the test cases that hold it."""
    rows = np.concatenate(list(scored.members.values()))
    cases = np.repeat(np.arange(len(scored.members)), list(map(len, scored.members.values())))
    names = build.coded_texts(cases[np.argsort(rows, kind="stable")], list(scored.members))
    return build.lists(names, arrays.offsets_of(np.bincount(rows, minlength=len(scored.results))))


def result_fields(run: Run) -> dict[str, Column]:
    """The columns of the `samples` view that do not come from the test case."""
    results = run.scored.results
    return {
        "evaluation_id": repeated(run.info.id, len(results)),
        "sample_id": build.texts(results.batch.sample_ids),
        "test_cases": case_names(run.scored),
        "inference": results.batch.inferences,
        "score": results.scores,
        "metrics": results.metrics,
    }


def sample_table(run: Run) -> Column:
    """A row for each sample, whole."""
    batch = run.scored.results.batch
    fields = result_fields(run) | {"sample": batch.samples, "ground_truth": batch.ground_truths}
    return build.records(fields, len(batch))


def match_table(run: Run, rows: Ints | None = None) -> Column:
    """A row for each match of some samples."""
    results = run.scored.results
    count = len(results.matches)
    fields = {
        "evaluation_id": repeated(run.info.id, count),
        "sample_id": build.coded_texts(
            arrays.owners_of(results.match_offsets), results.batch.sample_ids
        ),
    }
    table = build.records(fields | results.matches.fields(), count)
    return table if rows is None else table.take(results.match_rows(rows))


def parts_of(evaluation: Evaluation) -> list[tuple[str | None, Evaluation]]:
    """Each test case's results, after those of the whole suite, which have no test case."""
    cases: list[tuple[str | None, Evaluation]] = list(evaluation.cases.items())
    return cases if cases[0][1] is evaluation else [(None, evaluation), *cases]


@contextlib.contextmanager
def _within(case: str | None) -> Iterator[None]:
    try:
        yield
    except UserCodeError as error:
        if case is None:
            raise
        raise UserCodeError(f"in the test case {case!r}, {error}") from error.__cause__


def metric_table(evaluation: Evaluation) -> Column:
    """A row for each number, or for each piece of text that a workflow reports."""
    entries: list[tuple[str | None, str | None, str, Any]] = []
    for case, part in parts_of(evaluation):
        with _within(case):
            for label, numbers in [(None, part.metrics), *part.labels.items()]:
                entries += [(case, label, name, value) for name, value in numbers.items()]
    values = [value for *_, value in entries]
    numeric = [None if isinstance(one, str) else one for one in values]
    fields = {
        "evaluation_id": repeated(evaluation.id, len(entries)),
        "test_case": build.texts([entry[0] for entry in entries]),
        "label": build.texts([entry[1] for entry in entries]),
        "name": build.texts([entry[2] for entry in entries]),
        "value": build.numbers(np.array(numeric, np.float64)),
        "text": build.texts([one if isinstance(one, str) else None for one in values]),
        "is_integer": build.numbers(np.array([isinstance(one, int) for one in values], np.bool_)),
    }
    return build.records(fields, len(entries))


def summaries_from(table: Column, is_suite: bool) -> dict[str | None, Summary]:
    """Undo `metric_table`."""
    found: dict[str | None, dict[str | None, dict[str, Any]]] = {}
    for row in table.array.to_pylist():
        value = int(row["value"]) if row["is_integer"] else row["value"]
        by_label = found.setdefault(row["test_case"] if is_suite else None, {})
        by_label.setdefault(row["label"], {})[row["name"]] = row["text"] if value is None else value
    return {
        case: Summary(FrozenDict(by_label.pop(None, {})), freeze(by_label))
        for case, by_label in found.items()
    }


def plot_table(evaluation: Evaluation) -> Column:
    """A row for each plot."""
    from truthset._core.results.plot_rows import to_rows

    entries: list[tuple[str | None, Plot]] = []
    for case, part in parts_of(evaluation):
        with _within(case):
            entries += [(case, plot) for plot in part.plots]
    fields = {
        "evaluation_id": repeated(evaluation.id, len(entries)),
        "test_case": build.texts([case for case, _ in entries]),
    }
    return build.records(fields | to_rows([plot for _, plot in entries]), len(entries))


def plots_from(table: Column, is_suite: bool) -> dict[str | None, list[Plot]]:
    """Undo `plot_table`."""
    fields = table.fields()
    found: dict[str | None, list[Plot]] = {}
    for case, text in zip(fields["test_case"], fields["plot"], strict=True):
        found.setdefault(case if is_suite else None, []).append(Plot.from_json(text))
    return found


def failure_table(evaluation: Evaluation) -> Column:
    """A row for each sample that failed."""
    failures = evaluation.failures
    fields = {
        field.name: Column.of([getattr(one, field.name) for one in failures])
        for field in dataclasses.fields(Failure)
    }
    ids = {"evaluation_id": repeated(evaluation.id, len(failures))}
    return build.records(ids | fields, len(failures))


def failures_from(table: Column) -> list[Failure]:
    """Undo `failure_table`."""
    columns = (table.fields()[field.name] for field in dataclasses.fields(Failure))
    return list(map(Failure, *columns))
