"""Joins the entries of two files by id."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from truthset._io.images import SUFFIXES
from truthset._io.spelling import match_spellings
from truthset_native import Ints, together
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import common_layout, concatenate, conformed
from truthset_schemas.columns.layout import Layout
from truthset_schemas.errors import InputError, counted, listed

_IMAGE_SUFFIX = re.compile(f"({'|'.join(map(re.escape, (*SUFFIXES, '.npy')))})$", re.IGNORECASE)


class MissingSamplesError(InputError):
    """A file has nothing for the samples `missing`, and is otherwise as it should be."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = missing


def require_distinct(
    ids: Sequence[str], source: str, place: Callable[[int], str] | None = None
) -> None:
    """Raise `InputError` if any id repeats. `place` names an entry, where `source` does not."""
    if len(set(ids)) < len(ids):
        repeated = [key for key, count in Counter(ids).items() if count > 1]
        problem = f"it has {counted(len(repeated), 'id')} more than once: {listed(repeated)}"
        if place:
            first, second, *_ = (row for row, key in enumerate(ids) if key == repeated[0])
            problem += f". The first is at {place(first)} and at {place(second)}"
        raise InputError(f"{source}: {problem}")


def concatenate_by_name(
    tables: Sequence[tuple[Mapping[str, Column], int]], pool: pa.MemoryPool | None = None
) -> dict[str, Column]:
    """Join tables, given with their lengths, end to end. A column is null where it is absent."""

    def join(name: str) -> Column:
        pieces = [own.get(name) or build.nulls(rows) for own, rows in tables]
        return concatenate(_as_if_read_whole(pieces), pool=pool)

    names = dict.fromkeys(name for own, _ in tables for name in own)
    size = sum(rows for _, rows in tables)
    columns = together(*(partial(join, name) for name in names), size=size)
    return dict(zip(names, columns, strict=True))


def _as_if_read_whole(pieces: list[Column]) -> list[Column]:
    """Readers keep no order of keys for each row, so a case's hash must not gain one here."""
    if any(_has_key_order(piece.layout) for piece in pieces):
        return pieces
    layout = _without_key_order(common_layout(pieces))
    return [conformed(piece, layout) for piece in pieces]


def _has_key_order(layout: Layout) -> bool:
    return layout.has_keys or any(map(_has_key_order, layout.parts))


def _without_key_order(layout: Layout) -> Layout:
    return replace(layout, parts=tuple(map(_without_key_order, layout.parts)), has_keys=False)


def by_file_name(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Replace each name with the one known name that differs only in folders, suffix or case."""
    exact = set(known)
    if exact.issuperset(names):
        return list(names)
    by_variant: dict[str, str | None] = {}
    for known_name in known:
        for spelling in _name_variants(known_name):
            by_variant[spelling] = None if spelling in by_variant else known_name

    def find(name: str, spellings: Mapping[str, str]) -> str | None:
        shorter = (spellings.get(variant, variant) for variant in _name_variants(name))
        return name if name in exact else next(filter(None, map(by_variant.get, shorter)), None)

    matches = [find(name, {}) for name in names]
    if all(matches):
        return list(filter(None, matches))
    # A number is not folded, or an unrelated `7.txt` would match `007.jpg`.
    unmatched = (name for name, match in zip(names, matches, strict=True) if not match)
    tried = [
        variant for name in unmatched for variant in _name_variants(name) if not variant.isdigit()
    ]
    folded_matches = match_spellings(tried, by_variant)
    return [
        match or find(name, folded_matches) or name
        for name, match in zip(names, matches, strict=True)
    ]


def _name_variants(name: str) -> list[str]:
    parts = name.replace("\\", "/").split("/")
    paths = ["/".join(parts[start:]) for start in range(len(parts))]
    variants = (variant for path in paths for variant in (path, _IMAGE_SUFFIX.sub("", path)))
    return list(dict.fromkeys(variants))


def positions_by_id(ids: Sequence[str], wanted: Sequence[str], source: str) -> dict[str, int]:
    """Return the position of each of `ids`, under its spelling in `wanted` if it has one."""
    require_distinct(ids, source)
    folded_matches = match_spellings(ids, wanted)
    return {folded_matches.get(key, key): position for position, key in enumerate(ids)}


def rows_by_id(
    ids: Sequence[str], wanted: Sequence[str], source: str, other: str, noun: str
) -> Ints:
    """Return the position in `ids` of each wanted id. Both must have the same set of ids."""
    if ids == wanted:
        return np.arange(len(ids))
    positions = positions_by_id(ids, wanted, source)
    rows = np.array([positions.pop(key, -1) for key in wanted], np.int64)
    problems = []
    if missing := [wanted[row] for row in np.flatnonzero(rows < 0).tolist()]:
        problems.append(
            f"it has no {noun} for {counted(len(missing), 'sample')} of {other}: {listed(missing)}"
        )
    if positions:
        problems.append(
            f"it has {counted(len(positions), 'id')} that {other} lacks: {listed(positions)}"
        )
    if problems:
        message = f"{source}: {'; and '.join(problems)}"
        raise InputError(message) if positions else MissingSamplesError(message, missing)
    return rows
