"""Collects what a reader has to say about a file, and attaches it to what was read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from truthset._io.files import detect_format, read_string, stem_of
from truthset_schemas.cases import TestCase, case_from_content, content_of
from truthset_schemas.models import Predictions, predicted_content, predictions_from_content
from truthset_schemas.provenance import Provenance, ReaderChoice

if TYPE_CHECKING:
    from truthset._io.tables.table import Table


@dataclass
class FileReading:
    """One file, with the choices that were made about it and the warnings that it gave."""

    path: Path
    warnings: list[str] = field(default_factory=list)
    choices: list[ReaderChoice] = field(default_factory=list)

    def record(self, subject: str, value: str, option: str | None, *, assumed: bool) -> None:
        self.choices.append(ReaderChoice(subject, value, option, assumed=assumed))

    def lines(self) -> list[str] | None:
        """Return the lines of a text file, or None for Parquet, JSON or a workbook."""
        if detect_format(self.path) != "text":
            return None
        text, warnings = read_string(self.path)
        self.warnings += warnings
        return text.split("\n")

    def note(self, table: Table) -> None:
        """Keep the warnings and choices of a table, once its columns have been read."""
        self.warnings += table.warnings
        self.choices += table.choices

    def case(
        self, name: str | None, pairs: Iterable[Any], labels: Mapping[Any, str] | None = None
    ) -> TestCase[Any, Any]:
        title = stem_of(self.path) if name is None else name
        content = replace(content_of(TestCase(title, pairs)), provenance=self._provenance)
        return case_from_content(title, content, labels)

    def predictions(
        self, name: str | None, case: TestCase[Any, Any], inferences: Sequence[Any]
    ) -> Predictions[Any]:
        """`inferences` are in the order of the case's samples."""
        title = stem_of(self.path) if name is None else name
        by_id = dict(zip(case.sample_ids, inferences, strict=True))
        content = predicted_content(Predictions(title, by_id))
        return predictions_from_content(title, replace(content, provenance=self._provenance))

    @property
    def _provenance(self) -> Provenance:
        warnings = tuple(dict.fromkeys(self.warnings))
        return Provenance(str(self.path), warnings, choices=tuple(self.choices))
