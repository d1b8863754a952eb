"""Lines up predictions that were already made with the samples."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from truthset._core.running.plan import Plan
from truthset_schemas.columns.column import Column
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.models import Predictions, predicted_content
from truthset_schemas.sample import Composite


def align(predictions: Predictions[Any], plan: Plan, warnings: list[str]) -> Column:
    """Put predictions in the index's order, refusing a set that leaves any sample out."""
    index, samples, tests = plan.index, plan.samples, plan.tests.name
    content, wanted = predicted_content(predictions), index.input_ids
    rows = index.inputs
    if content.keys is None and len(predictions) != len(wanted):
        raise InputError(
            f"Predictions {predictions.name!r} has {counted(len(predictions), 'inference')}, but "
            f"{tests!r} has {counted(len(wanted), 'sample')}: give one for each, in order"
        )
    if content.keys is not None and content.keys != wanted:
        positions = {key: position for position, key in enumerate(content.keys)}
        found = [positions.get(sample_id, -1) for sample_id in wanted]
        if not all(isinstance(key, str) for key in positions):
            by_id = zip(plan.inputs.samples, found, strict=True)
            found = [positions.get(sample, at) for sample, at in by_id]
        if missing := [sample_id for sample_id, at in zip(wanted, found, strict=True) if at < 0]:
            raise InputError(
                f"Predictions {predictions.name!r} has no inference for "
                f"{counted(len(missing), 'sample')} of {tests!r}: {listed(missing)}"
            )
        if spare := len(predictions) - len(set(found)):
            warnings.append(
                f"{tests!r} has no sample for {counted(spare, 'inference')} of {predictions.name!r}"
            )
        rows = np.array(found)[rows]
    in_order = len(rows) == len(predictions) and (rows == np.arange(len(rows))).all()
    inferences = content.inferences if in_order else content.inferences.take(rows)
    if content.provenance.path is None and isinstance(samples[0], Composite):
        for sample, inference in zip(samples, inferences, strict=True):
            check_mirror(sample, inference)
    return inferences


def is_about_spares(warning: str) -> bool:
    """Whether it is `align`'s, of which each shard gets one if all are given all predictions."""
    return bool(re.search(r" has no sample for [\d,]+ inferences? of ", warning))
