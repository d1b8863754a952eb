"""The distinct samples of one or more test cases."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from truthset_native import Ints
from truthset_schemas.cases import CaseContent, TestCase, content_of
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.identity import is_content_key


@dataclass(frozen=True)
class SampleIndex:
    """One row for each distinct pair of sample and ground truth.

    Attributes
    ----------
    cases, case_rows
        The origin of each row: the first case that contains it, and its position there.
    places
        The row of each sample of each case, by the case's name.
    inputs, input_ids
        Rows that differ only in ground truth share an inference. `inputs` numbers each row's sample
        in order of first appearance, and `input_ids` has their ids.
    """

    sample_ids: Sequence[str]
    cases: Ints
    case_rows: Ints
    places: dict[str, Ints]
    inputs: Ints
    input_ids: Sequence[str]
    warnings: Sequence[str] = ()

    @property
    def members(self) -> dict[str, Ints]:
        """The rows of each case, in order."""
        return {name: np.sort(rows) for name, rows in self.places.items()}


def gather(contents: Sequence[CaseContent], cases: Ints, case_rows: Ints) -> tuple[Column, Column]:
    """Return the samples and the ground truths at some rows of some cases."""
    used = [number for number, content in enumerate(contents) if (cases == number).any()]
    starts = np.zeros(len(contents), np.int64)
    starts[used] = arrays.offsets_of([len(contents[number].sample_ids) for number in used])[:-1]
    rows = starts[cases] + case_rows
    samples = concatenate([contents[number].samples for number in used])
    ground_truths = concatenate([contents[number].ground_truths for number in used])
    if len(rows) == len(samples) and (rows == np.arange(len(rows))).all():
        return samples, ground_truths
    return samples.take(rows), ground_truths.take(rows)


def index_samples(
    cases: Sequence[TestCase[Any, Any]], variants: Sequence[Sequence[Hashable]] | None = None
) -> SampleIndex:
    """Index the cases' samples. An id that means two things is prefixed with the case's name.

    `variants` has a value for each sample of each case. Samples share a row only if that is equal
    too.
    """
    if len(cases) == 1:
        (case,), rows = cases, np.arange(len(cases[0]))
        return SampleIndex(
            case.sample_ids, np.zeros_like(rows), rows, {case.name: rows}, rows, case.sample_ids
        )

    case_counts = Counter(sample_id for case in cases for sample_id in case.sample_ids)
    # Ids read from files identify samples, so only those in several cases need to be compared.
    all_read = all(content_of(case).provenance.path for case in cases)
    inputs: dict[Any, int] = {}
    pairs: dict[tuple[int, Any, Hashable], int] = {}
    input_names: list[tuple[str, str]] = []
    origins: list[tuple[int, int, int]] = []
    members: dict[str, list[int]] = {}
    for number, case in enumerate(cases):
        content = content_of(case)
        shared = np.flatnonzero(
            [case_counts[sample_id] > 1 or not all_read for sample_id in case.sample_ids]
        )
        compared = zip(
            content.samples.values_at(shared), content.ground_truths.values_at(shared), strict=True
        )
        objects = dict(zip(shared.tolist(), compared, strict=True))
        members[case.name] = []
        for row, sample_id in enumerate(case.sample_ids):
            sample, truth = objects.get(row, (None, None))
            # Two rows of a table are two samples, even if only their ids differ.
            is_by_id = getattr(sample, "id", None) is None and not is_content_key(sample_id)
            sample_number = inputs.setdefault(
                (sample, sample_id if is_by_id or sample is None else None), len(inputs)
            )
            if sample_number == len(input_names):
                input_names.append((case.name, sample_id))
            key = sample_number, truth, variants[number][row] if variants else None
            members[case.name].append(pairs.setdefault(key, len(pairs)))
            if len(pairs) > len(origins):
                origins.append((number, row, sample_number))

    order, warnings = _topological_order(list(members.values()), len(origins)), []
    if len(order) < len(origins):
        order = list(range(len(origins)))
        warnings.append(
            "the suite's cases list the samples that they share in different orders. Order breaks "
            "ties in ranking, so a case's numbers may differ from those of the case on its own"
        )
    case_numbers, case_rows, input_numbers = np.array(origins, np.int64).reshape(-1, 3)[order].T
    names = [
        (cases[number].name, input_names[sample_number][1])
        for number, _, sample_number in (origins[row] for row in order)
    ]
    places = np.argsort(order)
    rows_by_case = {name: places[rows] for name, rows in members.items()}
    return SampleIndex(
        _unique_ids(names),
        case_numbers,
        case_rows,
        rows_by_case,
        input_numbers,
        _unique_ids(input_names),
        warnings,
    )


def _unique_ids(names: list[tuple[str, str]]) -> list[str]:
    uses = Counter(sample_id for _, sample_id in names)
    return [
        sample_id if uses[sample_id] == 1 else f"{case}/{sample_id}" for case, sample_id in names
    ]


def _topological_order(sequences: list[list[int]], count: int) -> list[int]:
    """Order the rows so that each case keeps its own order, which breaks ties in ranking.

    If the cases' orders conflict, the result has fewer than `count` items.
    """
    successors: dict[int, list[int]] = defaultdict(list)
    in_degree = [0] * count
    for before, after in {pair for sequence in sequences for pair in pairwise(sequence)}:
        successors[before].append(after)
        in_degree[after] += 1
    ready = [item for item in range(count) if not in_degree[item]]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for after in successors[order[-1]]:
            in_degree[after] -= 1
            if not in_degree[after]:
                heapq.heappush(ready, after)
    return order
