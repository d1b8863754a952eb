"""Detection and classification of sound events."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truthset_evaluators.confusion import confusion_plot
from truthset_evaluators.fields import Items
from truthset_evaluators.matching import sparse
from truthset_evaluators.ratios import ratio
from truthset_evaluators.sound.collars import event_scores, segment_scores
from truthset_evaluators.sound.counts import Numbers, tally
from truthset_evaluators.sound.events import NO_CLASS, Events, Scene
from truthset_evaluators.sound.intersections import Intersections, effective
from truthset_evaluators.sound.outcomes import Outcomes
from truthset_evaluators.sound.reading import find_events, read_scene
from truthset_evaluators.sound.settings import DETECTION, Settings
from truthset_evaluators.sound.shapes import candidates
from truthset_evaluators.sound.windows import window_scores
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.plot import Curve, CurvePlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results

_TIE = 1e-12  # Of pairs that fit equally well, the one of the right class is taken.
_MOST_POINTS = 500


def _paired_by_affinity(scene: Scene, settings: Settings) -> tuple[Ints, Ints, Floats]:
    true, found = scene.true, scene.found
    sources, targets = (
        side.shapes.grown(settings.time_buffer, settings.freq_buffer) for side in (found, true)
    )
    rows, columns, fits = candidates(
        sources, targets, (found.clips, true.clips), settings.affinity_threshold
    )
    truths = true.tags.top_classes()[columns]
    weights = fits + _TIE * found.tags.probabilities(rows, truths)
    if settings.matching == "greedy":
        chosen = sparse.greedy(rows, columns, weights, found.scores)
    else:
        chosen = sparse.optimal(rows, columns, weights, len(found))
        is_right = (found.tags.top_classes()[rows] == truths) & (truths != NO_CLASS)
        chosen = sparse.replace_misclassified(
            chosen, rows, columns, fits * found.scores[rows], is_right
        )
    taken = chosen[chosen >= 0]
    return rows[taken], columns[taken], fits[taken]


def _identities(items: Items) -> list[list[Any]]:
    """Each event's id, and then its place."""
    if "sound_event" not in items.fields:
        return [[None] * len(items), [(one.start, one.end) for one in items.column]]
    events = items.fields["sound_event"][:]
    return [
        [one.id for one in events],
        [(one.geometry.type, one.geometry.coordinates) for one in events],
    ]


def _paired_by_identity(batch: Batch, settings: Settings) -> tuple[Ints, Ints, Floats]:
    true, found = find_events(batch, settings)
    partners: dict[int, int] = {}
    for wanted, given in zip(_identities(true), _identities(found), strict=True):
        free, taken = defaultdict(list), set(partners.values())
        for column, key in reversed(
            list(enumerate(zip(true.samples.tolist(), wanted, strict=True)))
        ):
            if key[1] is not None and column not in taken:
                free[key].append(column)
        for row in np.argsort(-found.numbers("score", 1.0), kind="stable").tolist():
            if row not in partners and (options := free.get((found.samples[row], given[row]))):
                partners[row] = options.pop()
    rows, columns = np.array(list(partners.items()), np.int64).reshape(-1, 2).T
    return rows, columns, np.ones(len(rows))


def _as_stored(whole: BatchResult, scene: Scene) -> tuple[Ints, Ints, Floats]:
    """The pairs of matches that were made earlier."""
    fields, clips = whole.matches.fields(), arrays.owners_of(whole.match_offsets)
    indexes = [arrays.to_numpy(fields[f"{side}_index"].array, -1) for side in ("source", "target")]
    paired = (indexes[0] >= 0) & (indexes[1] >= 0)
    rows, columns = (
        np.searchsorted((side.clips << 32) + side.indexes, ((clips << 32) + own)[paired])
        for side, own in zip((scene.found, scene.true), indexes, strict=True)
    )
    return rows, columns, arrays.to_numpy(fields["affinity"].array, 0.0)[paired]


def _outcomes(scene: Scene, pairs: tuple[Ints, Ints, Floats], threshold: float) -> Outcomes:
    """In each clip, every source in order and then the targets that are left."""
    true, found, (rows, columns, fits) = scene.true, scene.found, pairs
    missed = np.flatnonzero(np.bincount(columns, minlength=len(true)) == 0)
    sources = np.append(np.arange(len(found)), np.full(len(missed), -1))
    targets, affinities = np.append(np.full(len(found), -1), missed), np.zeros(len(sources))
    targets[rows], affinities[rows] = columns, fits
    clips = np.append(found.clips, true.clips[missed])
    order = np.argsort(clips, kind="stable")
    sources, targets = sources[order], targets[order]
    return Outcomes(
        clips[order],
        np.append(found.indexes, -1)[sources],
        np.append(true.indexes, -1)[targets],
        affinities[order],
        np.append(found.scores, np.nan)[sources],
        np.append(true.tags.top_classes(), NO_CLASS)[targets],
        found.tags.take(sources),
        threshold,
    )


@dataclass(frozen=True)
class EventTask:
    """Some clips, and the matches in them."""

    scene: Scene
    outcomes: Outcomes
    settings: Settings

    @classmethod
    def judge(cls, batch: Batch, settings: Settings) -> tuple[EventTask, BatchResult]:
        """A clip's score is the mean of its matches', and is undefined if it has none."""
        scene, warnings = read_scene(batch, settings)
        if settings.task == DETECTION:
            pairs = _paired_by_affinity(scene, settings)
        else:
            pairs = _paired_by_identity(batch, settings)
        rows = _outcomes(scene, pairs, settings.confidence_threshold)
        scores = np.where(rows.paired, rows.probabilities, 0)

        def per_clip(weights: Any) -> Any:
            return np.bincount(rows.clips[weights], minlength=len(batch))

        counts = {
            "pairs": per_clip(rows.paired),
            "false_alarms": per_clip((rows.targets < 0) & ~rows.ignored),
            "misses": per_clip(rows.sources < 0),
        }
        means = ratio(np.bincount(rows.clips, scores, len(batch)), per_clip(~rows.ignored))
        paths = scene.true.path, scene.found.path
        return cls(scene, rows, settings), BatchResult(
            batch,
            build.numbers(means),
            build.records({name: build.numbers(one) for name, one in counts.items()}, len(batch)),
            arrays.offsets_of(per_clip(slice(None))),
            functools.partial(
                rows.as_column, scene.classes, paths, np.where(rows.ignored, np.nan, scores)
            ),
            warnings,
        )

    @classmethod
    def recall(cls, whole: BatchResult, settings: Settings) -> EventTask:
        """From results that were stored, with nothing paired again."""
        scene, _ = read_scene(whole.batch, settings)
        outcomes = _outcomes(scene, _as_stored(whole, scene), settings.confidence_threshold)
        return cls(scene, outcomes, settings)

    def of(self, subset: Results) -> EventTask:
        """A slice."""
        first = np.searchsorted(self.outcomes.clips, subset.rows)
        rows = arrays.ranges(
            first, np.searchsorted(self.outcomes.clips, subset.rows, "right") - first
        )
        return EventTask(self.scene.of_clips(subset.rows), self.outcomes.take(rows), self.settings)

    def narrowed(self, names: Collection[str]) -> EventTask:
        """Without the families of metrics that none of these names is of."""
        stems = {"intersection" if one.startswith("psds") else one.split("_")[0] for one in names}
        families = tuple(one for one in self.settings.families if one in stems)
        window = self.settings.window if "window" in stems else None
        return replace(self, settings=replace(self.settings, families=families, window=window))

    @property
    def classes(self) -> list[str]:
        """The name of each class number."""
        return self.scene.classes

    @property
    def occurring(self) -> Bools:
        """Which classes are annotated, or are predicted in a way that a metric sees."""
        found: Events = self.scene.found
        named = found.tags.classes if self.settings.window else self.outcomes.named
        return tally(np.append(self.outcomes.truths, named), len(self.classes)) > 0

    @functools.cached_property
    def numbers(self) -> Numbers:
        """The metrics that the settings ask for."""
        scene, settings, rows, size = self.scene, self.settings, self.outcomes, len(self.classes)
        if settings.task != DETECTION:
            return rows.accuracies(size) | rows.ranking(size) | rows.naming(size) | rows.placing()
        parts = [rows.ranking(size), rows.naming(size), rows.placing(), rows.accuracies(size)]
        if settings.window is not None:
            hop = settings.window_hop or settings.window
            parts.append(window_scores(scene, settings.window, hop, settings.confidence_threshold))
        if "segment" in settings.families:
            parts.append(segment_scores(scene, settings))
        if "event" in settings.families:
            parts.append(event_scores(scene, settings))
        if "intersection" in settings.families:
            parts.append(self._intersections.numbers())
        return functools.reduce(Numbers.__or__, parts)

    def plots(self) -> list[Plot]:
        """The confusion matrix, and the PSD-ROC curve."""
        rows, scores = self.outcomes, self._intersections
        plots = confusion_plot(self.classes, rows.truths[~rows.ignored], rows.named[~rows.ignored])
        if (
            self.settings.task == DETECTION
            and "intersection" in self.settings.families
            and scores.is_defined
        ):
            rates, curves = scores.curves(scores.criteria)
            shown = np.append(np.arange(0, len(rates), -(-len(rates) // _MOST_POINTS)), -1)
            x = [*rates[shown[:-1]].tolist(), self.settings.max_efpr]
            curve = Curve(x, effective(curves, scores.criteria)[shown].tolist())
            plots.append(
                CurvePlot("PSD-ROC", "Effective false positives an hour", "Recall", [curve])
            )
        return plots

    @functools.cached_property
    def _intersections(self) -> Intersections:
        return Intersections(self.scene, self.settings)
