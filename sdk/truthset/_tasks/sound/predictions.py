"""Reads a model's sound events for a test case."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.subsets import reads_for_subsets
from truthset._io.tables.rows import RaggedTable
from truthset._tasks.sound.aoef import Document
from truthset._tasks.sound.columns import ClipEvents, as_operating_points
from truthset._tasks.sound.copies import without_predicted_copies
from truthset._tasks.sound.folders import read_contents
from truthset._tasks.sound.labels import LabelMap, Rename, label_renamer, predicted_labels, respell
from truthset._tasks.sound.placing import ClipFinder, join_clips
from truthset._tasks.sound.reading import Reading
from truthset._tasks.sound.tables import EventTable, check_scores, event_location, event_tables
from truthset._tasks.sound.truth import TABLE_KEY
from truthset_evaluators.fields import flatten
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, memory_errors
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.sound.clips import ClipPrediction

_THRESHOLD = re.compile(r"(.*?)(?<![\d.])([01]\.\d+)")


@memory_errors("reading files")
@reads_for_subsets
def read_sound_event_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    label_column: str | None = None,
    label_map: LabelMap | None = None,
    operating_points: Sequence[StrPath] = (),
    score_column: str | None = None,
    columns: Mapping[str, str] | None = None,
    exclude: str | Sequence[str] | None = None,
) -> Predictions[ClipPrediction]:
    """Read AOEF, or tables such as those of BirdNET, Raven and DCASE, from a file or a folder.

    Returns a `ClipPrediction` for each clip of `case`. Raises `TruthsetError` if a file is
    malformed, or names a recording that `case` lacks.

    Parameters
    ----------
    label_column
        The column of the labels. By default, the one that has most of the case's classes.
    label_map
        New names for some labels: a dict, or a file of JSON or of two columns.
    operating_points
        The model's tables at other thresholds, for PSDS. A folder whose file names differ only in a
        threshold, such as `run_0.1.tsv` and `run_0.5.tsv`, is also read as operating points, and
        the table nearest to 0.5 gives the other metrics.
    score_column
        The column of the scores, or `"none"` to give every event the score 1.
    columns, exclude
        As for `read_sound_events`.
    """
    root, rename = as_path(path), label_renamer(label_map)
    reading = Reading(
        predicted=True,
        columns=columns,
        label_column=label_column,
        score_column=score_column,
        exclude=exclude,
    )
    finder, title = ClipFinder(case, reading), None
    classes = _Classes(case)
    files, sheets = read_contents(root, [label_map], reading, finder.knows)
    if isinstance(operating_points, str | os.PathLike):
        operating_points = [operating_points]
    points = {
        point: read_contents(point, [label_map], reading, finder.knows).sheets
        for point in map(as_path, operating_points)
    }
    if aoef := [root] * bool(files and points) + [point for point in points if not points[point]]:
        raise InputError(f"{aoef[0]}: operating points are tables, and this is AOEF")
    if files:
        documents = [Document(file, "clip_predictions", rename) for file in files]
        column, title = _from_aoef(documents, finder, classes, reading), documents[0].name
    else:
        sources = _sources(root, sheets, points, finder, reading)
        placed = _TableReader(finder, classes, rename, reading).read(sources)
        fields = placed[0].fields(len(case), classes.key_of, predicted=True)
        if len(placed) > 1:
            names = [source.name for source in sources]
            names = names if len(set(names)) == len(names) else list(map(str, sources))
            fields["operating_points"] = as_operating_points(
                dict(zip(names, placed, strict=True)), len(case), classes.key_of
            )
        column = build.objects(ClipPrediction, fields)
    content = PredictionContent(column, case.sample_ids, reading.provenance(root))
    title = title or stem_of(root.resolve() if root.is_dir() else root)
    return predictions_from_content(title if name is None else name, content)


def _sources(
    root: Path,
    sheets: list[RaggedTable],
    points: Mapping[Path, list[RaggedTable]],
    finder: ClipFinder,
    reading: Reading,
) -> dict[Path, list[RaggedTable]]:
    """The tables of each operating point. The first gives the metrics other than PSDS."""
    found, sweep = [(root, sheets)], _thresholds(sheets)
    if sweep and not all(finder.knows(file.stem) for file in sweep):  # Such as site_0.1.wav.
        main = min(sheets, key=lambda sheet: abs(sweep[sheet.path] - 0.5))
        found = [(sheet.path, [sheet]) for sheet in (main, *sheets)]
        reading.warnings.append(
            f"{root}: its tables were taken as one for each threshold. PSDS is of them all, "
            f"and the other metrics are of {main.path.name}"
        )
        value = f"one for each table, chiefly {main.path.name!r}"
        reading.note("operating points", value, "--operating-point", assumed=True)
    for point, tables in points.items():
        is_sweep = _thresholds(tables)
        found += [(sheet.path, [sheet]) for sheet in tables] if is_sweep else [(point, tables)]
    return dict({source.resolve(): (source, tables) for source, tables in found}.values())


def _thresholds(sheets: Sequence[RaggedTable]) -> dict[Path, float]:
    """The threshold in each file's name, if several names differ only in that."""
    files = [sheet.path for sheet in sheets]
    matches = {file: match for file in files if (match := _THRESHOLD.fullmatch(file.stem))}
    thresholds = {file: float(match[2]) for file, match in matches.items()}
    prefixes = {(file.parent, match[1]) for file, match in matches.items()}
    is_sweep = len(matches) == len(files) > 1 and len(prefixes) == 1
    return thresholds if is_sweep and max(thresholds.values()) <= 1 else {}


def _annotated_labels(case: TestCase[Any, Any]) -> list[str]:
    """The values of the events' first tags, and of all the clips' tags."""
    fields, used = content_of(case).ground_truths.fields(), []
    if "sound_events" in fields:
        tags, offsets, _ = flatten(flatten(fields["sound_events"])[0].fields()["tags"])
        used.append(tags.take(offsets[:-1][np.diff(offsets) > 0]))
    if "tags" in fields:
        used.append(flatten(fields["tags"])[0])
    return [value for tags in used for value in arrays.codes_of(tags.fields()["value"].array)[1]]


class _Classes:
    """The labels that a case is scored on, and the key of each one's tag."""

    def __init__(self, case: TestCase[Any, Any]) -> None:
        declared = [str(key).partition("=") for key in case.labels or {}]
        self._keys = {value: key for key, equals, value in reversed(declared) if equals}
        self.is_declared = bool(declared)
        self.labels = dict.fromkeys(
            self._keys or (case.labels or {}).values() or _annotated_labels(case)
        )

    def key_of(self, label: str) -> str:
        return self._keys.get(label) or next(iter(self._keys.values()), TABLE_KEY)

    def check(self, places: Mapping[str, str], warnings: list[str]) -> None:
        """Raise if no predicted label is known, and warn if some are not.

        `places` has the location of each predicted label's first use.
        """
        unknown = [label for label in places if label not in self.labels]
        # A user who chose the classes may have a model that never found any of them.
        is_chosen = set(self._keys.values()) == {TABLE_KEY}
        if unknown and self.labels and len(unknown) == len(places) and not is_chosen:
            raise InputError(
                f"{places[unknown[0]]} has the label {unknown[0]!r}, and the predicted labels, "
                f"{listed(unknown)}, have nothing in common with the annotated ones, "
                f"{listed(self.labels)}: join them with a map (--label-map), or name the columns "
                "(--label-column, --prediction-column)"
            )
        if unknown and not self.is_declared:
            warnings.append(
                f"{places[unknown[0]]}: no annotation has "
                f"{counted(len(unknown), 'predicted label')}, {listed(unknown)}, so they are all "
                "false alarms. If they were not annotated, name the classes that were (--classes)"
            )


@dataclass
class _TableReader:
    finder: ClipFinder
    classes: _Classes
    rename: Rename
    reading: Reading

    def read(self, sheets: Mapping[Path, Sequence[RaggedTable]]) -> list[ClipEvents]:
        """The events in each file or folder, given the tables of each."""
        sources, reading, known = list(sheets), self.reading, self.classes.labels
        groups = [event_tables(sheets[source], source, reading) for source in sources]
        tables = [table for group in groups for table in group]
        labels = predicted_labels(tables, reading, self.rename, known)
        remaining = iter(respell(labels, known, sources[0], reading.warnings))
        parts = [self._without_copies(group, [next(remaining) for _ in group]) for group in groups]
        self._check([pair for part in parts for pair in zip(*part, strict=True)], sources[0])
        placed = [self._assign_clips(*part) for part in parts]
        # A list of files leaves out those with no event, but a folder has a table for each.
        is_listed = not sources[0].is_dir() or any(
            len(table.recordings) != 1 and (len(table) or len(groups[0]) == 1)
            for table in parts[0][0]
        )
        self.finder.finish(sources[0], None if is_listed else placed[0][1])
        return [events for events, _ in placed]

    def _without_copies(
        self, tables: list[EventTable], labels: list[list[str]]
    ) -> tuple[list[EventTable], list[list[str]]]:
        if len(tables) == 1:
            return tables, labels
        # An empty table with a column of files says that the recording it is named after is silent.
        silent = self.finder.known(table.own_name for table in tables if not table.recordings)
        tables = [
            replace(table, recordings={table.own_name: -1})
            if not table.recordings and table.own_name in silent
            else table
            for table in tables
        ]
        known = self.finder.known(name for table in tables for name in table.recordings)
        return without_predicted_copies(tables, labels, known, self.classes.labels, self.reading)

    def _check(self, pairs: Sequence[tuple[EventTable, list[str]]], source: Path) -> None:
        check_scores([table for table, _ in pairs], self.reading)
        first_uses: dict[str, str] = {}
        for table, table_labels in pairs:
            if "" in table_labels:
                raise table.sheet.error(table.rows[table_labels.index("")], "has no label")
            for label in dict.fromkeys(table_labels):
                if label not in first_uses:
                    first_uses[label] = table.place(table.rows[table_labels.index(label)])
        self.classes.check(first_uses, self.reading.warnings)
        unknown = [label for label in first_uses if label not in self.classes.labels]
        if unknown and self.classes.is_declared:
            self.reading.warnings.append(
                f"{source}: rows of labels that are not among the classes were left out: "
                f"{listed(unknown)}"
            )

    def _assign_clips(
        self, tables: Sequence[EventTable], labels: Sequence[list[str]]
    ) -> tuple[ClipEvents, set[int]]:
        finder, classes = self.finder, self.classes
        recordings = self._recordings(tables)
        paths = [[recordings[name] for name in table.names] for table in tables]
        # `clips` holds recording indices until the clips are found.
        all_events = ClipEvents.of(
            tables, labels, finder.numbers(path for table_paths in paths for path in table_paths)
        )
        kept = np.flatnonzero(all_events.is_among(classes.labels) | (not classes.is_declared))
        selected = all_events.take(kept)
        starts, _, ends, _ = selected.bounds.T
        events, clips = finder.clips_at(
            selected.clips, starts, ends, lambda at: event_location(tables, kept[at])
        )
        return replace(selected.take(events), clips=clips), finder.clips_of(recordings.values())

    def _recordings(self, tables: Sequence[EventTable]) -> dict[str, str]:
        """The case's recording for each name in some tables."""
        first_uses = {name: table for table in tables[::-1] for name in table.recordings}
        are_named = any(row >= 0 for table in tables for row in table.recordings.values())
        if len(tables) == 1 and not len(tables[0]) and not are_named:
            first_uses = {name: tables[0] for name in first_uses if self.finder.knows(name)}
        return self.finder.recordings(
            first_uses,
            lambda name: first_uses[name].place(first_uses[name].recordings[name]),
            are_named=are_named,
        )


def _from_aoef(
    documents: Sequence[Document], finder: ClipFinder, classes: _Classes, reading: Reading
) -> Column:
    reading.note_aoef(documents[0].path)
    reading.note("clips paired", "by uuid, or else by recording and time", assumed=False)
    rows = [row for document in documents for row in document.entries()]
    reading.warnings += [warning for document in documents for warning in document.warnings]
    first_uses: dict[str, str] = {}
    for place, _, inference in rows:
        for tags in (*(event.tags for event in inference.sound_events), inference.tags):
            first_uses |= {tag.label: place for tag in tags if tag.label not in first_uses}
    classes.check(first_uses, reading.warnings)
    return Column.of(join_clips(rows, finder, documents[0].path))
