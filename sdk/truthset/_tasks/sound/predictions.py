"""Reads a model's sound events for a test case."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from truthset._io.files import StrPath, checked_path, stem_of
from truthset._io.spelling import class_respellings
from truthset._io.tables.ragged import first_true
from truthset._tasks.sound.aoef import Document
from truthset._tasks.sound.columns import Placed, as_operating_points
from truthset._tasks.sound.labels import LabelMap, Rename, predicted_labels, renamer
from truthset._tasks.sound.placing import ClipFinder
from truthset._tasks.sound.recordings import stem
from truthset._tasks.sound.tables import (
    EventTable,
    files_at,
    first_repeat,
    place_among,
    read_event_table,
)
from truthset._tasks.sound.truth import TABLE_KEY, are_aoef
from truthset_evaluators.fields import flatten
from truthset_evaluators.sound.shapes import Shapes
from truthset_schemas.cases import Provenance, TestCase, content_of
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.sound.clips import ClipPrediction

_THRESHOLD = re.compile(r"(.*?)(?<![\d.])([01]\.\d+)")


def read_sound_event_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    label_column: str | None = None,
    label_map: LabelMap | None = None,
    operating_points: Sequence[StrPath] = (),
) -> Predictions[ClipPrediction]:
    """Read AOEF, or the tables of BirdNET, Raven, Audacity or DCASE, from a file or a folder.

    Parameters
    ----------
    label_column
        By default, the one that has most of the case's classes.
    label_map
        A new name for some labels: a dict, or a file of JSON or of two columns.
    operating_points
        The model's tables at other thresholds, for PSDS. A folder whose files differ only in a
        threshold, as `run_0.1.tsv` and `run_0.5.tsv` do, is read so too, and the one nearest to 0.5
        gives the other metrics.
    """
    root, rename, warnings = checked_path(path), renamer(label_map), list[str]()
    finder, files, title = ClipFinder(case, warnings), files_at(root, [label_map]), None
    classes = _Classes(case)
    if isinstance(operating_points, str | os.PathLike):
        operating_points = [operating_points]
    points = [checked_path(one) for one in operating_points]
    if are_aoef(files):
        if points:
            raise InputError(f"{root}: operating points are tables, and this is AOEF")
        documents = [Document(one, "clip_predictions", rename) for one in files]
        column, title = _from_aoef(documents, finder, classes, warnings), documents[0].name
    else:
        main, swept = root, _thresholds(files)
        if all(finder.knows(one.stem) for one in swept):  # Recordings, such as site_0.1.wav.
            swept = {}
        if swept:
            main = min(swept, key=lambda one: abs(swept[one] - 0.5))
            warnings.append(
                f"{root}: its tables were taken as one for each threshold. PSDS is of them all, "
                f"and the other metrics are of {main.name}"
            )
        points = [
            file for one in points for file in _thresholds(files_at(one, [label_map])) or [one]
        ]
        sources = {one.resolve(): one for one in (main, *swept, *points)}.values()
        reader = _TableReader(finder, classes, (label_column, rename), warnings)
        placed = reader.read({one: files_at(one, [label_map]) for one in sources})
        fields = {
            "sound_events": placed[0].events(len(case), classes.key_of, predicted=True),
            "tags": placed[0].clip_tags(len(case), classes.key_of, predicted=True),
        }
        if len(placed) > 1:
            names = [one.name for one in sources]
            names = names if len(set(names)) == len(names) else list(map(str, sources))
            fields["operating_points"] = as_operating_points(
                dict(zip(names, placed, strict=True)), len(case), classes.key_of
            )
        column = build.objects(ClipPrediction, fields)
    content = PredictionContent(
        column, case.sample_ids, Provenance(os.path.abspath(root), tuple(warnings))
    )
    title = title or stem_of(root.resolve() if root.is_dir() else root)
    return predictions_from_content(title if name is None else name, content)


def _thresholds(files: Sequence[Path]) -> dict[Path, float]:
    """The threshold that each file is named for, if there are several that differ only so."""
    parts = [_THRESHOLD.fullmatch(one.stem) for one in files]
    found = {
        file: part for file, part in zip(files, parts, strict=True) if part and float(part[2]) <= 1
    }
    is_sweep = (
        len(found) == len(files) > 1
        and len({(one.parent, part[1]) for one, part in found.items()}) == 1
    )
    return {file: float(part[2]) for file, part in found.items()} if is_sweep else {}


def _annotated(case: TestCase[Any, Any]) -> list[str]:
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
        self.labels = dict.fromkeys(self._keys or (case.labels or {}).values() or _annotated(case))

    def key_of(self, label: str) -> str:
        return self._keys.get(label) or next(iter(self._keys.values()), TABLE_KEY)

    def check(self, places: Mapping[str, str], warnings: list[str]) -> None:
        """`places` has the first use of each predicted label."""
        strays = [label for label in places if label not in self.labels]
        # A user who chose the classes may have a model that never found any of them.
        is_chosen = set(self._keys.values()) == {TABLE_KEY}
        if strays and self.labels and len(strays) == len(places) and not is_chosen:
            raise InputError(
                f"{places[strays[0]]} has the label {strays[0]!r}, and the predicted labels, "
                f"{listed(strays)}, have nothing in common with the annotated ones, "
                f"{listed(self.labels)}: "
                "join them with a map (--label-map), or name the columns (--label-column, "
                "--prediction-column)"
            )
        if strays and not self.is_declared:
            warnings.append(
                f"{places[strays[0]]}: no annotation has "
                f"{counted(len(strays), 'predicted label')}, "
                f"{listed(strays)}, so those are all false. If they were not listened for, name "
                "the classes that were (--classes)"
            )


class _TableReader:
    def __init__(
        self,
        finder: ClipFinder,
        classes: _Classes,
        labelling: tuple[str | None, Rename],
        warnings: list[str],
    ) -> None:
        self._finder, self._classes, self._labelling, self._warnings = (
            finder,
            classes,
            labelling,
            warnings,
        )

    def read(self, files: Mapping[Path, Sequence[Path]]) -> list[Placed]:
        """The events in each file or folder, given the files of each."""
        sources = list(files)
        each = [
            [read_event_table(one, root, predicted=True) for one in files[root]] for root in sources
        ]
        tables = [table for own in each for table in own]
        labels = predicted_labels(tables, *self._labelling, self._classes.labels)
        used = sorted(set[str]().union(*labels))
        if spelt := class_respellings(used, self._classes.labels, sources[0], self._warnings):
            labels = [[spelt.get(one, one) for one in own] for own in labels]
        firsts: dict[str, str] = {}
        for table, own in zip(tables, labels, strict=True):
            self._warnings += table.sheet.warnings
            if (at := first_true(~((table.scores >= 0) & (table.scores <= 1)))) is not None:
                raise table.sheet.error(
                    table.rows[at],
                    f"has the confidence {table.scores[at]:g}, which should be from 0 to 1",
                )
            if "" in own:
                raise table.sheet.error(table.rows[own.index("")], "has no label")
            for label in dict.fromkeys(own):
                if label not in firsts:
                    firsts[label] = table.place(table.rows[own.index(label)])
        self._classes.check(firsts, self._warnings)
        strays = [label for label in firsts if label not in self._classes.labels]
        if strays and self._classes.is_declared:
            self._warnings.append(
                f"{sources[0]}: rows of labels that are not among the classes were left out: "
                f"{listed(strays)}"
            )
        remaining = iter(labels)
        placed = [self._placed(own, [next(remaining) for _ in own]) for own in each]
        # A list of files leaves out those with no event, but a folder has a table for each.
        is_listed = any(len(one.recordings) != 1 for one in each[0]) or not sources[0].is_dir()
        self._finder.finish(sources[0], None if is_listed else placed[0][1])
        return [events for events, _ in placed]

    def _placed(
        self, tables: Sequence[EventTable], labels: Sequence[list[str]]
    ) -> tuple[Placed, set[int]]:
        finder, classes = self._finder, self._classes
        recordings = self._recordings(tables)
        paths = [[recordings[name] for name in table.names] for table in tables]
        keys = (
            zip(own, named, *table.bounds.T[::2].tolist(), strict=True)
            for table, own, named in zip(tables, paths, labels, strict=True)
        )
        if repeat := first_repeat(tables, keys):
            table, row, earlier = repeat
            name = recordings[table.names[int(np.searchsorted(table.rows, row))]]
            raise InputError(
                f"{table.place(row)} repeats an event of {earlier.sheet.path}, for "
                f"{stem(name)!r}: keep one of the two files"
            )
        # Until they are found, an event's recording stands in for its clips.
        every = Placed.of(tables, labels, finder.numbers(one for own in paths for one in own))
        kept = np.flatnonzero(every.is_among(classes.labels) | (not classes.is_declared))
        own = every.take(kept)
        events, clips = finder.clips_at(
            own.clips, own.bounds[:, 0], own.bounds[:, 2], lambda at: place_among(tables, kept[at])
        )
        return replace(own.take(events), clips=clips), finder.clips_of(recordings.values())

    def _recordings(self, tables: Sequence[EventTable]) -> dict[str, str]:
        """The case's recording for each name in some tables."""
        firsts = {name: table for table in tables[::-1] for name in table.recordings}
        are_named = any(row >= 0 for table in tables for row in table.recordings.values())
        if len(tables) == 1 and not len(tables[0]) and not are_named:
            firsts = {name: tables[0] for name in firsts if self._finder.knows(name)}
        return self._finder.recordings(
            firsts,
            lambda name: firsts[name].place(firsts[name].recordings[name]),
            are_named=are_named,
        )


class _Loose(NamedTuple):
    """A part of the prediction for a clip that the case lacks, to be placed by its times."""

    recording: str
    start: float
    end: float
    place: str
    part: ClipPrediction


def _from_aoef(
    documents: Sequence[Document], finder: ClipFinder, classes: _Classes, warnings: list[str]
) -> Column:
    """Clips are joined by their uuid, or else by their recording and their times."""
    rows = [one for document in documents for one in document.predictions()]
    warnings += [one for document in documents for one in document.warnings]
    firsts: dict[str, str] = {}
    for place, _, inference in rows:
        for tags in (*(one.tags for one in inference.sound_events), inference.tags):
            firsts |= {tag.label: place for tag in tags if tag.label not in firsts}
    classes.check(firsts, warnings)
    by_id = {clip.id: number for number, clip in enumerate(finder.clips)}
    by_span = {
        (one.recording.path, one.start_time, one.end_time): at
        for at, one in enumerate(finder.clips)
    }
    places = {clip.recording.path: place for place, clip, _ in rows[::-1] if clip.id not in by_id}
    recordings = finder.recordings(places, places.__getitem__)
    parts: list[list[ClipPrediction]] = [[] for _ in finder.clips]
    whole: set[int] = set()
    loose: list[_Loose] = []
    for place, clip, inference in rows:
        recording = recordings.get(clip.recording.path, "")
        same = by_id.get(clip.id, by_span.get((recording, clip.start_time, clip.end_time)))
        if same in whole:
            raise InputError(
                f"{place} predicts the clip {clip.id} again: keep one prediction of it"
            )
        if same is not None:
            whole.add(same)
            parts[same].append(inference)
            continue
        end = math.inf if clip.end_time is None else clip.end_time
        bare = replace(inference, sound_events=[])
        loose.append(_Loose(recording, clip.start_time, end, place, bare))
        shapes = Shapes.of([one.sound_event.geometry for one in inference.sound_events])
        for event, *span in zip(inference.sound_events, shapes.starts, shapes.ends, strict=True):
            part = ClipPrediction(sound_events=[event])
            loose.append(_Loose(recording, span[0], span[1], f"an event of {place}", part))
    found, clips = finder.clips_at(
        finder.numbers(one.recording for one in loose),
        np.array([one.start for one in loose]),
        np.array([one.end for one in loose]),
        lambda at: loose[at].place,
    )
    for at, number in zip(found.tolist(), clips.tolist(), strict=True):
        parts[number].append(loose[at].part)
    finder.finish(documents[0].path, {number for number, own in enumerate(parts) if own})
    return Column.of([own[0] if len(own) == 1 else _joined(own) for own in parts])


def _joined(parts: Sequence[ClipPrediction]) -> ClipPrediction:
    names = "sound_events", "tags", "operating_points"
    return ClipPrediction(
        **{name: [one for part in parts for one in getattr(part, name)] for name in names}
    )
