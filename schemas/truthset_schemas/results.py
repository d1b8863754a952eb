"""A batch of samples, and an evaluator's results for it, as columns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from truthset_native import Ints
from truthset_schemas.cases import TestCase, content_of, label_names
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column, LazySequence
from truthset_schemas.columns.lazy import loaded
from truthset_schemas.columns.parts import parts_of
from truthset_schemas.declarations import FieldType
from truthset_schemas.errors import shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.match_columns import (
    MatchColumns,
    Values,
    as_column,
    build_match_table,
    check_lengths,
    float_column,
    matches_from_rows,
    matches_to_column,
)
from truthset_schemas.provenance import Provenance

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Batch:
    """The samples to score. Iterating gives `(sample, ground_truth, inference)`.

    Attributes
    ----------
    samples, ground_truths, inferences
        Sequences of objects. The `array` of each is the same values as an Arrow struct array.
    labels
        The classes of the test cases, or None unless all of them declare their classes.
    label_names
        The same classes by number, or None unless the test cases also agree on the numbers.
    """

    sample_ids: Sequence[str]
    samples: Column
    ground_truths: Column
    inferences: Column
    labels: frozenset[str] | None = None
    label_names: Mapping[int | str, str] | None = None
    _origins: tuple[Provenance, Provenance] = field(
        default=(Provenance(), Provenance()), repr=False
    )

    @classmethod
    def from_sample(cls, sample: Any, ground_truth: Any, inference: Any) -> Batch:
        """Return a batch of one sample, for an `evaluate_sample` that works on columns."""
        return cls(
            [shown(sample)], Column.of([sample]), Column.of([ground_truth]), Column.of([inference])
        )

    def __len__(self) -> int:
        return len(self.sample_ids)

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        return zip(self.samples, self.ground_truths, self.inferences, strict=True)


def part_of(batch: Batch, start: int, stop: int) -> Batch:
    """Return the samples from `start` up to `stop`."""
    return rows_of(batch, np.arange(start, stop))


def batch_parts(batch: Batch) -> Iterator[Batch]:
    """Yield a batch for each part of the inferences, which is in memory only while it is used."""
    start = 0
    for part in parts_of(batch.inferences):
        rest = replace(batch, inferences=batch.samples)  # Not to read them twice.
        yield replace(part_of(rest, start, start := start + len(part)), inferences=loaded(part))


def rows_of(batch: Batch, rows: Ints) -> Batch:
    """Return the samples at these positions."""
    return replace(
        batch,
        sample_ids=[batch.sample_ids[row] for row in rows.tolist()],
        samples=batch.samples.take(rows),
        ground_truths=batch.ground_truths.take(rows),
        inferences=batch.inferences.take(rows),
    )


def batch_of(
    cases: Sequence[TestCase[Any, Any]],
    sample_ids: Sequence[str],
    columns: tuple[Column, Column, Column],
    predicted: Provenance | None = None,
) -> Batch:
    """Return a batch of these columns, with the labels and provenance of their test cases."""
    declared = [case.labels for case in cases if case.labels is not None]
    labels = frozenset(label for names in declared for label in names.values())
    origin = Provenance.of_all([content_of(case).provenance for case in cases])
    return Batch(
        sample_ids,
        *columns,
        labels if len(declared) == len(cases) else None,
        label_names(cases),
        (origin, predicted or Provenance()),
    )


def origins_of(batch: Batch) -> tuple[Provenance, Provenance]:
    """Return the provenance of the ground truths and of the inferences."""
    return batch._origins


class _Caching(LazySequence[T]):
    _cache: dict[Hashable, Any]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def cached(self, key: Hashable, compute: Callable[[], R]) -> R:
        """Return `compute()`, calling it only once for each key while this object lives."""
        if key not in self._cache:
            self._cache[key] = compute()
        value: R = self._cache[key]
        return value


class BatchResult(_Caching[SampleResult]):
    """A `SampleResult` for each sample of a batch, held as columns.

    `Evaluator.evaluate_batch` may return one. Create it with `from_arrays` or `of`.

    Attributes
    ----------
    batch
        The samples that were scored.
    scores, metrics
        Sequences with an item for each sample. The `array` of each is the same values in Arrow.
    match_offsets
        Sample `i` has the rows of `matches` from `match_offsets[i]` up to `match_offsets[i + 1]`.
    warnings
        Messages about the input, which become warnings of the evaluation.
    """

    def __init__(
        self,
        batch: Batch,
        scores: Column,
        metrics: Column,
        match_offsets: Ints,
        matches: Column | Callable[[], Column],
        warnings: Sequence[str] = (),
    ) -> None:
        self.batch = batch
        self.scores = scores
        self.metrics = metrics
        self.match_offsets = match_offsets
        self.warnings = warnings
        self._matches = matches
        self._results: Sequence[SampleResult] | None = None
        self._cache = {}

    @classmethod
    def from_arrays(
        cls,
        batch: Batch,
        *,
        scores: Values = None,
        metrics: Mapping[str, Values] = FrozenDict(),
        matches: MatchColumns | Callable[[], MatchColumns] | None = None,
        match_counts: Values = None,
        warnings: Sequence[str] = (),
    ) -> BatchResult:
        """Return the results of a batch, without creating an object for any sample or match.

        Raises `TruthsetError` if an array has the wrong length.

        Parameters
        ----------
        scores, metrics
            As in `SampleResult`, with a row for each sample. Each may be a NumPy array, an Arrow
            array or a list. NaN stands for None.
        matches
            The matches of all samples, or a function that returns them when they are first needed.
        match_counts
            The number of matches in each sample. By default, one if there are `matches`.

        Examples
        --------
        >>> batch = Batch.from_sample("sample", "cat", "cat")
        >>> BatchResult.from_arrays(batch, scores=[1], metrics={"edits": np.array([0])})[0].metrics
        {'edits': 0}
        """
        owner, count = "BatchResult.from_arrays", len(batch)
        check_lengths(owner, {"scores": scores, "match_counts": match_counts}, count, "sample")
        check_lengths(owner, metrics, count, "sample")
        if match_counts is None:
            match_counts = np.full(count, matches is not None)
        offsets = arrays.offsets_of(match_counts)
        table = functools.partial(
            build_match_table, matches or MatchColumns(affinity=[]), int(offsets[-1])
        )
        return cls(
            batch,
            float_column(scores, count),
            build.records({name: as_column(values) for name, values in metrics.items()}, count),
            offsets,
            table if callable(matches) else table(),
            warnings,
        )

    @classmethod
    def of(
        cls, batch: Batch, results: Sequence[SampleResult], *, warnings: Sequence[str] = ()
    ) -> BatchResult:
        """Return the results of a batch, given a `SampleResult` for each sample."""
        combined = cls(
            batch,
            Column.of([result.score for result in results], FieldType("float", cls=float)),
            Column.of([result.metrics for result in results]),
            arrays.offsets_of([len(result.matches) for result in results]),
            functools.partial(matches_to_column, batch.ground_truths, batch.inferences, results),
            warnings,
        )
        combined._results = results
        return combined

    @functools.cached_property
    def matches(self) -> Column:
        """A record for each match. Its `array` is an Arrow struct with `MatchColumns`' fields.

        It has `status` in place of `ignored`, and its labels are text.
        """
        return self._matches() if callable(self._matches) else self._matches

    def __getstate__(self) -> dict[str, Any]:
        """Read what is in a store, since the pickle may be loaded where that is not."""
        truths, inferences = loaded(self.batch.ground_truths), loaded(self.batch.inferences)
        batch = replace(self.batch, ground_truths=truths, inferences=inferences)
        state = super().__getstate__() | {"batch": batch, "metrics": loaded(self.metrics)}
        if self._results is None:
            state["matches"] = state["_matches"] = loaded(self.matches)
        return state

    def match_rows(self, rows: Ints) -> Ints:
        """Return the rows of `matches` that belong to these samples."""
        starts = self.match_offsets[rows]
        return arrays.ranges(starts, self.match_offsets[rows + 1] - starts)

    def __len__(self) -> int:
        return len(self.batch)

    def _create(self, positions: Ints) -> list[SampleResult]:
        return list(map(_sample_result, self._evaluations(positions)))

    def _evaluations(self, rows: Ints) -> list[SampleEvaluation]:
        batch = self.batch
        ground_truths = batch.ground_truths.values_at(rows)
        inferences = batch.inferences.values_at(rows)
        if self._results is not None:
            matches = [FrozenList(self._results[row].matches) for row in rows.tolist()]
        else:
            records = self.matches.values_at(self.match_rows(rows))
            ends = arrays.offsets_of(self.match_offsets[rows + 1] - self.match_offsets[rows])
            grouped = (records[start:stop] for start, stop in pairwise(ends.tolist()))
            rebuilt = map(matches_from_rows, grouped, ground_truths, inferences)
            matches = list(map(FrozenList, rebuilt))
        return list(
            map(
                SampleEvaluation,
                batch.samples.values_at(rows),
                ground_truths,
                inferences,
                matches,
                self.scores.values_at(rows),
                self.metrics.values_at(rows),
                [batch.sample_ids[row] for row in rows.tolist()],
            )
        )


def _sample_result(evaluation: SampleEvaluation) -> SampleResult:
    return SampleResult(evaluation.matches, evaluation.score, evaluation.metrics)


class Results(_Caching[SampleEvaluation]):
    """The results of a subset of the samples, which is what `Evaluator.aggregate` is given.

    Attributes
    ----------
    whole
        The `BatchResult` of all samples. Cache work that every subset can share there.
    rows
        The subset's positions in `whole`, in ascending order. They repeat in a bootstrap draw.
    is_whole
        True if no rows were given, so that the subset is all of `whole`.
    """

    def __init__(self, whole: BatchResult, rows: Ints | None = None) -> None:
        self.whole = whole
        self.is_whole = rows is None
        self.rows = np.arange(len(whole)) if rows is None else rows
        self._cache = {}

    @classmethod
    def of(cls, results: Sequence[SampleEvaluation]) -> Results:
        """Return any sequence of results as `Results`, such as a list that a subclass filtered."""
        if isinstance(results, Results):
            return results
        results = list(results)
        batch = Batch(
            [result.sample_id for result in results],
            Column.of([result.sample for result in results]),
            Column.of([result.ground_truth for result in results]),
            Column.of([result.inference for result in results]),
        )
        return cls(BatchResult.of(batch, list(map(_sample_result, results))))

    def __len__(self) -> int:
        return len(self.rows)

    def _create(self, positions: Ints) -> list[SampleEvaluation]:
        return self.whole._evaluations(self.rows[positions])


class DrawnResults(Results):
    """A bootstrap draw. Each sample's objects are created once, and shared by all draws."""

    def _create(self, positions: Ints) -> list[SampleEvaluation]:
        created: dict[int, SampleEvaluation] = self.whole.cached(DrawnResults, dict)
        rows = self.rows[positions].tolist()
        if new := sorted({row for row in rows if row not in created}):
            created.update(zip(new, self.whole._evaluations(np.array(new)), strict=True))
        return [created[row] for row in rows]
