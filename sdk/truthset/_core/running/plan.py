"""The samples that an evaluation covers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truthset._core.results.sample_index import gather, index_samples
from truthset_schemas.cases import Provenance, TestCase, TestSuite, cases_of, content_of
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError
from truthset_schemas.results import Batch, batch_of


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

    def spread(self, inferences: Sequence[Any]) -> Column:
        """Expand one inference for each input to one for each row."""
        return Column.of([inferences[number] for number in self.index.inputs.tolist()])

    def batch(self, inferences: Column, origin: Provenance | None = None) -> Batch:
        """Return all the rows as a batch, with these inferences."""
        columns = self.samples, self.ground_truths, inferences
        return batch_of(self.cases, self.index.sample_ids, columns, origin)
