"""Finds each sample of one set of test cases in another, as the same input."""

from __future__ import annotations

import filecmp
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from truthset._core.results.sample_index import gather
from truthset_native import Bools, Ints
from truthset_schemas.case_content import are_row_numbers
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.errors import InputError, counted, listed, option, shown
from truthset_schemas.evolution import Comparer
from truthset_schemas.identity import canonical, is_content_key
from truthset_schemas.provenance import ReaderChoice

_TRUST = f"If each id still means the same input, pass {option('trust_ids')}"
_AUGMENTATION = "augmentation"  # The key of metadata that is part of the input.
_MAX_SHARE_RELABELLED = 0.25  # Above it, numbered rows were more likely reordered than mended.


@dataclass(frozen=True)
class Samples:
    """Some rows of some test cases. `title` names them in messages."""

    title: str
    cases: Sequence[TestCase[Any, Any]]
    case_numbers: Ints
    case_rows: Ints

    @cached_property
    def ids(self) -> list[str]:
        """The id that each sample has in its own case."""
        ids = [case.sample_ids for case in self.cases]
        if len(ids) == 1:
            return list(map(ids[0].__getitem__, self.case_rows.tolist()))
        places = zip(self.case_numbers.tolist(), self.case_rows.tolist(), strict=True)
        return [ids[case][row] for case, row in places]

    @cached_property
    def columns(self) -> tuple[Column, Column]:
        """The samples and their ground truths."""
        return gather(list(map(content_of, self.cases)), self.case_numbers, self.case_rows)


@dataclass
class Join:
    """The old row of each new sample or -1, and what the result should say about the join."""

    rows: Ints
    warnings: list[str] = field(default_factory=list)
    choices: list[ReaderChoice] = field(default_factory=list)


def join_samples(old: Samples, new: Samples, *, trust_ids: bool) -> Join:
    """Pair samples by id, and the rest by their file or content. Their inputs must be equal.

    Raises `InputError` for an id whose input has changed, unless `trust_ids`.
    """
    joiner, join = _Joiner(old, new, trust_ids), Join(np.full(len(new.ids), -1))
    joiner.pair(join.rows, *_pairs(old.ids, new.ids))
    if (join.rows < 0).any() and (keys := joiner.input_keys(join.rows)):
        before = join.rows.copy()
        joiner.pair(join.rows, *_pairs(*keys))
        is_shared = np.bincount(join.rows + 1)[join.rows + 1] > 1
        join.rows[is_shared & (before < 0)] = -1
        if count := int((join.rows != before).sum()):
            how = f"{count:,} by their input, since their ids have changed"
            join.choices.append(ReaderChoice("samples paired", how, assumed=False))
    if changed := [row for row in joiner.changes if join.rows[row] < 0]:
        raise InputError(
            f"{new.title} has other inputs than {old.title} for "
            f"{counted(len(changed), 'sample')}, {listed(new.ids[row] for row in changed)}. The "
            f"first {joiner.changes[changed[0]]()}. Run the model on them. {_TRUST}"
        )
    if trust_ids:
        join.choices.append(ReaderChoice("samples paired", "by id", "--trust-ids", assumed=False))
    elif (join.rows >= 0).all():
        joiner.review(join)
    return join


def _pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[Ints, Ints]:
    """Return every pair of an old and a new row that have one key, other than None."""
    if old == new and None not in new and len(set(new)) == len(new):
        return np.arange(len(new)), np.arange(len(new))
    rows = defaultdict(list)
    for row, key in enumerate(old):
        rows[key].append(row)
    rows.pop(None, None)
    pairs = [(before, after) for after, key in enumerate(new) for before in rows.get(key, ())]
    before, after = np.array(pairs, np.int64).reshape(-1, 2).T
    return before, after


class _Joiner:
    """Compares the fields that both sides' samples have. `changes` describes those that differ."""

    def __init__(self, old: Samples, new: Samples, trust_ids: bool) -> None:
        self.old, self.new, self._trust_ids = old, new, trust_ids
        self.changes: dict[int, Callable[[], str]] = {}
        renamed = old.columns[0].layout.renamed() | new.columns[0].layout.renamed()
        sides = [
            {renamed.get(name, name): part for name, part in side.columns[0].fields().items()}
            for side in (old, new)
        ]
        metadata = [_by_key(side.pop("metadata", None)) for side in sides]
        for side in sides:
            side.pop("id", None)
            if all("locator" in other for other in sides):
                side.pop("file_name", None)  # Formats differ in how much of the locator it has.
        self._inputs, self._metadata = _shared(*sides), _shared(*metadata)
        if all(sides) and not self._inputs and not trust_ids:
            raise InputError(
                f"the samples of {new.title} have {listed(sides[1])}, and those of {old.title} "
                f"{listed(sides[0])}, so their inputs cannot be compared. {_TRUST}"
            )
        if any(_AUGMENTATION in keys for keys in metadata):
            first, second = (
                keys.get(_AUGMENTATION) or Column.of([None] * len(side.ids))
                for keys, side in zip(metadata, (old, new), strict=True)
            )
            self._inputs[_AUGMENTATION] = first, second

    def pair(self, rows: Ints, before: Ints, after: Ints) -> None:
        """Give each new sample the candidate that has its input, if one stands out."""
        is_same = np.ones(len(after), np.bool_)
        is_by_id = self._trust_ids and all(
            self.old.ids[a] == self.new.ids[b] for a, b in zip(before, after, strict=True)
        )
        for name, (old, new) in ({} if is_by_id else self._inputs).items():
            for at in np.flatnonzero(_differ(old.take(before), new.take(after))).tolist():
                a, b = int(before[at]), int(after[at])
                if name != "locator" or not _is_same_file(old[a], new[b]):
                    is_same[at] = False
                    if self.old.ids[a] == self.new.ids[b]:
                        self.changes.setdefault(b, _change(name, old, a, new, b))
        before, after = before[is_same], after[is_same]
        is_alone = np.bincount(after)[after] == 1
        rows[after[is_alone]] = before[is_alone]

        # Several cases of a suite may use one id.
        before, after = before[~is_alone], after[~is_alone]
        ranks = 2 * ~self._metadata_differs(before, after)
        ranks += _case_names(self.old)[before] == _case_names(self.new)[after]
        candidates = defaultdict(list)
        for row, rank, other in zip(after.tolist(), ranks.tolist(), before.tolist(), strict=True):
            candidates[row].append((rank, other))
        for row, ranked in candidates.items():
            ranked.sort(reverse=True)
            best, other = ranked[0]
            if best > ranked[1][0] or best % 2 or self._are_one(other, ranked):
                rows[row] = other
            else:
                self.changes[row] = lambda: "could be any of several samples"

    def input_keys(self, rows: Ints) -> tuple[list[Hashable], list[Hashable]] | None:
        """Return a key for each unpaired row of each side, if something but its id identifies it.

        That is its file or, where ids are only hashes, all its fields.
        """
        free = np.setdiff1d(np.arange(len(self.old.ids)), rows), np.flatnonzero(rows < 0)
        has_hashes = any(all(map(is_content_key, side.ids)) for side in (self.old, self.new))
        if not ("locator" in self._inputs or (has_hashes and self._inputs)):
            return None

        def keys(side: int, count: int) -> list[Hashable]:
            found: list[Hashable] = [None] * count
            if "locator" in self._inputs:
                names = self._inputs["locator"][side].values_at(free[side])
                texts = [name and name.replace("\\", "/").rpartition("/")[2] for name in names]
            else:
                values = (_plain(pair[side].take(free[side])) for pair in self._inputs.values())
                texts = list(map(canonical, zip(*values, strict=True)))
            for row, text in zip(free[side].tolist(), texts, strict=True):
                found[row] = text
            return found

        return keys(0, len(self.old.ids)), keys(1, len(self.new.ids))

    def review(self, join: Join) -> None:
        """Check what is left to tell that paired samples are the same: their metadata and order."""
        old, new, everything = self.old, self.new, np.arange(len(join.rows))
        edited = np.flatnonzero(self._metadata_differs(join.rows, everything))
        if not self._inputs and all(are_row_numbers(_table_ids(side)) for side in (old, new)):
            self._review_numbered(join, edited)
        if len(edited):
            join.warnings.append(
                f"the metadata of {counted(len(edited), 'sample')} differs between {old.title} and "
                f"{new.title}: {listed(new.ids[row] for row in edited.tolist())}. Their inferences "
                "were kept, so run the model again if it reads that metadata"
            )

    def _review_numbered(self, join: Join, edited: Ints) -> None:
        """Ids that may be row numbers mean nothing once a row has been moved or taken out."""
        old, new = self.old, self.new
        relabelled = np.flatnonzero(_differ(old.columns[1].take(join.rows), new.columns[1]))
        before, after = (
            Counter(map(canonical, zip(*values, strict=True)))
            for values in (
                [_plain(pair[side].take(rows)) for pair in self._metadata.values()]
                for side, rows in enumerate((join.rows[edited], edited))
            )
        )
        is_resized = len(_table_ids(old)) != len(_table_ids(new))
        suspects = np.union1d(edited, relabelled) if is_resized else edited
        if len(suspects) and (is_resized or before == after):
            raise InputError(
                f"the samples of {new.title} are known only by their row numbers, and its rows "
                f"are not those of {old.title}: some were {'removed' if is_resized else 'moved'}, "
                f"and {listed(new.ids[row] for row in suspects.tolist())} now differ. Give both "
                f"an id column. {_TRUST}"
            )
        if len(relabelled):
            join.choices.append(ReaderChoice("samples paired", "by row number", "--trust-ids"))
        if not self._metadata and len(relabelled) > _MAX_SHARE_RELABELLED * len(new.ids) + 1:
            join.warnings.append(
                f"the samples of {new.title} are known only by their row numbers, and "
                f"{len(relabelled):,} of {len(new.ids):,} have other labels than in {old.title}. "
                f"If the rows were reordered, these numbers are wrong. {_TRUST}"
            )

    def _metadata_differs(self, before: Ints, after: Ints) -> Bools:
        differs = np.zeros(len(after), np.bool_)
        for old, new in self._metadata.values():
            differs |= _differ(old.take(before), new.take(after))
        return differs

    def _are_one(self, row: int, ranked: list[tuple[int, int]]) -> bool:
        """Whether the best candidates are one sample, which has several ground truths."""
        samples, ids = self.old.columns[0], self.old.ids
        rivals = (other for rank, other in ranked if rank == ranked[0][0])
        return all(ids[other] == ids[row] and samples[other] == samples[row] for other in rivals)


def _shared(old: dict[str, Column], new: dict[str, Column]) -> dict[str, tuple[Column, Column]]:
    return {name: (column, new[name]) for name, column in old.items() if name in new}


def _by_key(metadata: Column | None) -> dict[str, Column]:
    if metadata is None or metadata.layout.kind != "map":
        return {} if metadata is None else metadata.fields()
    dicts = [item or {} for item in metadata]
    keys = dict.fromkeys(key for item in dicts for key in item)
    return {key: Column.of([item.get(key) for item in dicts]) for key in keys}


def _plain(column: Column) -> list[Any]:
    return list(map(Comparer().comparable, column))


def _differ(old: Column, new: Column) -> Bools:
    """Return the mask of the rows whose values differ. Equal columns are not decoded."""
    if not len(new) or fingerprint(old) == fingerprint(new):
        return np.zeros(len(new), np.bool_)
    if old.layout == new.layout and old.layout.kind == "object" and len(old.layout.classes) == 1:
        parts = map(_differ, old.fields().values(), new.fields().values())
        differs: Bools = np.any([old.valid() != new.valid(), *parts], axis=0)
        return differs
    if old.layout == new.layout and old.layout.kind in ("str", "int"):
        (before, values), (after, others) = (arrays.codes_of(side.array) for side in (old, new))
        codes = {value: code for code, value in enumerate(others)}
        recoded: Ints = np.array([*(codes.get(value, -2) for value in values), -1])[before]
        return np.asarray(recoded != after)
    unequal = {row: (a, b) for row, (a, b) in enumerate(zip(old, new, strict=True)) if a != b}
    comparer = Comparer(pair[side] for side in (1, 0) for pair in unequal.values())
    differs = np.zeros(len(new), np.bool_)
    for row, (a, b) in unequal.items():
        differs[row] = comparer.comparable(a) != comparer.comparable(b)
    return differs


def _change(name: str, old: Column, before: int, new: Column, after: int) -> Callable[[], str]:
    return lambda: f"had the {name} {shown(old[before])}, and has {shown(new[after])}"


def _is_same_file(first: Any, second: Any) -> bool:
    """Whether two locators are copies of a file, or one only adds the root that the other lacks."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    paths = (path.removeprefix("file://").replace("\\", "/") for path in (first, second))
    short, long = sorted(paths, key=len)
    if os.path.isfile(short) and os.path.isfile(long):
        return filecmp.cmp(short, long, shallow=False)
    return not os.path.isabs(short) and os.path.isabs(long) and long.endswith(f"/{short}")


def _case_names(side: Samples) -> Any:
    return np.array([case.name for case in side.cases], object)[side.case_numbers]


def _table_ids(side: Samples) -> Sequence[str]:
    """The ids of its first case or, for a subset, of the case that it was cut from."""
    content = content_of(side.cases[0])
    return (content.whole.content if content.whole else content).sample_ids
