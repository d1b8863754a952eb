"""An evaluation as tables. A store writes these same tables to Parquet."""

from __future__ import annotations

import numpy as np

from truthset._results.evaluation import Evaluation, run_of
from truthset._results.run import Numbers, Run, Scored
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import UserCodeError
from truthset_schemas.native import Ints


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


def metric_table(evaluation: Evaluation) -> Column:
    """A row for each number. A suite's own numbers have no test case."""
    run, rows = run_of(evaluation)
    if rows is None and run.summary:
        return run.summary.table
    parts: dict[str | None, Evaluation] = {
        None if run.info.is_suite else run.info.tests: evaluation
    }
    for name, members in run.scored.members.items() if run.info.is_suite else ():
        parts[name] = Evaluation(run, members if rows is None else np.intersect1d(rows, members))
    entries = []
    for case, part in parts.items():
        try:
            by_label: list[tuple[str | None, Numbers]] = [
                (None, part.metrics),
                *part.labels.items(),
            ]
        except UserCodeError as error:
            raise UserCodeError(f"in the test case {case!r}, {error}") from error.__cause__
        for label, numbers in by_label:
            entries += [(case, label, name, value) for name, value in numbers.items()]
    values = [value for *_, value in entries]
    fields = {
        "evaluation_id": repeated(run.info.id, len(entries)),
        "test_case": build.texts([entry[0] for entry in entries]),
        "label": build.texts([entry[1] for entry in entries]),
        "name": build.texts([entry[2] for entry in entries]),
        "value": build.numbers(np.array(values, np.float64)),
        "is_integer": build.numbers(np.array([isinstance(one, int) for one in values], np.bool_)),
    }
    return build.records(fields, len(entries))
