"""The setting `merge_classes`, with which an evaluator scores several classes as one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from truthset_native import Ints
from truthset_schemas.errors import ParameterError, listed, option, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.match_columns import label_of

Merges = Mapping[str, tuple[str, ...]]
_TAKES = "a dict of lists of classes by their new name, as {'vehicle': ['car', 'truck']}"


def resolve_merges(given: Any, owner: str) -> Merges | None:
    """Validate the setting, and sort it so that equal merges are recorded alike."""

    def refuse(problem: str) -> ParameterError:
        return ParameterError("merge_classes", problem, owner)

    def name_of(value: Any) -> str:
        name = label_of(value)
        if name is None or not name.strip() or isinstance(value, bool):
            raise refuse(f"has {shown(value)} for a class: it takes names that are not blank")
        return name

    if not isinstance(given, Mapping):
        raise refuse(f"cannot be {shown(given)}: it takes {_TAKES}")
    homes: dict[str, str] = {}
    for key, members in given.items():
        name = name_of(key)
        is_list = isinstance(members, Iterable) and not isinstance(members, str | bytes | Mapping)
        names = list(map(name_of, members if is_list else [members]))
        if not names:
            raise refuse(f"has no classes under {name!r}: it takes {_TAKES}")
        for member in names:
            if homes.setdefault(member, name) != name:
                raise refuse(f"has {member!r} under both {homes[member]!r} and {name!r}: keep one")
    for name in homes.values():
        if homes.get(name, name) != name:
            raise refuse(
                f"makes {name!r}, and also merges it into {homes[name]!r}: list all its classes "
                f"under {homes[name]!r}"
            )
    merges = {
        name: tuple(sorted(member for member in homes if homes[member] == name))
        for name in sorted(set(homes.values()))
    }
    return FrozenDict(merges) or None


def new_names(merges: Merges) -> dict[str, str]:
    """Return the new name of each class that is merged."""
    return {member: name for name, members in merges.items() for member in members}


def merged_with(merges: Merges, classes: Collection[str]) -> list[str]:
    """Return the old and the new names of every merge that has one of these classes."""
    groups = ((name, *members) for name, members in merges.items())
    return [name for group in groups if any(one in classes for one in group) for name in group]


def unknown_members(merges: Merges, known: Collection[str]) -> list[str]:
    """Return a warning if the setting names classes that do not exist, as a typo would."""
    unknown = [name for name in new_names(merges) if name not in known]
    return [
        f"{option('merge_classes')} has {listed(unknown)}, which no label or prediction has. The "
        f"classes are {listed(sorted(known), 12) or 'none'}"
    ] * bool(unknown)


def merged_codes(
    merges: Merges, names: Sequence[str], *sides: Ints
) -> tuple[list[Ints], list[str]]:
    """Recode labels as indexes into the sorted new names. One past the last stays no label."""
    renamed = new_names(merges)
    merged = sorted({renamed.get(name, name) for name in names})
    numbers = {name: number for number, name in enumerate(merged)}
    codes = np.array([*(numbers[renamed.get(name, name)] for name in names), len(merged)])
    return [codes[side] for side in sides], merged
