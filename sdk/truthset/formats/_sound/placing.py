"""Finds the annotated clip that a prediction falls in."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from truthset.formats._sound.recordings import known_as, stem
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, UsageError, counted, listed, shown
from truthset_schemas.sound.clips import Clip


class ClipFinder:
    """The clips of a test case, by recording and by time."""

    def __init__(self, case: TestCase[Any, Any], warnings: list[str]) -> None:
        self.clips: Sequence[Clip] = (
            content_of(case).samples[:] if isinstance(case, TestCase) else []
        )
        if not self.clips or not all(isinstance(one, Clip) for one in self.clips):
            raise UsageError(
                f"predictions of sound events need a TestCase of Clips, not {shown(case)}"
            )
        self._name, self._warnings = case.name, warnings
        self._spans: dict[str, list[tuple[float, float, int]]] = {}
        for number, clip in enumerate(self.clips):
            whole = clip.recording.duration or math.inf
            # A model's last window may lie past the recording's end.
            end = math.inf if clip.end_time is None or clip.end_time >= whole else clip.end_time
            self._spans.setdefault(clip.recording.path, []).append(
                (clip.start_time or -math.inf, end, number)
            )
        self._reach = {}
        for path, spans in self._spans.items():
            spans.sort()
            self._reach[path] = list(itertools.accumulate((end for _, end, _ in spans), max))
        self._outside: list[str] = []

    def recordings(self, places: Mapping[str, str], *, are_named: bool = True) -> dict[str, str]:
        """The case's recording for each name, which is refused with its place if there is none."""
        known = list(self._spans)
        found = known_as(list(places), known)
        unknown = [name for name in places if name not in found]
        if (
            unknown
            and len(places) == len(known) == 1
            and (not are_named or stem(known[0]) == known[0])
        ):
            if are_named:  # Otherwise both are only the names of tables.
                self._warnings.append(
                    f"{places[unknown[0]]}: {unknown[0]!r} was taken to be {known[0]!r}"
                )
            return {unknown[0]: known[0]}
        if unknown:
            raise InputError(
                f"{places[unknown[0]]}: it has predictions for the recording {unknown[0]!r}, which "
                f"{self._name!r} "
                f"lacks{f', and for {len(unknown) - 1:,} more such' * (len(unknown) > 1)}. "
                f"Its recordings are {listed(known, 3)}"
            )
        return found

    def clips_at(self, recording: str, start: float, end: float, place: str) -> list[int]:
        """Each clip that an event reaches into. If there is none, that is noted."""
        spans, found = self._spans[recording], []
        for at in range(bisect.bisect_left(self._reach[recording], start), len(spans)):
            low, high, number = spans[at]
            if low > end:
                break
            if (low < end and start < high) or low <= start == end < high:
                found.append(number)
        if not found:
            self._outside.append(place)
        return found

    def clips_of(self, recording: str) -> list[int]:
        """All the clips of a recording."""
        return [number for _, _, number in self._spans[recording]]

    def finish(self, source: object, covered: set[int] | None) -> None:
        """Warn of predictions outside every clip, and of clips that are not `covered`."""
        if self._outside:
            self._warnings.append(
                f"{self._outside[0]} lies outside the annotated clips, and "
                f"{counted(len(self._outside), 'such prediction')} in all will not be scored"
            )
        if covered is not None and len(covered) < len(self.clips):
            names = [one.recording.path for at, one in enumerate(self.clips) if at not in covered]
            self._warnings.append(
                f"{source}: it has nothing for {counted(len(names), 'clip')}, whose events count "
                "as "
                f"missed: {listed(dict.fromkeys(names))}"
            )
