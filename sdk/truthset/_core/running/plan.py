"""The samples that an evaluation covers, and the alignment of predictions with them."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from truthset._core.results.sample_index import gather, index_samples
from truthset_schemas.case_content import Whole
from truthset_schemas.cases import TestCase, TestSuite, cases_of, content_of
from truthset_schemas.columns.column import Column
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.models import Predictions, predicted_content
from truthset_schemas.provenance import Provenance
from truthset_schemas.results import Batch, batch_of
from truthset_schemas.sample import Composite


@dataclass(frozen=True)
class Inputs:
    """The distinct samples that a model is given, with their ids and content hashes."""

    ids: Sequence[str]
    samples: Sequence[Any]
    keys: Sequence[str]


class Plan:
    """The rows to score for a test case or a suite. See `index_samples` for `variants`."""

    def __init__(
        self,
        tests: TestCase[Any, Any] | TestSuite,
        variants: Sequence[Sequence[Hashable]] | None = None,
    ) -> None:
        self.tests = tests
        self.cases = cases_of(tests)
        self.index = index_samples(self.cases, variants)
        if not self.index.sample_ids:
            raise InputError(f"{tests.name!r} has no samples to evaluate")
        self._contents = list(map(content_of, self.cases))
        self.samples, self.ground_truths = gather(
            self._contents, self.index.cases, self.index.case_rows
        )

    @cached_property
    def inputs(self) -> Inputs:
        """The distinct samples, in the order of `index.input_ids`."""
        index = self.index
        firsts = np.unique(index.inputs, return_index=True)[1]
        origins = zip(index.cases[firsts].tolist(), index.case_rows[firsts].tolist(), strict=True)
        keys = [self._contents[case].sample_keys[row] for case, row in origins]
        return Inputs(index.input_ids, self.samples.values_at(firsts), keys)

    def batch(self, inferences: Column, origin: Provenance | None = None) -> Batch:
        """Return all the rows as a batch, with these inferences."""
        columns = self.samples, self.ground_truths, inferences
        return batch_of(self.cases, self.index.sample_ids, columns, origin)


def align(predictions: Predictions[Any], plan: Plan, warnings: list[str]) -> Column:
    """Return the inference for each row of the plan. Raises `InputError` if one is missing."""
    index, samples, tests = plan.index, plan.samples, plan.tests.name
    content, ids = predicted_content(predictions), index.input_ids
    rows = index.inputs
    wholes = [whole for case in plan.cases if (whole := content_of(case).whole)]
    if content.keys is None and len(predictions) != len(ids) and len(wholes) == len(plan.cases):
        orders = {tuple(whole.content.sample_ids) for whole in wholes}
        if list(map(len, orders)) == [len(predictions)]:
            content = replace(content, keys=orders.pop())
    if content.keys is None and len(predictions) != len(ids):
        raise InputError(
            f"Predictions {predictions.name!r} has {counted(len(predictions), 'inference')}, but "
            f"{tests!r} has {counted(len(ids), 'sample')}: give one for each, in order"
        )
    if content.keys is not None and content.keys != ids:
        positions = {key: position for position, key in enumerate(content.keys)}
        matched = [positions.get(sample_id, -1) for sample_id in ids]
        if not all(isinstance(key, str) for key in positions):
            by_id = zip(plan.inputs.samples, matched, strict=True)
            matched = [positions.get(sample, position) for sample, position in by_id]
        if missing := [ids[number] for number, position in enumerate(matched) if position < 0]:
            raise InputError(
                f"Predictions {predictions.name!r} has no inference for "
                f"{counted(len(missing), 'sample')} of {tests!r}: {listed(missing)}"
            )
        spare = positions.keys() if len(predictions) > len(set(matched)) else ()
        expected = {positions[key] for key in _keys_in(wholes, spare)}
        if unused := len(predictions) - len({*matched, *expected}):
            warnings.append(
                f"{tests!r} has no sample for {counted(unused, 'inference')} of "
                f"{predictions.name!r}"
            )
        rows = np.array(matched)[rows]
    in_order = len(rows) == len(predictions) and (rows == np.arange(len(rows))).all()
    inferences = content.inferences if in_order else content.inferences.take(rows)
    if content.provenance.path is None and _are_composite(samples):
        for sample, inference in zip(samples, inferences, strict=True):
            check_mirror(sample, inference)
    return inferences


def _are_composite(samples: Column) -> bool:
    if samples.is_encoded:
        return any(issubclass(item.object_class, Composite) for item in samples.layout.classes)
    return isinstance(samples[0], Composite)


def _keys_in(wholes: Sequence[Whole], keys: Collection[Any]) -> Iterator[Any]:
    """Yield those ids and samples that are of the cases which subsets were cut from."""
    for whole in wholes if keys else ():
        yield from filter(keys.__contains__, whole.content.sample_ids)
        if not all(isinstance(key, str) for key in keys):
            yield from filter(keys.__contains__, whole.content.samples)


def is_unused_inference_warning(warning: str) -> bool:
    """Whether `align` gave this warning, as it does for a shard that is given all predictions."""
    return bool(re.search(r" has no sample for [\d,]+ inferences? of ", warning))
