"""Collects what a reader has to say about a file, and attaches it to what was read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truthset._io.files import detect_format, read_string
from truthset._io.shards import is_sharded, name_of
from truthset_schemas.cases import CaseContent, TestCase, case_from_content
from truthset_schemas.columns.column import Column
from truthset_schemas.frozen import FrozenList
from truthset_schemas.models import (
    PredictionContent,
    Predictions,
    predictions_from_content,
)
from truthset_schemas.provenance import Provenance, ReaderChoice

if TYPE_CHECKING:
    from truthset._io.tables.table import Table

HEAD_LINES = 10  # A header may be below a title.


@dataclass
class FileReading:
    """One file, with the choices that were made about it and the warnings that it gave.

    A table may be shards, which may lie beside the ground truth's file, `truth`.
    """

    path: Path
    truth: str | None = None
    warnings: list[str] = field(default_factory=list)
    choices: list[ReaderChoice] = field(default_factory=list)

    def record(self, subject: str, value: str, option: str | None, *, assumed: bool) -> None:
        self.choices.append(ReaderChoice(subject, value, option, assumed=assumed))

    def lines(self) -> list[str] | None:
        """Return the lines of a text file, or None for Parquet, JSON, a workbook or shards."""
        if is_sharded(self.path) or detect_format(self.path) != "text":
            return None
        text, warnings = read_string(self.path)
        self.warnings += warnings
        return text.split("\n")

    def note(self, table: Table) -> None:
        """Keep the warnings and choices of a table, once its columns have been read."""
        self.warnings += table.warnings
        self.choices += table.choices

    def case(
        self,
        name: str | None,
        samples: Sequence[Any],
        truths: Sequence[Any],
        labels: Mapping[Any, str] | None = None,
    ) -> TestCase[Any, Any]:
        """Each sample has an `id` of its own."""
        ids = FrozenList(str(sample.id) for sample in samples)
        content = CaseContent(ids, Column.of(samples), _column(truths), self._provenance)
        return case_from_content(self._title(name), content, labels)

    def predictions(
        self, name: str | None, case: TestCase[Any, Any], inferences: Sequence[Any]
    ) -> Predictions[Any]:
        """`inferences` are in the order of the case's samples."""
        content = PredictionContent(_column(inferences), case.sample_ids, self._provenance)
        return predictions_from_content(self._title(name), content)

    def _title(self, name: str | None) -> str:
        return name_of(self.path) if name is None else name

    @property
    def _provenance(self) -> Provenance:
        warnings = tuple(dict.fromkeys(self.warnings))
        return Provenance(str(self.path), warnings, choices=tuple(self.choices))


def _column(values: Sequence[Any]) -> Column:
    return values if isinstance(values, Column) else Column.of(values)
