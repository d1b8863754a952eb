"""Reads tables into a user's own types, with a column for each field."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from truthset._io.joining import rows_by_id
from truthset._io.shards import name_of
from truthset._io.subsets import reads_for_subsets
from truthset._io.tables.literals import LITERAL_ERRORS, literal_value, printed_list
from truthset._io.tables.table import Table, as_label, read_table, snake_case, table_of
from truthset_schemas.cases import CaseContent, TestCase, case_from_content, content_of
from truthset_schemas.columns.column import Column
from truthset_schemas.declarations import FieldType, field_types
from truthset_schemas.errors import (
    InputError,
    TruthsetError,
    UsageError,
    listed,
    memory_errors,
    shown,
)
from truthset_schemas.evolution import current_name, history_of
from truthset_schemas.frozen import FrozenList
from truthset_schemas.json_form import required_keys
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.provenance import Provenance, ReaderChoice
from truthset_schemas.sample import GroundTruth, Inference, TestSample

_NESTED = frozenset(("list", "tuple", "fixed", "dict", "object"))
_COLUMNS = "columns="  # What settles a choice in from_table, which has no command.


@memory_errors("reading a table")
def case_from_table(
    name: str, source: Any, sample: Any, ground_truth: Any, columns: Mapping[str, str] | None
) -> CaseContent:
    """Implements `TestCase.from_table`."""
    _check_class("TestCase.from_table: sample", sample, TestSample)
    _check_class("TestCase.from_table: ground_truth", ground_truth, GroundTruth)
    table = table_of(source, f"the table of {name!r}")
    names = _column_names(columns, sample, ground_truth)
    id_column = table.find(names.get("id"), ["id"])
    return _Reader(table, names, id_column, _COLUMNS).case(name, sample, ground_truth)


@memory_errors("reading a table")
def predictions_from_table(
    name: str, source: Any, inference: Any, columns: Mapping[str, str] | None
) -> PredictionContent:
    """Implements `Predictions.from_table`."""
    _check_class("Predictions.from_table: inference", inference, Inference)
    table, names = table_of(source, f"the table of {name!r}"), _column_names(columns, inference)
    id_column = table.require(names.get("id"), ["id"], "id", "columns={'id': ...}")
    return _Reader(table, names, id_column, _COLUMNS).predictions(inference)


def read_typed_files(
    truth: Path,
    predictions: Path,
    classes: Sequence[Any],
    model: str | None,
    id_column: str | None = None,
) -> tuple[TestCase[Any, Any], Predictions[Any]]:
    """Read two files with the same ids. `classes` are those of sample, truth and inference."""
    name, (sample, ground_truth, inference) = name_of(truth), classes
    names = {} if id_column is None else {"id": id_column}
    truth_reader, prediction_reader = (
        _Reader(table, names, table.id_column(id_column, "--id-column"), "--id-column")
        for table in (read_table(truth), read_table(predictions, str(truth)))
    )
    case = case_from_content(name, truth_reader.case(name, sample, ground_truth), None)
    content = prediction_reader.predictions(inference)
    return case, _joined(content, case, predictions, model)


@reads_for_subsets
def _joined(
    content: PredictionContent, case: TestCase[Any, Any], path: Path, model: str | None
) -> Predictions[Any]:
    ids: Any = content.keys
    rows = rows_by_id(ids, case.sample_ids, str(path), repr(case.name), "row")
    content = replace(content, inferences=content.inferences.take(rows), keys=case.sample_ids)
    return predictions_from_content(name_of(path) if model is None else model, content)


def _check_class(parameter: str, cls: object, base: type) -> None:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise UsageError(
            f"{parameter} cannot be {shown(cls)}: it takes a subclass of {base.__name__}"
        )


def _column_names(columns: Any, *classes: type) -> Mapping[str, str]:
    if columns is None:
        return {}
    if not (
        isinstance(columns, Mapping) and all(isinstance(value, str) for value in columns.values())
    ):
        raise UsageError(
            f"from_table: columns cannot be {shown(columns)}: it takes a dict of column names by "
            "field name"
        )
    known = ["id", *(name for cls in classes for name in _settable_fields(cls))]
    if unknown := [name for name in columns if str(name).partition(".")[0] not in known]:
        raise InputError(
            f"from_table: columns has the key {listed(unknown)}, but its keys are fields, which "
            f"are {listed(dict.fromkeys(known), 12)}, and its values are columns"
        )
    return columns


def _is_within(column: str, path: str) -> bool:
    """Whether a column belongs to a nested field, as `pose.x` does to `pose`."""
    steps, depth = column.split("."), path.count(".") + 1
    return len(steps) > depth and snake_case(".".join(steps[:depth])) == snake_case(path)


class _Reader:
    """Makes an object of each row. `names` maps fields to columns that are named differently.

    `id_option` is what names another column of ids.
    """

    def __init__(
        self, table: Table, names: Mapping[str, str], id_column: str | None, id_option: str
    ) -> None:
        self._table, self._names, self._used = table, names, {id_column}
        self._id_column, self._id_option = id_column, id_option
        self._sources: dict[str, str] = {}
        self._unfilled: list[str] = []
        self._has_metadata = False
        self._ids = None if id_column is None else FrozenList(table.ids(id_column))

    def case(self, name: str, sample: Any, ground_truth: Any) -> CaseContent:
        """Read the samples and truths. Columns that neither class uses become metadata."""
        cells = self._cells(sample), self._cells(ground_truth)
        samples, truths = map(self._objects, (sample, ground_truth), cells)
        if self._ids is None:
            content = content_of(TestCase(name, zip(samples, truths, strict=True)))
            return replace(content, provenance=self._provenance)
        return CaseContent(self._ids, Column.of(samples), Column.of(truths), self._provenance)

    def predictions(self, inference: Any) -> PredictionContent:
        objects = self._objects(inference, self._cells(inference))
        return PredictionContent(Column.of(objects), self._ids, self._provenance)

    @property
    def _provenance(self) -> Provenance:
        path, warnings = self._table.path, tuple(dict.fromkeys(self._table.warnings))
        choices = (*self._table.choices, *self._choices())
        return Provenance(str(path) if isinstance(path, Path) else None, warnings, choices=choices)

    def _choices(self) -> Iterator[ReaderChoice]:
        key = self._id_column
        if key is None:
            value = "none, so rows pair in order or by the samples' own ids"
            yield ReaderChoice("id column", value, self._id_option)
        else:
            is_guess = "id" not in self._names and snake_case(key) != "id"
            yield ReaderChoice("id column", repr(key), self._id_option, assumed=is_guess)
        if self._sources:
            sources = self._sources.items()
            pairs = (name if name == field else f"{field}={name}" for field, name in sources)
            yield ReaderChoice("fields", listed(pairs, 12), assumed=False)
        others = [name for name in self._table if name not in self._used]
        # Only when both are left over can a column have been meant for a field.
        is_doubtful = bool(others and self._unfilled)
        option = _COLUMNS if self._id_option == _COLUMNS else None
        rest = "metadata" if self._has_metadata else "unused columns"
        for subject, names in ((rest, others), ("fields with no column", self._unfilled)):
            if names:
                yield ReaderChoice(subject, listed(names), option, assumed=is_doubtful)

    def _cells(self, cls: Any, prefix: str = "") -> dict[str, list[Any]]:
        """Return each field's cells. A nested object's may be in columns such as `pose.x`."""
        table, by_field = self._table, {}
        for name, declared in _settable_fields(cls).items():
            path = prefix + name
            old_names = [prefix + old for old, new in history_of(cls).renamed if new == name]
            for column, reason in table.unread.items():
                if snake_case(column) == snake_case(self._names.get(path, path)):
                    raise InputError(
                        f"{table.path}: the column {column!r}, for {cls.__name__}.{name}, {reason}"
                    )
            source = table.find(self._names.get(path), [path, *old_names])
            classes = [member.cls for member in declared.members if member.kind == "object"]
            if source is not None:
                self._used.add(source)
                self._sources[path] = source
                by_field[name] = self._column(source, declared)
            elif len(classes) == 1 and any(
                _is_within(item, path) for item in (*table, *self._names)
            ):
                parts = self._cells(classes[0], f"{path}.")
                rows = (
                    dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)
                )
                by_field[name] = [
                    row if any(item is not None for item in row.values()) else None for row in rows
                ]
            elif name in required_keys(cls) and name != "metadata":
                near = difflib.get_close_matches(path, list(table), 1) or ["..."]
                raise InputError(
                    f"{table.path}: it has no column for {cls.__name__}.{name}, but "
                    f"{listed(table, 12)}. In from_table, name one with "
                    f"columns={{{path!r}: {near[0]!r}}}"
                )
            elif name != "metadata":
                self._unfilled.append(path)
        return {name: cells for name, cells in by_field.items() if cells}

    def _column(self, source: str, declared: FieldType) -> list[Any]:
        table, kinds = self._table, _kinds_of(declared)
        if "str" not in kinds:
            return list(table[source])
        cells = list(table.texts(source))
        if table.is_untyped(source) and declared.holds("") and "none" not in kinds:
            return ["" if cell is None else cell for cell in cells]
        # An id or a class that is a number in a typed table is text in a CSV file.
        is_text_only = not kinds & {"int", "float"}
        return [as_label(cell) if is_text_only and type(cell) is int else cell for cell in cells]

    def _objects(self, cls: Any, cells: dict[str, list[Any]]) -> list[Any]:
        table, ids, objects = self._table, self._ids, []
        if "metadata" in _settable_fields(cls) and "metadata" not in cells:
            self._has_metadata = True
            cells = cells | {"metadata": list(table.others(self._used))}
        for row in range(table.rows):
            values = {name: column[row] for name, column in cells.items()}
            try:
                objects.append(cls.from_dict(_convert_row(cls, values)))
            except TruthsetError as error:
                named = ids and f"{table.file_of(row)}: the row with id {shown(ids[row])}"
                raise InputError(f"{named or table.place(row)}: {error}") from None
        return objects


def _kinds_of(declared: FieldType) -> set[str]:
    """Return the kinds of value that a field takes. A `Literal` of strings counts as `str`."""
    has_text_choice = any(
        isinstance(choice, str) for member in declared.members for choice in member.choices
    )
    return {member.kind for member in declared.members} | ({"str"} if has_text_choice else set())


def _convert_cell(cell: Any, declared: FieldType) -> Any:
    """Return a cell in the JSON form of its field. The class validates it later."""
    kinds = _kinds_of(declared)
    if isinstance(cell, str) and kinds & _NESTED and "str" not in kinds:
        try:
            items = printed_list(cell) if kinds & {"list", "tuple", "fixed"} else None
            cell = literal_value(cell) if items is None else items
        except LITERAL_ERRORS:
            return cell
    members = [member for member in declared.members if member.kind != "none"]
    single = members[0] if len(members) == 1 else declared
    if isinstance(cell, list | tuple):
        is_uniform = single.kind in ("list", "tuple")
        return [_convert_cell(item, single.parts[0]) for item in cell] if is_uniform else list(cell)
    if isinstance(cell, Mapping) and single.kind == "object":
        cells = {current_name(single.cls, name): value for name, value in cell.items()}
        return _convert_row(single.cls, dict.fromkeys(required_keys(single.cls)) | cells)
    if isinstance(cell, Mapping) and single.kind == "dict":
        # A struct gives each row the keys of all.
        takes_none = {"none", "plain"} & _kinds_of(single.parts[1])
        pairs = ((key, item) for key, item in cell.items() if item is not None or takes_none)
        return {key: _convert_cell(item, single.parts[1]) for key, item in pairs}
    return cell


def _convert_row(cls: Any, cells: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON form of an object. An empty cell is None, or omitted if it has a default."""
    declared, data = field_types(cls), dict[str, Any]()
    for name, cell in cells.items():
        if name not in declared:
            data |= {} if cell is None else {name: cell}
        elif cell is not None or "none" in _kinds_of(declared[name]) or name in required_keys(cls):
            data[name] = _convert_cell(cell, declared[name])
    return data


def _settable_fields(cls: Any) -> dict[str, FieldType]:
    """Return the fields that the constructor takes."""
    computed = {field.name for field in dataclasses.fields(cls) if not field.init}
    return {name: declared for name, declared in field_types(cls).items() if name not in computed}
