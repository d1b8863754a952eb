"""Gets one inference for each row of a roster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from truthset._progress import Activity
from truthset._running.roster import Roster
from truthset_evaluators.evaluator import failure
from truthset_schemas.columns.column import Column
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, UsageError, counted, listed, shown
from truthset_schemas.models import Model, Predictions, predicted_content
from truthset_schemas.sample import Composite, Inference


def infer(model: Model, roster: Roster, samples: Column, *, progress: bool) -> Column:
    """Call the model once for each distinct sample."""
    with Activity(f"running {model.name}", len(roster.input_ids), shown=progress) as activity:
        made = list(activity.counting(_calls(model, roster.input_ids, _distinct(roster, samples))))
    return Column.of([made[number] for number in roster.inputs.tolist()])


def _distinct(roster: Roster, samples: Column) -> list[Any]:
    return samples.values_at(np.unique(roster.inputs, return_index=True)[1])


def _calls(model: Model, ids: Sequence[str], samples: list[Any]) -> Iterator[Inference]:
    for sample_id, sample in zip(ids, samples, strict=True):
        try:
            inference: object = model.infer(sample)
        except Exception as error:
            raise failure(f"the model {model.name!r}", sample_id, sample, error) from error
        if not isinstance(inference, Inference):
            raise UsageError(
                f"the model {model.name!r} must return an Inference, but for sample {sample_id}, "
                f"{shown(sample)}, it returned {shown(inference)}"
            )
        check_mirror(sample, inference)
        yield inference


def align(
    predictions: Predictions[Any], roster: Roster, samples: Column, tests: str, warnings: list[str]
) -> Column:
    """Put predictions in the roster's order, refusing a set that leaves any sample out."""
    content, wanted = predicted_content(predictions), roster.input_ids
    rows = roster.inputs
    if content.keys is None and len(predictions) != len(wanted):
        raise InputError(
            f"Predictions {predictions.name!r} has {counted(len(predictions), 'inference')}, but "
            f"{tests!r} has {counted(len(wanted), 'sample')}: give one for each, in order"
        )
    if content.keys is not None and content.keys != wanted:
        positions = {key: position for position, key in enumerate(content.keys)}
        found = [positions.get(sample_id, -1) for sample_id in wanted]
        if not all(isinstance(key, str) for key in positions):
            by_id = zip(_distinct(roster, samples), found, strict=True)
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
