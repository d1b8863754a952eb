"""Reads what an LVIS file adds to COCO's: each image's lists of classes, and their frequencies."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from truthset._io.json.kernels import ARRAY, NULL, STRING
from truthset._io.json.values import Members, Values
from truthset._tasks.detection.coco.ids import Id, distinct_entries, positions_of, read_ids
from truthset._tasks.detection.coco.types import LvisGroundTruth
from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column


def with_frequencies(extras: Column, categories: Values, category_rows: Ints) -> Column:
    """Add the `frequency` of its category to each annotation's extras."""
    stated = distinct_entries(categories.members(), (), [])[0]["frequency"]
    stated.require(np.isin(stated.kinds, (NULL, STRING)), "'r', 'c' or 'f'")
    # Arrow could encode these few, but importing its kernels takes a twentieth of the whole job.
    texts = stated.strings().to_pylist()
    if not (names := [text for text in dict.fromkeys(texts) if text is not None]):
        return extras
    codes = np.array([-1 if text is None else names.index(text) for text in texts])
    frequencies = build.coded_texts(codes[category_rows], names)
    return build.records(extras.fields() | {"frequency": frequencies}, len(extras))


def lvis_truths(
    objects: Column, images: Members, ids: Sequence[Id], labels: Sequence[str]
) -> Column:
    """Return a column of `LvisGroundTruth`, given the categories' ids and labels."""

    def labels_in(key: str) -> Column:
        lists = images[key]
        lists.require(np.isin(lists.kinds, (NULL, ARRAY)), "a list of category ids")
        elements, offsets = lists.elements()
        codes, distinct = read_ids(elements)
        rows = positions_of(distinct, ids)[codes]
        # A category that is not listed has no objects, so it enters no mean in any case.
        offsets = arrays.offsets_of(rows >= 0)[offsets]
        return build.lists(
            build.coded_texts(rows[rows >= 0], labels), offsets, lists.kinds == ARRAY
        )

    fields = {
        "objects": objects,
        "negative_labels": labels_in("neg_category_ids"),
        "not_exhaustive_labels": labels_in("not_exhaustive_category_ids"),
    }
    return build.objects(LvisGroundTruth, fields)
