"""Writes the large tables of an evaluation in parts, before the evaluation is published."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from truthset._core.results.tables import repeated
from truthset._core.store.claims import claim
from truthset._core.store.folder import NewEntry, publish, staging_area, writing
from truthset._core.store.parts import part_entry
from truthset._core.store.tables import Table, write_table
from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.columns.lazy import Deferred, loaded

_CODED = ("source_field", "target_field", "source_label", "target_label", "status")
_GROUP_BYTES = 2**20  # The least that is read of a part, when a few samples are asked for.


class StoredMatches(Deferred):
    """The matches in one file of an evaluation, or of a draft of it."""

    def __init__(self, evaluation_id: str, table: Table) -> None:
        self.evaluation_id, self.table = evaluation_id, table
        super().__init__(*table.reader(without=("evaluation_id", "sample_id"), coded=_CODED))


@dataclass(frozen=True)
class Draft:
    """A staging folder that any process may write in, for as long as its owner keeps it."""

    root: Path
    folder: Path

    def write_inferences(self, inferences: Column) -> str:
        """Store a part, unless the store has it, and return its id. The draft keeps it from gc."""
        part_id, entries = self.stage_inferences(inferences)
        if entries:
            publish(self.root, entries, within=self.folder)
        return part_id

    def stage_inferences(self, inferences: Column) -> tuple[str, list[NewEntry]]:
        """Return the id of a part, and its entry to publish if the store lacks it."""
        inferences, count = loaded(inferences), len(inferences)
        if self.has_part(part_id := fingerprint(inferences)):
            return part_id, []
        fields = {
            "part_id": repeated(part_id, count),
            "part_row": build.numbers(np.arange(count)),
            "inference": inferences,
        }
        tables = {"samples": self.stage(build.records(fields, count), _GROUP_BYTES)}
        manifest = {"memory_bytes": inferences.array.nbytes}
        return part_id, [NewEntry(part_entry(self.root, part_id).folder, manifest.copy, tables)]

    def has_part(self, part_id: str) -> bool:
        """Claim a part, and then return whether the store has it intact."""
        self.claim([part_id])
        return part_entry(self.root, part_id).is_intact()

    def claim(self, part_ids: Sequence[str]) -> None:
        """Keep parts from `gc` and `delete`, for as long as the draft lasts."""
        claim(self.root, self.folder, [part_entry(self.root, one).folder for one in part_ids])

    def write_matches(
        self, evaluation_id: str, sample_ids: Sequence[str], match_counts: Ints, matches: Column
    ) -> StoredMatches:
        """Write the matches of consecutive samples. They can still be read once published."""
        count, owners = len(matches), arrays.owners_of(arrays.offsets_of(match_counts))
        keys = {
            "evaluation_id": repeated(evaluation_id, count),
            "sample_id": build.coded_texts(owners, sample_ids),
        }
        table = build.records(keys | loaded(matches).fields(), count)
        return StoredMatches(evaluation_id, self.stage(table))

    def stage(self, rows: Column | Table, group_bytes: int | None = None) -> Table:
        """Write a table, under a name that a second attempt at it does not share."""
        with writing(self.root):
            return write_table(self.folder, os.urandom(8).hex(), rows, group_bytes)


@contextlib.contextmanager
def drafting(root: Path) -> Iterator[Draft]:
    """Yield a new draft. Whatever is not published from it goes with it."""
    with staging_area(root) as folder:
        yield Draft(root, folder)
