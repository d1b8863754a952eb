"""Assigns predicted events to the annotated clips that they overlap."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truthset._io.audio import stem
from truthset._tasks.sound.reading import Reading
from truthset._tasks.sound.recordings import match_recordings
from truthset_evaluators.sound.shapes import Shapes
from truthset_evaluators.sound.spans import Spans, touching
from truthset_native import Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, UsageError, counted, listed, shown
from truthset_schemas.sound.clips import Clip, ClipPrediction


def _effective_end(clip: Clip) -> float:
    """A clip's end, or infinity for the last clip, since a model's window may overrun it."""
    whole = clip.recording.duration or math.inf
    return math.inf if clip.end_time is None or clip.end_time >= whole else clip.end_time


class ClipFinder:
    """The clips of a test case, by recording and by time."""

    def __init__(self, case: TestCase[Any, Any], reading: Reading) -> None:
        self.clips: Sequence[Clip] = (
            content_of(case).samples[:] if isinstance(case, TestCase) else []
        )
        if not self.clips or not all(isinstance(clip, Clip) for clip in self.clips):
            raise UsageError(
                f"predictions of sound events need a TestCase of Clips, not {shown(case)}"
            )
        self._name, self._reading, self._warnings = case.name, reading, reading.warnings
        paths = [clip.recording.path for clip in self.clips]
        self._numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
        starts = np.array([clip.start_time or -math.inf for clip in self.clips])
        self._spans = Spans(
            self.numbers(paths), starts, np.array(list(map(_effective_end, self.clips)))
        )
        self._outside, self._first_outside = 0, ""

    def recordings(
        self, names: Collection[str], place: Callable[[str], str], *, are_named: bool = True
    ) -> dict[str, str]:
        """Map each name to the case's recording, or raise an error at `place(name)`."""
        known = list(self._numbers)
        matched = match_recordings(list(names), known)
        unknown = [name for name in names if name not in matched]
        if not unknown:
            self._note_pairing(matched)
            return matched
        first = unknown[0]
        if len(names) == len(known) == 1 and (not are_named or stem(known[0]) == known[0]):
            self._warnings.append(f"{place(first)}: {first!r} was taken to be {known[0]!r}")
            self._note_pairing({first: known[0]})
            return {first: known[0]}
        more = f", and for {len(unknown) - 1:,} more such" if len(unknown) > 1 else ""
        advice = f". If a column names them, use {self._reading.advice('file')}"
        raise InputError(
            f"{place(first)}: it has predictions for the recording {first!r}, which "
            f"{self._name!r} lacks{more}. Its recordings are {listed(known, 3)}"
            + ("" if are_named else advice)
        )

    def _note_pairing(self, matched: Mapping[str, str]) -> None:
        pair = next(((name, path) for name, path in matched.items() if name != path), None)
        value = "by name" + ("" if pair is None else f", as {shown(pair[0])} with {shown(pair[1])}")
        if matched:
            flag = self._reading.flag("file")
            self._reading.note("recordings paired", value, flag, assumed=pair is not None)

    def known(self, names: Iterable[str]) -> dict[str, str]:
        """Map those of the names that stand for one of the case's recordings to it."""
        return match_recordings(list(names), list(self._numbers))

    def knows(self, name: str) -> bool:
        """Whether a name stands for one of the case's recordings."""
        return bool(self.known([name]))

    def numbers(self, recordings: Iterable[str]) -> Ints:
        """The index of each of these recordings."""
        return np.array([self._numbers[path] for path in recordings], np.int64)

    def clips_at(
        self, recordings: Ints, starts: Floats, ends: Floats, place: Callable[[int], str]
    ) -> tuple[Ints, Ints]:
        """Return the event and clip indices of each overlap, and count events with no clip."""
        events, clips = touching(Spans(recordings, starts, ends), self._spans)
        start, end, spans = starts[events], ends[events], self._spans.take(clips)
        inside = (start < spans.ends) & ((spans.starts < end) | (start == end))
        outside = np.flatnonzero(np.bincount(events[inside], minlength=len(starts)) == 0)
        if len(outside) and not self._outside:
            self._first_outside = place(int(outside[0]))
        self._outside += len(outside)
        return events[inside], clips[inside]

    def clips_of(self, recordings: Iterable[str]) -> set[int]:
        """All the clips of some recordings."""
        return set(np.flatnonzero(np.isin(self._spans.groups, self.numbers(recordings))).tolist())

    def finish(self, source: object, covered: set[int] | None) -> None:
        """Warn of predictions outside every clip, and of clips that are not `covered`."""
        if self._outside:
            self._warnings.append(
                f"{self._first_outside} lies outside the annotated clips, and "
                f"{counted(self._outside, 'such prediction')} in all will not be scored"
            )
        if covered is not None and len(covered) < len(self.clips):
            names = [clip.recording.path for at, clip in enumerate(self.clips) if at not in covered]
            self._warnings.append(
                f"{source}: it has nothing for {counted(len(names), 'clip')}, whose events count "
                f"as missed: {listed(dict.fromkeys(names))}"
            )


class _Unassigned(NamedTuple):
    """Part of a prediction whose clip is not in the case, to be assigned by its times."""

    recording: str
    start: float
    end: float
    place: str
    part: ClipPrediction


def join_clips(
    rows: Sequence[tuple[str, Clip, ClipPrediction]], finder: ClipFinder, source: object
) -> list[ClipPrediction]:
    """A prediction for each clip, joined by uuid, or else by recording and times."""
    by_id = {clip.id: number for number, clip in enumerate(finder.clips)}
    by_span = {
        (clip.recording.path, clip.start_time, clip.end_time): at
        for at, clip in enumerate(finder.clips)
    }
    places = {clip.recording.path: place for place, clip, _ in rows[::-1] if clip.id not in by_id}
    recordings = finder.recordings(places, places.__getitem__)
    parts: list[list[ClipPrediction]] = [[] for _ in finder.clips]
    predicted_clips: set[int] = set()
    unassigned: list[_Unassigned] = []
    for place, clip, inference in rows:
        recording = recordings.get(clip.recording.path, "")
        clip_index = by_id.get(clip.id, by_span.get((recording, clip.start_time, clip.end_time)))
        if clip_index in predicted_clips:
            raise InputError(
                f"{place} predicts the clip {clip.id} again: keep one prediction of it"
            )
        if clip_index is not None:
            predicted_clips.add(clip_index)
            parts[clip_index].append(inference)
            continue
        end = math.inf if clip.end_time is None else clip.end_time
        clip_level = replace(inference, sound_events=[])
        unassigned.append(_Unassigned(recording, clip.start_time, end, place, clip_level))
        shapes = Shapes.of([event.sound_event.geometry for event in inference.sound_events])
        spans = zip(inference.sound_events, shapes.starts, shapes.ends, strict=True)
        for event, start, end in spans:
            part = ClipPrediction(sound_events=[event])
            unassigned.append(_Unassigned(recording, start, end, f"an event of {place}", part))
    items, clips = finder.clips_at(
        finder.numbers(item.recording for item in unassigned),
        np.array([item.start for item in unassigned]),
        np.array([item.end for item in unassigned]),
        lambda at: unassigned[at].place,
    )
    for at, number in zip(items.tolist(), clips.tolist(), strict=True):
        parts[number].append(unassigned[at].part)
    finder.finish(source, predicted_clips.union(clips.tolist()))
    return list(map(_merge, parts))


def _merge(parts: Sequence[ClipPrediction]) -> ClipPrediction:
    if len(parts) == 1:
        return parts[0]
    names = "sound_events", "tags", "operating_points"
    return ClipPrediction(
        **{name: [item for part in parts for item in getattr(part, name)] for name in names}
    )
