"""The events and tags of a batch of clips, as arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truthset_evaluators.sound.shapes import Shapes
from truthset_evaluators.sound.spans import Spans
from truthset_native import Floats, Ints
from truthset_schemas.columns import arrays

NO_CLASS = -1


def select_clips(clips: Ints, selected: Ints) -> tuple[Ints, Ints]:
    """The rows whose clip is in `selected`, and its index there. `clips` must be sorted."""
    first = np.searchsorted(clips, selected)
    counts = np.searchsorted(clips, selected, "right") - first
    return arrays.ranges(first, counts), np.repeat(np.arange(len(selected)), counts)


@dataclass(frozen=True)
class Tags:
    """The tags of `count` events or clips, which are called their owners, sorted by owner.

    An owner has each class at most once. `indexes` has each tag's index in its owner's list.
    """

    count: int
    owners: Ints
    classes: Ints
    scores: Floats
    indexes: Ints

    @cached_property
    def best(self) -> Ints:
        """Each owner's top-scoring tag, the first on ties, or -1 if it has none."""
        tied = np.flatnonzero(self.scores == self.top_scores[self.owners])
        best = np.full(self.count, len(self.owners))
        np.minimum.at(best, self.owners[tied], tied)
        return np.where(best < len(self.owners), best, -1)

    @cached_property
    def top_scores(self) -> Floats:
        """Each owner's highest score, or 0."""
        scores = np.zeros(self.count)
        np.maximum.at(scores, self.owners, self.scores)
        return scores

    def top_classes(self, threshold: float = 0) -> Ints:
        """Each owner's top-scoring class, or `NO_CLASS` if that scores below the threshold."""
        classes = np.append(self.classes, NO_CLASS)[self.best]
        return np.where(self.top_scores >= threshold, classes, NO_CLASS)

    def probabilities(self, owners: Ints, classes: Ints) -> Floats:
        """The score that each owner gives to one class. `NO_CLASS` gets 1 minus their sum."""
        tags, rows = self._select(owners)
        scores, size = self.scores[tags], len(owners)
        remainder = np.maximum(1 - np.bincount(rows, scores, size), 0)
        of_class = np.bincount(rows, scores * (self.classes[tags] == classes[rows]), size)
        return np.where(classes == NO_CLASS, remainder, of_class)

    def take(self, rows: Ints) -> Tags:
        """Select the tags of these owners. An owner of -1 has no tags."""
        tags, owners = self._select(rows)
        return Tags(len(rows), owners, self.classes[tags], self.scores[tags], self.indexes[tags])

    @cached_property
    def _offsets(self) -> Ints:
        return arrays.offsets_of(np.bincount(self.owners, minlength=self.count))

    def _select(self, owners: Ints) -> tuple[Ints, Ints]:
        """The tags of these owners, and the index of each tag's owner among them."""
        first = self._offsets[owners]
        counts = np.where(owners < 0, 0, self._offsets[owners + 1] - first)
        return arrays.ranges(first, counts), np.repeat(np.arange(len(owners)), counts)


@dataclass(frozen=True)
class Events:
    """Events sorted by clip. `indexes` has each event's index in the field `path`."""

    clips: Ints
    indexes: Ints
    shapes: Shapes
    scores: Floats
    tags: Tags
    path: str

    def __len__(self) -> int:
        return len(self.clips)

    def of_clips(self, clips: Ints) -> Events:
        """Select the events of these clips, and renumber the clips from 0."""
        rows, renumbered = select_clips(self.clips, clips)
        parts = self.shapes.take(rows), self.scores[rows], self.tags.take(rows)
        return Events(renumbered, self.indexes[rows], *parts, self.path)

    def labelled(self, threshold: float = 0) -> LabelledSpans:
        """The events whose top class scores at least the threshold."""
        classes = self.tags.top_classes(threshold)
        spans, kept = self.shapes.spans(self.clips), classes != NO_CLASS
        return LabelledSpans(spans.take(kept), classes[kept], self.tags.top_scores[kept])


@dataclass(frozen=True)
class LabelledSpans:
    """Time spans grouped by clip, each with one class and its score."""

    spans: Spans
    classes: Ints
    scores: Floats

    def by_class(self, n_classes: int) -> Spans:
        """The spans, grouped by clip and class."""
        return replace(self.spans, groups=self.spans.groups * n_classes + self.classes)


@dataclass(frozen=True)
class ClipEvents:
    """The true and predicted events of some clips. An unknown duration is NaN."""

    classes: list[str]
    starts: Floats
    durations: Floats
    true: Events
    predicted: Events
    operating_points: list[Events]

    def of_clips(self, clips: Ints) -> ClipEvents:
        sides = self.true, self.predicted, *self.operating_points
        true, predicted, *points = (events.of_clips(clips) for events in sides)
        return ClipEvents(
            self.classes, self.starts[clips], self.durations[clips], true, predicted, points
        )
