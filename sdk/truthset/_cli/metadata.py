"""`--metadata`, which joins a table of facts to an evaluation's samples."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import truthset as ts
from truthset_schemas.errors import InputError

MetadataOption = Annotated[
    Path | None,
    typer.Option("--metadata", metavar="FILE", help="A table of more fields to slice by."),
]
MetadataOnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--metadata-on",
        metavar="FIELD[=COLUMN]",
        help="What to join --metadata by, if not by its id column. Repeatable.",
    ),
]


class MetadataJoin:
    """Applies the two options to evaluations. An unreadable table is refused at once."""

    def __init__(self, path: Path | None, on: list[str] | None) -> None:
        if path is None and on:
            raise InputError("--metadata-on needs --metadata, the table to join")
        parts = (text.partition("=") for text in on or ())
        self._columns = {field: column or field for field, _, column in parts} or None
        self._table = None
        self._joined: dict[str, ts.Evaluation] = {}
        if path is not None:
            from truthset._io.tables.table import read_table

            self._table = read_table(path)

    def __call__(self, evaluation: ts.Evaluation) -> ts.Evaluation:
        """Return the evaluation with the table's fields."""
        if self._table is None:
            return evaluation
        if evaluation.id not in self._joined:
            self._joined[evaluation.id] = evaluation.with_metadata(self._table, on=self._columns)
        return self._joined[evaluation.id]

    def store(
        self, path: Path | None, review: Callable[[ts.Evaluation], object] = lambda _: None
    ) -> ts.Store:
        """Open a store that joins the table to each evaluation, and reviews it, before it keeps it.

        If `review` raises, the evaluation is not stored.
        """
        join = self

        class JoiningStore(ts.Store):
            def add(self, evaluation: ts.Evaluation) -> None:
                review(join(evaluation))
                super().add(join(evaluation))

        return JoiningStore(path)
