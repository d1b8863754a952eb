"""Joins a frame of raw inferences to a dataset's ground truths."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truthset._kolena.datasets.cells import as_index, pandas
from truthset._kolena.datasets.chunks import Upload, keys_of
from truthset._kolena.datasets.stored import UPLOAD, Dataset
from truthset._kolena.datasets.uploaded import known_rows
from truthset._kolena.errors import IncorrectUsageError
from truthset._kolena.frames import decode_objects
from truthset_schemas.errors import (
    InputError,
    TruthsetError,
    TruthsetWarning,
    counted,
    listed,
    shown,
)
from truthset_schemas.settings import COUNT, Setting

_NAME = Setting(str, "the name of a column")
SETTINGS = {
    "ground_truths_field": _NAME,
    "raw_inferences_field": _NAME,
    "batch_size": COUNT,
}
IGNORE_PROPERTY = Setting(str, "the name of a property of the ground truths")
MATCH_FIELDS = Setting(str, "a list of names of fields", many=True)


@dataclass(frozen=True)
class Row:
    """One datapoint's annotations. `ignored` says which of `truths` do not count."""

    truths: list[Any]
    inferences: list[Any]
    ignored: list[bool]


@dataclass(frozen=True)
class Fields:
    """Where the annotations are, and what each must be.

    `check` is given an item and whether it is an inference. It returns what is wrong, or None.
    """

    ground_truths: str
    raw_inferences: str
    ignore_property: str | None
    required: Sequence[str]
    check: Callable[[Any, bool], str | None]

    def row(self, truths: Any, inferences: Any) -> Row:
        """Validate a datapoint's two cells."""
        truths = self._items(f"the dataset's {shown(self.ground_truths)}", truths, False)
        inferences = self._items(f"column {shown(self.raw_inferences)}", inferences, True)
        flags = [getattr(truth, self.ignore_property or "", None) for truth in truths]
        if wrong := [flag for flag in flags if flag not in (None, True, False)]:
            raise InputError(
                f"a ground truth's {self.ignore_property} is {shown(wrong[0])}, not True or False"
            )
        return Row(truths, inferences, list(map(bool, flags)))

    def _items(self, name: str, cell: Any, are_inferences: bool) -> list[Any]:
        if not isinstance(cell, list | tuple) and getattr(cell, "ndim", 0) != 1:
            raise InputError(f"{name} is {shown(cell)}: it takes a list, which may be empty")
        items: list[Any] = decode_objects(list(cell))
        for item in items:
            if problem := self.check(item, are_inferences):
                raise InputError(f"{name} has {shown(item)}, which {problem}")
        return items


class RawInferences:
    """The rows of a frame that are for a dataset's datapoints, each with its ground truths.

    Attributes
    ----------
    frame
        Those rows, indexed by sample id.
    truths_field
        The field of the stored ground truth that has the annotations.
    """

    def __init__(self, title: str, dataset: str, upload: Upload, fields: Fields) -> None:
        self.title, self.fields = title, fields
        source = Dataset(dataset)
        commit = source.commit()
        datapoints = source.frame(commit)
        self._require(str(source), datapoints, fields.ground_truths, "ground_truths_field")
        forms = {form["name"]: form["field"] for form in commit[UPLOAD]["columns"]}
        self.truths_field: str = forms[fields.ground_truths]
        self.frame = self._read(upload, datapoints, commit[UPLOAD]["id_fields"])
        self._require("the dataframe", self.frame, fields.raw_inferences, "raw_inferences_field")
        self._truths, self.rows = datapoints[fields.ground_truths], dict[str, Row]()
        cells = self._truths[self.frame.index], self.frame[fields.raw_inferences]
        for key, *pair in zip(self.frame.index, *cells, strict=True):
            with self.naming(key):
                self.rows[key] = fields.row(*pair)
        self._check_names()

    def unscored(self, scored: Iterable[str]) -> Iterator[str]:
        """Yield a warning if datapoints other than these have ground truths."""
        absent = self._truths[~self._truths.index.isin(list(scored))].items()
        if keys := [key for key, cell in absent if hasattr(cell, "__len__") and len(cell)]:
            yield (
                f"there is no row for {counted(len(keys), 'datapoint')} with ground truths, which "
                f"therefore do not count as missed: {listed(keys, 3)}. Where the model found "
                "nothing, add a row with an empty list"
            )

    @contextlib.contextmanager
    def naming(self, key: str) -> Iterator[None]:
        """Put the datapoint's id in an error."""
        try:
            yield
        except TruthsetError as error:
            raise InputError(f"{self.title}: for the datapoint {shown(key)}, {error}") from None

    def with_columns(self, records: Sequence[Mapping[str, Any]]) -> Any:
        """Return a frame with a record's columns and then the given ones, for each row."""
        if taken := [name for name in records[0] if name in self.frame]:
            raise InputError(
                f"{self.title}: the dataframe already has the results' {listed(taken)}: "
                "drop or rename those columns"
            )
        frames = [pandas().DataFrame(records), self.frame.reset_index(drop=True)]
        return pandas().concat(frames, axis=1)

    def _read(self, upload: Upload, datapoints: Any, id_fields: list[Any]) -> Any:
        has_locators = "locator" in datapoints and datapoints["locator"].notna().all()
        locators_are_ids = has_locators and datapoints["locator"].is_unique

        def columns(chunk: Any) -> list[Any]:
            lacks_ids = "locator" in chunk and not set(id_fields) <= set(chunk.columns)
            return ["locator"] if lacks_ids and locators_are_ids else id_fields

        frame = upload.read(columns)
        keys = as_index(keys_of(datapoints, upload.id_fields, str))
        frame = known_rows(self.title, frame, keys)
        frame = frame.set_axis(datapoints.index[keys.get_indexer(frame.index)])
        for name in id_fields:
            if name not in frame:
                frame[name] = datapoints[name][frame.index]
        return frame

    def _require(self, owner: str, frame: Any, column: str, parameter: str) -> None:
        if column not in frame:
            raise IncorrectUsageError(
                f"{self.title}: {owner} has no column {shown(column)}. Set {parameter} to one of "
                f"{listed(frame.columns, 12)}"
            )

    def _check_names(self) -> None:
        given = [truth for row in self.rows.values() for truth in row.truths]
        items = given + [item for row in self.rows.values() for item in row.inferences]
        for name in self.fields.required if items else ():
            if not any(hasattr(item, name) for item in items):
                raise InputError(
                    f"{self.title}: required_match_fields names {shown(name)}, which no ground "
                    f"truth or inference has. One of them is {shown(items[0])}"
                )
        flag = self.fields.ignore_property
        if flag and given and not any(hasattr(truth, flag) for truth in given):
            message = f"no ground truth has the property {shown(flag)}, so none is ignored"
            warnings.warn(f"{self.title}: {message}", TruthsetWarning, stacklevel=5)
