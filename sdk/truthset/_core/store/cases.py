"""The rows of test cases. Each distinct set of rows is stored once, under its hash."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from truthset._core.results.tables import repeated
from truthset._core.store.entry import Entry
from truthset._core.store.folder import CASES, NewEntry
from truthset._core.tasks import import_data_classes
from truthset_schemas.cases import (
    CaseContent,
    Provenance,
    Stamp,
    TestCase,
    case_from_content,
    content_of,
    stamp_of,
)
from truthset_schemas.columns import build
from truthset_schemas.frozen import FrozenList


def rows_entry(root: Path, case_id: str) -> Entry:
    """Return the entry of a case's rows. The id comes from a file, so it is validated first."""
    if not re.fullmatch("[0-9a-f]+", case_id):
        raise ValueError("a test case's id is not a hash")
    return Entry(root / CASES / case_id)


def missing_rows(root: Path, cases: Sequence[TestCase[Any, Any]]) -> list[NewEntry]:
    """Return entries for those of the cases' rows that the store lacks."""
    contents = {content.hash: content for content in map(content_of, cases)}
    return [
        _new_entry(root / CASES / case_id, content)
        for case_id, content in contents.items()
        if not rows_entry(root, case_id).is_intact()
    ]


def _new_entry(folder: Path, content: CaseContent) -> NewEntry:
    count = len(content.sample_ids)
    fields = {
        "case_id": repeated(content.hash, count),
        "case_row": build.numbers(np.arange(count)),
        "sample_id": build.texts(content.sample_ids),
        "sample": content.samples,
        "ground_truth": content.ground_truths,
    }
    return NewEntry(folder, dict, {"samples": build.records(fields, count)})


def describe_case(case: TestCase[Any, Any]) -> dict[str, Any]:
    """Return a manifest's description of a case. `id` refers to its rows."""
    content, stamp = content_of(case), stamp_of(case)
    return {
        "id": content.hash,
        "name": case.name,
        "workflow": stamp.workflow if stamp else None,
        "description": case.description,
        "labels": None if case.labels is None else list(map(list, case.labels.items())),
        "path": content.provenance.path,
    }


def read_case(root: Path, described: Mapping[str, Any]) -> TestCase[Any, Any]:
    """Inverse of `describe_case`. The case has a version if the description has one."""
    entry = rows_entry(root, described["id"])
    import_data_classes(
        record.name for part in entry.layout("samples").parts for record in part.classes
    )
    fields = entry.table("samples").fields()
    sample_ids = FrozenList(fields["sample_id"].array.to_pylist())
    origin = Provenance(described["path"])
    content = CaseContent(sample_ids, fields["sample"], fields["ground_truth"], origin)
    vars(content)["hash"] = described["id"]
    labels = None if described["labels"] is None else dict(described["labels"])
    stamp = Stamp(described["workflow"], described["version"]) if "version" in described else None
    return case_from_content(described["name"], content, labels, described["description"], stamp)
