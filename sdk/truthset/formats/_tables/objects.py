"""Reads tables into a user's own types, a column for each field."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from truthset.formats._files import StrPath, checked_path, stem_of
from truthset.formats._joining import rows_by_id
from truthset.formats._tables.table import Table, read_table
from truthset_schemas.cases import CaseContent, Provenance, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, TruthsetError, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.json_form import required_keys
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.sample import GroundTruth, Inference, TestSample


def read_objects(
    path: StrPath, sample_type: type[TestSample], ground_truth_type: type[GroundTruth]
) -> TestCase[Any, Any]:
    """Read a test case. Columns that are no field go to the sample's `metadata`, if it has any."""
    table = read_table(checked_path(path))
    ids = FrozenList(table.ids(table.id_column(None)))
    truths = _objects(table, ids, ground_truth_type, ())
    samples = _objects(table, ids, sample_type, list(field_types(ground_truth_type)))
    content = CaseContent(ids, samples, truths, Provenance(str(path), tuple(table.warnings)))
    return case_from_content(stem_of(table.path), content, None)


def read_predicted_objects(
    path: StrPath, case: TestCase[Any, Any], inference_type: type[Inference], name: str | None
) -> Predictions[Any]:
    """Read predictions, joined to the case by id."""
    table = read_table(checked_path(path))
    ids = table.ids(table.id_column(None))
    rows = rows_by_id(ids, case.sample_ids, str(path), repr(case.name), "row")
    origin = Provenance(str(path), tuple(table.warnings))
    content = PredictionContent(
        _objects(table, ids, inference_type, ()).take(rows), case.sample_ids, origin
    )
    return predictions_from_content(stem_of(table.path) if name is None else name, content)


def _objects(table: Table, ids: Sequence[str], cls: Any, taken: Sequence[str]) -> Column:
    declared = field_types(cls)
    sources = {name: table.find(None, [name]) for name in declared}
    columns = {}
    for name, source in sources.items():
        if source is not None:
            is_text = any(member.kind == "str" for member in declared[name].members)
            columns[name] = list(table.texts(source) if is_text else table[source])
    if "metadata" in declared and "metadata" not in columns:
        used = [
            table.id_column(None),
            *sources.values(),
            *(table.find(None, [one]) for one in taken),
        ]
        columns["metadata"] = list(table.others(used))
    optional = {one.name for one in dataclasses.fields(cls)} - set(required_keys(cls))
    objects = []
    for row, row_id in enumerate(ids):
        cells = {name: column[row] for name, column in columns.items()}
        try:
            objects.append(
                cls.from_dict(
                    {
                        name: cell
                        for name, cell in cells.items()
                        if cell is not None or name not in optional
                    }
                )
            )
        except TruthsetError as error:
            raise InputError(f"{table.path}: the row with id {shown(row_id)}: {error}") from None
    return Column.of(objects)
