"""Aligns precomputed predictions with the samples."""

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
    """Return the inference for each row of the plan. Raises `InputError` if one is missing."""
    index, samples, tests = plan.index, plan.samples, plan.tests.name
    content, ids = predicted_content(predictions), index.input_ids
    rows = index.inputs
    if content.keys is None and len(predictions) != len(ids):
        raise InputError(
            f"Predictions {predictions.name!r} has {counted(len(predictions), 'inference')}, but "
            f"{tests!r} has {counted(len(ids), 'sample')}: give one for each, in order"
        )
    if content.keys is not None and content.keys != ids:
        positions = {key: position for position, key in enumerate(content.keys)}
        found = [positions.get(sample_id, -1) for sample_id in ids]
        if not all(isinstance(key, str) for key in positions):
            by_id = zip(plan.inputs.samples, found, strict=True)
            found = [positions.get(sample, position) for sample, position in by_id]
        if missing := [
            sample_id for sample_id, position in zip(ids, found, strict=True) if position < 0
        ]:
            raise InputError(
                f"Predictions {predictions.name!r} has no inference for "
                f"{counted(len(missing), 'sample')} of {tests!r}: {listed(missing)}"
            )
        if unused := len(predictions) - len(set(found)):
            warnings.append(
                f"{tests!r} has no sample for {counted(unused, 'inference')} of "
                f"{predictions.name!r}"
            )
        rows = np.array(found)[rows]
    in_order = len(rows) == len(predictions) and (rows == np.arange(len(rows))).all()
    inferences = content.inferences if in_order else content.inferences.take(rows)
    if content.provenance.path is None and isinstance(samples[0], Composite):
        for sample, inference in zip(samples, inferences, strict=True):
            check_mirror(sample, inference)
    return inferences


def is_unused_inference_warning(warning: str) -> bool:
    """Whether `align` gave this warning, as it does for a shard that is given all predictions."""
    return bool(re.search(r" has no sample for [\d,]+ inferences? of ", warning))
