"""Gives each category of COCO results one of a test case's labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truthset._io.records import RecordFile
from truthset._io.spelling import match_class_spellings, qualified
from truthset._tasks.detection.coco.ids import Id, positions_of, read_categories, unused_label
from truthset._tasks.detection.coco.pairing import embedded_list
from truthset._tasks.detection.coco.rows import Chunk, Rows
from truthset_native import Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays


def labels_in(
    dataset: RecordFile | None, known: Mapping[Id, str], warnings: list[str]
) -> dict[Id, str] | None:
    """The label of each category that a results file lists itself, if it lists any."""
    if (categories := embedded_list(dataset, "categories")) is None:
        return None
    ids, names = read_categories(categories, warnings)
    variants = match_class_spellings(names, list(known.values()), categories.tape.path, warnings)
    return {
        category_id: _label_by_name(category_id, variants.get(name, name), known)
        for category_id, name in zip(ids, names, strict=True)
    }


def labels_of(ids: Sequence[Id], listed: Mapping[Id, str], known: Mapping[Id, str]) -> list[str]:
    """Each category's label. One that is not `listed` gets a label that no class has."""
    labels = list(listed.values())
    taken = {*labels, *known.values()}
    return [
        labels[position] if position >= 0 else unused_label(f"category {category_id}", taken)
        for category_id, position in zip(ids, positions_of(ids, list(listed)), strict=True)
    ]


def top_results(chunk: Chunk, rows: Rows, ids: Sequence[Id]) -> tuple[Ints, Ints, Floats]:
    """The class number, sample and score of each image's and each class's best result."""
    order = np.argsort(-rows.values, kind="stable")
    firsts = (np.unique(key[order], return_index=True)[1] for key in (rows.images, rows.categories))
    best = np.sort(order[np.union1d(*firsts)])
    numbers = np.array([int(float(number)) for number in ids], np.int64)
    return numbers[rows.categories[best]], chunk.samples[rows.images[best]], rows.values[best]


def _label_by_name(category: Id, name: str, known: Mapping[Id, str]) -> str:
    """A result category's label: its name, or the case's label for its id as a fallback."""
    same_id = known.get(category)
    by_id = name == str(category) or same_id == qualified(name, category)
    return same_id if same_id is not None and by_id and name not in known.values() else name


def looks_off_by_one(predicted: Sequence[str], case: TestCase[Any, Any]) -> bool:
    """Whether results use an empty category 0, such as Roboflow's parent, and not the last one."""
    labels = case.labels or {}
    objects = content_of(case).ground_truths.fields().get("objects")
    if labels.get(0) not in predicted or objects is None or objects.layout.kind != "list":
        return False
    column = objects.items()[0].fields().get("label")
    codes, names = arrays.codes_of(column.array) if column else (np.zeros(0, np.int64), [])
    used = {names[code] for code in set(codes.tolist()) if code >= 0}
    return labels[0] not in used and list(labels.values())[-1] in used - set(predicted)
