"""The rows of a test case, as columns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truthset_native import Ints
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import FrozenList
from truthset_schemas.identity import content_key, stated_ids
from truthset_schemas.provenance import Provenance
from truthset_schemas.sample import GroundTruth, TestSample


@dataclass(frozen=True)
class CaseContent:
    """The rows of a test case. `whole` is the larger case that they were cut from, if any."""

    sample_ids: Sequence[str]
    samples: Column
    ground_truths: Column
    provenance: Provenance = field(default_factory=Provenance)
    whole: Whole | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"ground_truths": loaded(self.ground_truths)}

    @functools.cached_property
    def hash(self) -> str:
        """A hash of the rows, which does not depend on the case's name."""
        whole = [build.texts([self.whole.name, self.whole.content.hash])] if self.whole else []
        return fingerprint(build.texts(self.sample_ids), self.samples, self.ground_truths, *whole)

    @functools.cached_property
    def sample_keys(self) -> Sequence[str]:
        """A hash of each sample, which changes with any of its fields."""
        return list(map(content_key, self.samples))

    def take(self, rows: Ints) -> CaseContent:
        return replace(
            self,
            sample_ids=FrozenList(self.sample_ids[row] for row in rows.tolist()),
            samples=self.samples.take(rows),
            ground_truths=self.ground_truths.take(rows),
        )

    def subset(self, rows: Ints, name: str) -> CaseContent:
        """Like `take`, and remember what was cut. `name` is that of this content's case."""
        return replace(self.take(rows), whole=self.whole or Whole(name, self))


@dataclass(frozen=True)
class Whole:
    """The case that a subset was cut from, and for which files of predictions are read."""

    name: str
    source: CaseContent | Callable[[], CaseContent]

    @functools.cached_property
    def content(self) -> CaseContent:
        """Its rows. A store reads them on first use."""
        return self.source() if callable(self.source) else self.source

    def __reduce__(self) -> tuple[Any, ...]:
        return Whole, (self.name, self.content)

    def rows_of(self, sample_ids: Sequence[str]) -> Ints:
        """Return the position of each of a subset's samples."""
        rows = {sample_id: row for row, sample_id in enumerate(self.content.sample_ids)}
        return np.array([rows[sample_id] for sample_id in sample_ids], np.int64)


def are_row_numbers(sample_ids: Sequence[str]) -> bool:
    """Whether ids count the rows, from 0 or from 1, and so may say nothing but a position."""
    first = int(next(iter(sample_ids), None) == "1")
    return all(key == str(row) for row, key in enumerate(sample_ids, first))


def content_of_pairs(name: str, pairs: Any, origin: Provenance) -> CaseContent:
    wanted = "(TestSample, GroundTruth) pairs"
    if not isinstance(pairs, Iterable):
        raise InputError(f"TestCase {name!r} takes {wanted}, not {shown(pairs)}")
    samples, ground_truths = [], []
    for position, pair in enumerate(pairs.items() if isinstance(pairs, Mapping) else pairs):
        sample, truth = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (None, None)
        if not (isinstance(sample, TestSample) and isinstance(truth, GroundTruth)):
            raise InputError(
                f"TestCase {name!r} takes {wanted}, but item {position} is {shown(pair)}"
            )
        check_mirror(sample, truth)
        samples.append(sample)
        ground_truths.append(truth)
    stated = stated_ids(samples)
    ids = FrozenList(_unique_content_keys(name, samples) if stated is None else stated)
    content = CaseContent(ids, Column.of(samples), Column.of(ground_truths), origin)
    if stated is None:
        vars(content)["sample_keys"] = ids
    return content


def _unique_content_keys(name: str, samples: list[TestSample]) -> list[str]:
    keys = list(map(content_key, samples))
    first: dict[str, int] = {}
    for position, key in enumerate(keys):
        if first.setdefault(key, position) != position:
            raise InputError(
                f"TestCase {name!r} holds {shown(samples[position])} twice, as items "
                f"{first[key]} and {position}: drop one, or give samples an `id` field"
            )
    return keys
