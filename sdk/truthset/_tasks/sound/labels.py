"""Applies label maps, and chooses a table's label column."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from truthset._io.files import StrPath, read_string
from truthset._io.json.documents import read_document
from truthset._io.name_lists import parse_name_table
from truthset._io.spelling import match_class_spellings, to_nfc
from truthset._tasks.sound.tables import EventTable
from truthset_evaluators.sound.reading import UNLABELLED
from truthset_schemas.errors import InputError, ParameterError, listed, shown

LabelMap = Mapping[str, str] | StrPath
Rename = Callable[[str], str]


def label_renamer(label_map: LabelMap | None) -> Rename:
    """Return a function that renames labels. A label that is not in the map is unchanged."""
    mapping = _read_map(Path(label_map)) if isinstance(label_map, str | os.PathLike) else label_map
    if not isinstance(mapping, Mapping | None) or not all(
        isinstance(name, str) and name for name in (mapping or {}).values()
    ):
        raise ParameterError(
            "label_map", f"cannot be {shown(mapping)}: it takes a name for each label"
        )
    names = {to_nfc(str(code)): to_nfc(name) for code, name in (mapping or {}).items()}
    return lambda label: names.get(label, label)


def _read_map(path: Path) -> object:
    text = read_string(path)[0]
    if text.lstrip().startswith("{"):
        return read_document(path)[0]
    names: dict[str, str] = {}
    for row in parse_name_table(path, text)[1]:
        cells = list(filter(None, row.cells))
        if len(cells) != 2:
            raise InputError(
                f"{path}: row {row.line} is {shown(cells)}, but should be a label and its name"
            )
        if names.setdefault(cells[0], cells[1]) != cells[1]:
            raise InputError(
                f"{path}: row {row.line} maps {cells[0]!r} to {cells[1]!r}, but an earlier one "
                f"maps it to {names[cells[0]]!r}"
            )
    return names


def respell(
    labels: list[list[str]], known: Collection[str], source: Path, warnings: list[str]
) -> list[list[str]]:
    """Give each table's labels the spelling of the known classes, with a warning."""
    changes = match_class_spellings(sorted(set[str]().union(*labels)), known, source, warnings)
    return [[changes.get(label, label) for label in row] for row in labels] if changes else labels


def true_labels(tables: Sequence[EventTable], given: str | None, rename: Rename) -> list[list[str]]:
    """Each table's labels, from the likeliest column that is not empty."""
    chosen = []
    for table in tables:
        options = [table.labels(name) for name in table.label_columns(given)]
        labels = next(filter(any, options), options[0] if options else None)
        chosen.append(None if labels is None else list(map(rename, labels)))
    blank = "" if any(any(labels) for labels in chosen if labels) else UNLABELLED
    return [
        [blank] * len(table) if labels is None or blank else labels
        for table, labels in zip(tables, chosen, strict=True)
    ]


def predicted_labels(
    tables: Sequence[EventTable], given: str | None, rename: Rename, known: Collection[str]
) -> list[list[str]]:
    """Each table's labels, from the column that has most of the known ones.

    BirdNET gives a species a code and two names, which for Audacity it joins in one cell.
    """

    @functools.cache
    def resolve(label: str) -> str:
        parts = re.split(", |_", label, maxsplit=1) if " " in label else []
        candidates = list(map(rename, [label, *parts]))
        return next((name for name in candidates if name in known), candidates[0])

    options = []
    for table in tables:
        cells = {name: table.labels(name) for name in table.label_columns(given)}
        filled = (name for name in cells if any(cells[name]))
        options.append({name: list(map(resolve, cells[name])) for name in filled})
    shared: dict[str, set[str]] = {}
    for by_column in options:
        for name, labels in by_column.items():
            shared.setdefault(name, set()).update(set(labels).intersection(known))
    chosen = []
    for table, by_column in zip(tables, options, strict=True):
        if not by_column and len(table) and len(known) > 1:
            raise InputError(
                f"{table.place(table.rows[0])} has no label, but the annotations have "
                f"{listed(known)}"
            )
        best = max(by_column, key=lambda name: len(shared[name]), default="")
        chosen.append(by_column.get(best) or [next(iter(known), UNLABELLED)] * len(table))
    return chosen
