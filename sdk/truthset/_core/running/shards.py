"""Merges the test cases of shards, and tracks where each row was scored."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.sample_index import index_samples
from truthset_evaluators.class_names import in_natural_order
from truthset_native import Ints
from truthset_schemas.cases import (
    CaseContent,
    TestCase,
    TestSuite,
    case_from_content,
    content_of,
    label_names,
)
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.provenance import Provenance

_SLICE = re.compile(r"(.+)\[(\d+):(\d+)(?::([1-9]\d*))?\]", re.DOTALL)  # The name of `case[a:b:c]`.
_MAX_NAMES_JOINED = 3


def shard_name(shard: Evaluation) -> str:
    return f"{shard.id} (on {shard.tests!r})"


def differing_rows(left: Column, right: Column) -> list[int]:
    """Return the rows at which two columns of data objects differ."""
    if fingerprint(left) == fingerprint(right):
        return []
    pairs = enumerate(zip(left, right, strict=True))
    return [row for row, (a, b) in pairs if a != b and a.to_dict() != b.to_dict()]


@dataclass(frozen=True)
class _Piece:
    """The samples that one shard has of one test case.

    `sources` are their rows in the concatenated shards. The shard's case is the slice `span` of a
    case named `whole`, and `positions` are the samples' rows in that case.
    """

    shard: Evaluation
    case: TestCase[Any, Any]
    content: CaseContent
    sources: Ints
    whole: str
    positions: Ints
    span: range


class MergedTests:
    """The test case or suite that some shards make up.

    Attributes
    ----------
    sources
        For each sample of each case, its row in the concatenated shards.
    """

    def __init__(
        self, shards: Sequence[Evaluation], name: str | None, interleaved: bool, drop_repeats: bool
    ) -> None:
        self._drop_repeats = drop_repeats
        self.warnings: list[str] = []
        starts = arrays.offsets_of([run_of(shard)[0].info.sample_count for shard in shards])
        self._ranks = np.arange(starts[-1])
        if interleaved:
            owners = arrays.owners_of(starts)
            self._ranks = (self._ranks - starts[owners]) * len(shards) + owners
        is_suite = any(map(_is_suite, shards))
        groups: dict[str, list[_Piece]] = {}
        for shard, start in zip(shards, starts.tolist(), strict=False):
            for piece in _pieces(shard, start):
                groups.setdefault(piece.whole if is_suite else "", []).append(piece)
        # If one case has all the samples in a known order, the other cases follow that order.
        for pieces in groups.values():
            if _size(pieces) == sum(map(len, shards)) and _are_slices(pieces):
                for piece in pieces:
                    self._ranks[piece.sources] = piece.positions
                break

        joined = [
            self._merge_pieces(pieces, None if is_suite else name) for pieces in groups.values()
        ]
        self.sources = [sources for _, sources in joined]
        self.tests: TestCase[Any, Any] | TestSuite = joined[0][0]
        if is_suite:
            self.tests = TestSuite(
                name or _combined_name([_unsliced_name(shard.tests) for shard in shards]),
                [case for case, _ in joined],
                description=run_of(shards[0])[0].scored.tests.description,
            )

    def _merge_pieces(
        self, pieces: list[_Piece], name: str | None
    ) -> tuple[TestCase[Any, Any], Ints]:
        contents = [piece.content for piece in pieces if len(piece.sources)] or [pieces[0].content]
        wholes = {part.whole and part.whole.content.hash for part in contents}
        content = CaseContent(
            [sample_id for part in contents for sample_id in part.sample_ids],
            concatenate([part.samples for part in contents]),
            concatenate([part.ground_truths for part in contents]),
            Provenance.of_all([part.provenance for part in contents]),
            contents[0].whole if len(wholes) == 1 else None,
        )
        sources = np.concatenate([piece.sources for piece in pieces])
        keys, names = self._ranks[sources], [piece.case.name for piece in pieces]
        if _are_slices(pieces):
            keys = np.concatenate([piece.positions for piece in pieces])
            names = self._names_of_slices(pieces, len(np.unique(keys)))
        rows = self._without_repeats(pieces, content, np.argsort(keys, kind="stable"))
        cases = [piece.case for piece in pieces]
        case = case_from_content(
            name or _combined_name(names), content.take(rows), _labels(cases), cases[0].description
        )
        return case, sources[rows]

    def _names_of_slices(self, pieces: list[_Piece], count: int) -> list[str]:
        """Only complete slices get the whole case's name, which a store would version."""
        min_size, whole = max(piece.span.stop for piece in pieces), pieces[0].whole
        if count == min_size:  # Contiguous slices do not show whether the case ends there.
            may_be_prefix = all(
                piece.span.step == 1 and piece.case.name != whole for piece in pieces
            )
            return [f"{whole}[0:{min_size}]" if may_be_prefix else whole]
        self.warnings.append(
            f"the shards lack {min_size - count:,} of the first {counted(min_size, 'sample')} "
            f"of {whole!r}"
        )
        names = [piece.case.name for piece in pieces]
        return [f"part of {whole}"] if whole in names else names

    def _without_repeats(self, pieces: list[_Piece], content: CaseContent, order: Ints) -> Ints:
        ids, seen = content.sample_ids, dict[str, int]()
        firsts = np.array([seen.setdefault(ids[row], row) for row in order.tolist()], np.int64)
        repeats, originals = order[firsts != order], firsts[firsts != order]
        if not len(repeats):
            return order
        owners = arrays.owners_of(arrays.offsets_of([len(piece.sources) for piece in pieces]))

        def describe_overlap(places: Sequence[int]) -> str:
            pairs = np.sort([owners[originals[places]], owners[repeats[places]]], axis=0).T
            shared = repeats[places][(pairs == pairs[0]).all(axis=1)].tolist()
            first, second = (shard_name(pieces[number].shard) for number in pairs[0])
            named = listed(ids[row] for row in shared)
            count = counted(len(shared), "sample")
            return f"the shards {first} and {second} both have {count}, {named}"

        for column, problem in (
            (content.samples, "but their fields differ: an id must mean one sample in all shards"),
            (content.ground_truths, "but with other ground truths"),
        ):
            if bad_rows := differing_rows(column.take(originals), column.take(repeats)):
                raise InputError(f"{describe_overlap(bad_rows)}, {problem}")
        if not self._drop_repeats:
            raise InputError(
                f"{describe_overlap(range(len(repeats)))}. Shards must be disjoint: if a sampler "
                "padded them, pass drop_repeats=True (--drop-repeats)"
            )
        kept: Ints = order[firsts == order]
        return kept


def _is_suite(shard: Evaluation) -> bool:
    return shard.cases.get(shard.tests) is not shard


def _pieces(shard: Evaluation, start: int) -> Iterator[_Piece]:
    run, picked = run_of(shard)
    places = index_samples(run.scored.cases).places
    for case in run.scored.cases:
        if case.name not in shard.cases:
            continue
        rows, content = places[case.name], content_of(case)
        whole, span = case.name, range(len(case))
        if sliced := _SLICE.fullmatch(case.name):
            stated = range(int(sliced[2]), int(sliced[3]), int(sliced[4] or 1))
            if len(stated) == len(case):
                whole, span = sliced[1], stated
        positions = np.array(span, np.int64)
        if picked is not None:
            kept = np.flatnonzero(np.isin(rows, picked))
            rows, content, positions = rows[kept], content.take(kept), positions[kept]
        yield _Piece(shard, case, content, start + rows, whole, positions, span)


def _size(pieces: list[_Piece]) -> int:
    return sum(len(piece.sources) for piece in pieces)


def _are_slices(pieces: list[_Piece]) -> bool:
    """Whether the pieces are slices of one test case, so that their order is known."""
    if len({piece.whole for piece in pieces}) > 1:
        return False
    id_at: dict[int, str] = {}  # Each rank may have made its own case under the same name.
    return all(
        id_at.setdefault(position, sample_id) == sample_id
        for piece in pieces
        for position, sample_id in zip(
            piece.positions.tolist(), piece.content.sample_ids, strict=True
        )
    )


def _unsliced_name(name: str) -> str:
    return sliced[1] if (sliced := _SLICE.fullmatch(name)) else name


def _combined_name(names: Sequence[str]) -> str:
    first, *others = dict.fromkeys(names)
    if len(others) < _MAX_NAMES_JOINED:
        return " + ".join([first, *others])
    return f"{first} + {len(others)} more"


def _labels(cases: Sequence[TestCase[Any, Any]]) -> Mapping[Any, str] | None:
    """Combine the cases' classes: by id if the cases agree on the ids, and otherwise by name."""
    if all(case.labels == cases[0].labels for case in cases):
        return cases[0].labels
    if any(case.labels is None for case in cases):
        return None
    names = in_natural_order(name for case in cases for name in (case.labels or {}).values())
    agreed = label_names(cases)
    if agreed is None or len(agreed) > len(names):
        return dict(enumerate(names))
    return {key: agreed[key] for key in sorted(agreed, key=lambda key: (type(key) is str, key))}
