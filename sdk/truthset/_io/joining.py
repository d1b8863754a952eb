"""Pairs the entries of two files by id."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from truthset._io.spelling import respellings
from truthset_native import Ints
from truthset_schemas.errors import InputError, counted, listed

_IMAGE_ENDING = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp|gif|jfif|p[pg]m|npy)$", re.IGNORECASE)


def require_distinct(ids: Sequence[str], source: str) -> None:
    """Refuse ids that repeat."""
    if len(set(ids)) < len(ids):
        repeated = [one for one, uses in Counter(ids).items() if uses > 1]
        raise InputError(
            f"{source}: it has {counted(len(repeated), 'id')} more than once: {listed(repeated)}"
        )


def by_file_name(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each name as the known one that alone differs from it only in folders, ending or case."""
    exact = set(known)
    if exact.issuperset(names):
        return list(names)
    spelt: dict[str, str | None] = {}
    for one in known:
        for spelling in _shorter_spellings(one):
            spelt[spelling] = None if spelling in spelt else one

    def known_as(name: str, spellings: Mapping[str, str]) -> str | None:
        shorter = (spellings.get(one, one) for one in _shorter_spellings(name))
        return name if name in exact else next(filter(None, map(spelt.get, shorter)), None)

    found = [known_as(name, {}) for name in names]
    if all(found):
        return list(filter(None, found))
    # A number is not folded, or a stray `7.txt` would go to `007.jpg`.
    lost = (name for name, one in zip(names, found, strict=True) if not one)
    tried = [one for name in lost for one in _shorter_spellings(name) if not one.isdigit()]
    loosely = respellings(tried, spelt)
    return [one or known_as(name, loosely) or name for name, one in zip(names, found, strict=True)]


def _shorter_spellings(name: str) -> list[str]:
    parts = name.replace("\\", "/").split("/")
    paths = ["/".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys(one for path in paths for one in (path, _IMAGE_ENDING.sub("", path))))


def rows_by_id(
    ids: Sequence[str], wanted: Sequence[str], source: str, other: str, noun: str
) -> Ints:
    """The position in `ids` of each wanted id. The two must have the same ones."""
    if ids == wanted:
        return np.arange(len(ids))
    require_distinct(ids, source)
    loosely = respellings(ids, wanted)
    positions = {loosely.get(one, one): position for position, one in enumerate(ids)}
    rows = np.array([positions.pop(one, -1) for one in wanted], np.int64)
    faults = []
    if missing := [wanted[row] for row in np.flatnonzero(rows < 0).tolist()]:
        faults.append(
            f"it has no {noun} for {counted(len(missing), 'sample')} of {other}: {listed(missing)}"
        )
    if positions:
        faults.append(
            f"it has {counted(len(positions), 'id')} that {other} lacks: {listed(positions)}"
        )
    if faults:
        raise InputError(f"{source}: {'; and '.join(faults)}")
    return rows
