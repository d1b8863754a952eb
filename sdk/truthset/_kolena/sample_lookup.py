"""Finds the samples that an evaluator returns among those that it was given."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from truthset_schemas.identity import canonical
from truthset_schemas.sample import TestSample


def without_metadata(sample: TestSample) -> str:
    """Kolena's identity of a sample, which stays the same when its metadata is edited."""
    return canonical(sample._to_dict())


class SampleLookup:
    """An index from samples to their rows."""

    def __init__(self, samples: Sequence[Any]) -> None:
        self._samples = samples
        self._exact = _rows_by(samples)

    def rows_of(self, sample: object) -> Sequence[int]:
        """The rows of equal samples or, failing that, of those that differ only in metadata."""
        if not isinstance(sample, TestSample):
            return ()
        return self._exact.get(sample) or self._loose.get(without_metadata(sample), ())

    @cached_property
    def _loose(self) -> dict[Any, list[int]]:
        return _rows_by(list(map(without_metadata, self._samples)))


def _rows_by(keys: Sequence[Any]) -> dict[Any, list[int]]:
    rows: dict[Any, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return rows
