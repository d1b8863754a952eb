"""The events and tags of a batch of clips, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truthset_evaluators.sound.shapes import Shapes
from truthset_evaluators.sound.spans import Spans
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays

NO_CLASS = -1


def _renumbered(owners: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The items whose sorted `owners` are among `rows`, and their owners' places there."""
    first = np.searchsorted(owners, rows)
    counts = np.searchsorted(owners, rows, "right") - first
    return arrays.ranges(first, counts), np.repeat(np.arange(len(rows)), counts)


@dataclass(frozen=True)
class Tags:
    """The classes of `count` events or clips, which are their `owners`, in order.

    An owner has a class once. `indexes` has each tag's place in its owner's list.
    """

    count: int
    owners: Ints
    classes: Ints
    scores: Floats
    indexes: Ints

    @cached_property
    def best(self) -> Ints:
        """Each owner's highest scored tag, or the first of several, or -1."""
        tops = np.flatnonzero(self.scores == self.top_scores[self.owners])[::-1]
        best = np.full(self.count, -1)
        np.maximum.at(best, self.owners[tops], len(self.owners) - tops)
        return np.where(best > 0, len(self.owners) - best, -1)

    @cached_property
    def top_scores(self) -> Floats:
        """Each owner's highest score, or 0."""
        scores = np.zeros(self.count)
        np.maximum.at(scores, self.owners, self.scores)
        return scores

    def top_classes(self, threshold: float = 0) -> Ints:
        """Each owner's class, if it has one that scores at least the threshold."""
        classes = np.append(self.classes, NO_CLASS)[self.best]
        return np.where(self.top_scores >= threshold, classes, NO_CLASS)

    def probabilities(self, owners: Ints, classes: Ints) -> Floats:
        """Some owners' scores for a class each. That of no class is what the others leave of 1."""
        own, places = _renumbered(self.owners, owners)
        scores, size = self.scores[own], len(owners)
        rest = np.maximum(1 - np.bincount(places, scores, size), 0)
        named = np.bincount(places, scores * (self.classes[own] == classes[places]), size)
        return np.where(classes == NO_CLASS, rest, named)

    def take(self, rows: Ints) -> Tags:
        """The tags of some owners. One that is -1 has none."""
        own, owners = _renumbered(self.owners, rows)
        return Tags(len(rows), owners, self.classes[own], self.scores[own], self.indexes[own])


@dataclass(frozen=True)
class Events:
    """Events in the order of their clips. `indexes` has each one's place in the field `path`."""

    clips: Ints
    indexes: Ints
    shapes: Shapes
    scores: Floats
    tags: Tags
    path: str

    def __len__(self) -> int:
        return len(self.clips)

    def of_clips(self, clips: Ints) -> Events:
        """The events of some clips, which are numbered anew."""
        rows, places = _renumbered(self.clips, clips)
        return replace(self.take(rows), clips=places)

    def take(self, rows: Ints) -> Events:
        """Some of the events."""
        parts = self.shapes.take(rows), self.scores[rows], self.tags.take(rows)
        return Events(self.clips[rows], self.indexes[rows], *parts, self.path)

    def classed(self, threshold: float = 0) -> Classed:
        """Those that have a class at this threshold."""
        classes = self.tags.top_classes(threshold)
        whole = Classed(self.shapes.spans(self.clips), classes, self.tags.top_scores)
        return whole.take(classes != NO_CLASS)


@dataclass(frozen=True)
class Classed:
    """Events as spans whose groups are their clips, each with one class and its score."""

    spans: Spans
    classes: Ints
    scores: Floats

    def take(self, rows: Bools | Ints) -> Classed:
        """Some of the events."""
        return Classed(self.spans.take(rows), self.classes[rows], self.scores[rows])

    def by_class(self, size: int) -> Spans:
        """The spans in a group for each of `size` classes in each clip."""
        return replace(self.spans, groups=self.spans.groups * size + self.classes)


@dataclass(frozen=True)
class Scene:
    """All that the event tasks need of some clips. A duration that is not known is NaN."""

    classes: list[str]
    starts: Floats
    durations: Floats
    true: Events
    found: Events
    operating_points: list[Events]

    def of_clips(self, clips: Ints) -> Scene:
        """Some of the clips."""
        true, found, *points = (
            one.of_clips(clips) for one in (self.true, self.found, *self.operating_points)
        )
        return Scene(self.classes, self.starts[clips], self.durations[clips], true, found, points)
