"""Finds the events that two tables both hold, as a combined table and its parts do."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from truthset._io.audio import stem
from truthset._tasks.sound.folders import BINARY_SUFFIXES
from truthset._tasks.sound.labels import name_parts
from truthset._tasks.sound.layouts import AUDACITY, SPECIES_NAMES
from truthset._tasks.sound.reading import Reading
from truthset._tasks.sound.tables import EventTable
from truthset_native import Bools
from truthset_schemas.errors import InputError

_COMBINED = re.compile(
    r"(.*/)?birdnet_(selectiontable|combinedtable|kaleidoscope|audacitylabels|rtable)",
    re.IGNORECASE,
)
_SCORE_TOLERANCE = 1e-3  # One format rounds scores, and another saves them in 16 bits.
_LENGTH_TOLERANCE = 0.01  # A share. Running times in 32 bits give inexact lengths.
_ADVICE = "keep one of the two files, or leave one out with exclude (--exclude)"


@dataclass(eq=False)
class _Part:
    """A table, its labels, and which of its events no other table has been found to hold."""

    table: EventTable
    labels: Sequence[str]
    kept: Bools = field(init=False)

    def __post_init__(self) -> None:
        self.kept = np.ones(len(self.table), np.bool_)

    @functools.cached_property
    def events(self) -> list[_Event]:
        """Each event, with every name that the table has for its species."""
        table = self.table
        columns = (table.sheet.header[at] for at in table.sheet.find([*SPECIES_NAMES, "top1match"]))
        names = list(zip(self.labels, *map(table.labels, columns), strict=True))
        if table.layout.tool == AUDACITY:
            cells = zip(self.labels, table.labels("label"), strict=True)
            names = [(label, *name_parts(cell)) for label, cell in cells]
        rows = zip(table.bounds.tolist(), table.scores.tolist(), names, strict=True)
        return [
            _Event(self, at, bounds[0], bounds[2], bounds[1::2], score, aliases)
            for at, (bounds, score, aliases) in enumerate(rows)
        ]


class _Event(NamedTuple):
    part: _Part
    number: int
    start: float
    end: float
    band: list[float]
    score: float
    names: tuple[str, ...]

    def is_at(self, other: _Event) -> bool:
        """Whether another event that starts with this one has its end and its class."""
        tools = {self.part.table.layout.tool, other.part.table.layout.tool}
        shared = set() if tools == {AUDACITY} else set(self.names) & set(other.names) - {""}
        slack = _LENGTH_TOLERANCE * (self.end - self.start)
        is_one_class = self.names[0] == other.names[0] or bool(shared)
        return is_one_class and abs(self.end - other.end) <= slack

    def agrees(self, other: _Event) -> bool:
        """Whether the scores and the frequencies are the same, where both tables have them."""
        are_scored = self.part.table.score_columns and other.part.table.score_columns
        return not (are_scored and abs(self.score - other.score) > _SCORE_TOLERANCE) and not any(
            abs(one - another) > 1 for one, another in zip(self.band, other.band, strict=True)
        )


class _Index:
    """Events by their starts."""

    def __init__(self) -> None:
        self.events: list[_Event] = []
        self._by_start: dict[float, list[_Event]] = {}

    def add(self, events: Sequence[_Event]) -> None:
        self.events += events
        for event in events:
            self._by_start.setdefault(round(event.start, 3), []).append(event)

    def at(self, event: _Event) -> list[_Event]:
        return list(filter(event.is_at, self._by_start.get(round(event.start, 3), ())))

    def has(self, event: _Event) -> bool:
        return any(map(event.agrees, self.at(event)))


def without_predicted_copies(
    tables: Sequence[EventTable],
    labels: Sequence[list[str]],
    recordings: Mapping[str, str],
    classes: Collection[str],
    reading: Reading,
) -> tuple[list[EventTable], list[list[str]]]:
    """Keep each detection once. Tables that agree only in part are of two runs, and are refused.

    `recordings` has the case's recording for each name that stands for one.
    """
    parts = [_Part(*pair) for pair in zip(tables, labels, strict=True)]
    # BirdNET's combined Audacity labels name no recording, so they are compared with all events.
    nameless = [
        part
        for part in parts
        if _COMBINED.fullmatch(part.table.own_name)
        and part.table.recordings == {part.table.own_name: -1}
        and part.table.own_name not in recordings
    ]
    named, others = [part for part in parts if part not in nameless], _Index()
    for part in named if nameless else ():
        others.add(part.events)
    copies = [part for part in nameless if named and all(map(others.has, part.events))]
    for recording, events in _shared_recordings(named, recordings).items():
        _mark_copies(recording, events, classes, reading)
    for part in copies:
        part.kept[:] = False
    return _remaining(parts, copies, reading)


def without_annotated_copies(
    tables: Sequence[EventTable],
    labels: Sequence[list[str]],
    recordings: Mapping[str, str],
    reading: Reading,
) -> tuple[list[EventTable], list[list[str]]]:
    """Leave out a workbook's or a combined table's events if the plain tables have them all."""
    parts = [_Part(*pair) for pair in zip(tables, labels, strict=True)]
    derived = {
        part
        for part in parts
        if part.table.sheet.path.suffix.lower() in (*BINARY_SUFFIXES, ".json")
        or _COMBINED.fullmatch(part.table.own_name)
    }
    for events in _shared_recordings(parts, recordings).values() if derived else ():
        plain = _Index()
        plain.add([event for part in events if part not in derived for event in events[part]])
        for part in derived.intersection(events):
            if all(map(plain.has, events[part])):
                part.kept[[event.number for event in events[part]]] = False
    return _remaining(parts, [], reading)


def _shared_recordings(
    parts: Sequence[_Part], recordings: Mapping[str, str]
) -> dict[str, dict[_Part, list[_Event]]]:
    """Each table's events, for the recordings that are in several tables."""
    shared: dict[str, dict[_Part, list[_Event]]] = {}
    for part in parts:
        for name in part.table.recordings or [part.table.own_name]:
            shared.setdefault(recordings.get(name, name), {})[part] = []
    shared = {recording: events for recording, events in shared.items() if len(events) > 1}
    for part in dict.fromkeys(part for events in shared.values() for part in events):
        for name, event in zip(part.table.names, part.events, strict=True):
            if events := shared.get(recordings.get(name, name)):
                events[part].append(event)
    return shared


def _mark_copies(
    recording: str, events: Mapping[_Part, list[_Event]], classes: Collection[str], reading: Reading
) -> None:
    def preference(part: _Part) -> tuple[int, int, bool, int]:
        known = sum(event.names[0] in classes for event in events[part])
        return -len(events[part]), -known, not part.table.score_columns, len(part.table.recordings)

    kept, copied, clash = _Index(), _Index(), None
    for part in sorted(events, key=preference):
        repeats = [(event, other) for event in events[part] for other in kept.at(event)]
        if not repeats:
            kept.add(events[part])
            continue
        clash = clash or repeats[0]
        if not all(map(kept.has, events[part])):
            raise _repeat_error(recording, *repeats[0])
        copied.add(events[part])
        part.kept[[event.number for event in events[part]]] = False
    if clash and not all(copied.has(event) for event in events[clash[1].part]):
        raise _repeat_error(recording, *clash)
    combined = [part for part in events if _COMBINED.fullmatch(part.table.own_name)]
    if combined and not clash and kept.events:
        other = next(part for part in events if part is not combined[0])
        reading.warnings.append(
            f"{combined[0].table.sheet.path}: it has other detections for {stem(recording)!r} than "
            f"{other.table.sheet.path}, and all of them count. If they are of two runs, {_ADVICE}"
        )


def _repeat_error(recording: str, event: _Event, other: _Event) -> InputError:
    table = event.part.table
    return InputError(
        f"{table.place(table.rows[event.number])} repeats an event of "
        f"{other.part.table.sheet.path}, for {stem(recording)!r}, but the two differ in other "
        f"events or in scores: {_ADVICE}"
    )


def _remaining(
    parts: Sequence[_Part], copies: Collection[_Part], reading: Reading
) -> tuple[list[EventTable], list[list[str]]]:
    tables, labels = [], []
    for part in parts:
        table, kept = part.table, part.kept
        if part in copies or not kept.all():
            subject = "repeats left out of" if kept.any() else "copies left out"
            reading.note_names(subject, [table.sheet.path.name], "--exclude", assumed=True)
        if part not in copies:
            tables.append(table if kept.all() else table.take(kept))
            labels.append([part.labels[at] for at in np.flatnonzero(kept).tolist()])
    return tables, labels
