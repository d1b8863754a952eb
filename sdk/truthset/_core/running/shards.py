"""Puts the test cases of shards together again, and notes where each row was scored."""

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
    Provenance,
    TestCase,
    TestSuite,
    case_from_content,
    content_of,
    label_names,
)
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column, concatenate
from truthset_schemas.columns.fingerprint import fingerprint
from truthset_schemas.errors import InputError, counted, listed

_SLICE = re.compile(r"(.+)\[(\d+):(\d+)(?::([1-9]\d*))?\]", re.DOTALL)  # As `TestCase` names one.
_MOST_NAMES_JOINED = 3


def title_of(shard: Evaluation) -> str:
    """A shard as messages name it."""
    return f"{shard.id} (on {shard.tests!r})"


def differing(ours: Column, theirs: Column) -> list[int]:
    """The rows at which two columns of data objects differ."""
    if fingerprint(ours) == fingerprint(theirs):
        return []
    pairs = enumerate(zip(ours, theirs, strict=True))
    return [row for row, (a, b) in pairs if a != b and a.to_dict() != b.to_dict()]


@dataclass(frozen=True)
class _Piece:
    """What one shard has of one test case.

    `sources` counts through the rows of all the shards' runs. `positions` are in the case that
    this one was cut from, which is named `whole`, and `span` is the cut.
    """

    shard: Evaluation
    case: TestCase[Any, Any]
    content: CaseContent
    sources: Ints
    whole: str
    positions: Ints
    span: range


class Reunion:
    """The case or the suite that some shards make up.

    Attributes
    ----------
    sources
        For each sample of each case, its row in all the shards' runs, laid end to end.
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
        # A case that has all the samples and knows their order gives it to the parts beside it.
        for pieces in groups.values():
            if _size(pieces) == sum(map(len, shards)) and _are_cuts(pieces):
                for piece in pieces:
                    self._ranks[piece.sources] = piece.positions
                break

        joined = [self._joined(pieces, None if is_suite else name) for pieces in groups.values()]
        self.sources = [sources for _, sources in joined]
        self.tests: TestCase[Any, Any] | TestSuite = joined[0][0]
        if is_suite:
            self.tests = TestSuite(
                name or _one_name([_cut_from(shard.tests) for shard in shards]),
                [case for case, _ in joined],
                description=run_of(shards[0])[0].scored.tests.description,
            )

    def _joined(self, pieces: list[_Piece], name: str | None) -> tuple[TestCase[Any, Any], Ints]:
        contents = [piece.content for piece in pieces if len(piece.sources)] or [pieces[0].content]
        content = CaseContent(
            [sample_id for one in contents for sample_id in one.sample_ids],
            concatenate([one.samples for one in contents]),
            concatenate([one.ground_truths for one in contents]),
            Provenance.of_all([one.provenance for one in contents]),
        )
        sources = np.concatenate([piece.sources for piece in pieces])
        keys, names = self._ranks[sources], [piece.case.name for piece in pieces]
        if _are_cuts(pieces):
            keys = np.concatenate([piece.positions for piece in pieces])
            names = self._names_of_cuts(pieces, len(np.unique(keys)))
        rows = self._without_repeats(pieces, content, np.argsort(keys, kind="stable"))
        cases = [piece.case for piece in pieces]
        case = case_from_content(
            name or _one_name(names), content.take(rows), _labels(cases), cases[0].description
        )
        return case, sources[rows]

    def _names_of_cuts(self, pieces: list[_Piece], count: int) -> list[str]:
        """A part must not take the name of the whole, or a store would make it the next version."""
        least, whole = max(piece.span.stop for piece in pieces), pieces[0].whole
        if count == least:  # Runs of samples do not tell whether more came after the last.
            may_go_on = all(one.span.step == 1 and one.case.name != whole for one in pieces)
            return [f"{whole}[0:{least}]" if may_go_on else whole]
        self.warnings.append(
            f"the shards lack {least - count:,} of the first {counted(least, 'sample')} "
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

        def sharing(places: Sequence[int]) -> str:
            pairs = np.sort([owners[originals[places]], owners[repeats[places]]], axis=0).T
            shared = repeats[places][(pairs == pairs[0]).all(axis=1)].tolist()
            one, other = (title_of(pieces[number].shard) for number in pairs[0])
            named = listed(ids[row] for row in shared)
            return (
                f"the shards {one} and {other} both have {counted(len(shared), 'sample')}, {named}"
            )

        for column, fault in (
            (content.samples, "but their fields differ: an id must mean one sample in all shards"),
            (content.ground_truths, "but with other ground truths"),
        ):
            if odd := differing(column.take(originals), column.take(repeats)):
                raise InputError(f"{sharing(odd)}, {fault}")
        if not self._drop_repeats:
            raise InputError(
                f"{sharing(range(len(repeats)))}. Shards must be disjoint: if a sampler padded "
                "them, pass drop_repeats=True (--drop-repeats)"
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
        if cut := _SLICE.fullmatch(case.name):
            stated = range(int(cut[2]), int(cut[3]), int(cut[4] or 1))
            if len(stated) == len(case):
                whole, span = cut[1], stated
        positions = np.array(span, np.int64)
        if picked is not None:
            kept = np.flatnonzero(np.isin(rows, picked))
            rows, content, positions = rows[kept], content.take(kept), positions[kept]
        yield _Piece(shard, case, content, start + rows, whole, positions, span)


def _size(pieces: list[_Piece]) -> int:
    return sum(len(piece.sources) for piece in pieces)


def _are_cuts(pieces: list[_Piece]) -> bool:
    """Whether they are slices of one test case, so that their order is known."""
    if len({piece.whole for piece in pieces}) > 1:
        return False
    at: dict[int, str] = {}  # Cases of one name may differ, as each rank's own does.
    return all(
        at.setdefault(position, sample_id) == sample_id
        for piece in pieces
        for position, sample_id in zip(
            piece.positions.tolist(), piece.content.sample_ids, strict=True
        )
    )


def _cut_from(name: str) -> str:
    return cut[1] if (cut := _SLICE.fullmatch(name)) else name


def _one_name(names: Sequence[str]) -> str:
    first, *others = dict.fromkeys(names)
    if len(others) < _MOST_NAMES_JOINED:
        return " + ".join([first, *others])
    return f"{first} + {len(others)} more"


def _labels(cases: Sequence[TestCase[Any, Any]]) -> Mapping[Any, str] | None:
    """All the classes: by their numbers if the cases agree on those, and otherwise by name."""
    if all(case.labels == cases[0].labels for case in cases):
        return cases[0].labels
    if any(case.labels is None for case in cases):
        return None
    names = in_natural_order(name for case in cases for name in (case.labels or {}).values())
    agreed = label_names(cases)
    if agreed is None or len(agreed) > len(names):
        return dict(enumerate(names))
    return {key: agreed[key] for key in sorted(agreed, key=lambda key: (type(key) is str, key))}
