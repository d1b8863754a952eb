"""Classification of whole clips, by one tag or by several."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.classification.ranking import Ranking
from truthset_evaluators.confusion import confusion_plot
from truthset_evaluators.ratios import defined_mean, ratio
from truthset_evaluators.sound.counts import Numbers, tally
from truthset_evaluators.sound.events import NO_CLASS, Tags
from truthset_evaluators.sound.outcomes import Outcomes
from truthset_evaluators.sound.reading import ClipTags, read_clip_tags
from truthset_evaluators.sound.settings import MULTILABEL, Settings
from truthset_native import Bools, Floats
from truthset_schemas.columns import arrays, build
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results

_LEAST_LIKELY = 2.0**-23  # Keeps one sure mistake from making every clip's score equal.


def _one_each(tags: ClipTags, threshold: float) -> Outcomes:
    """A row for each clip, which is no match if neither side names a class."""
    true, found = tags.true, tags.found
    sources, targets = (np.append(side.indexes, -1)[side.best] for side in (found, true))
    confidences = np.where(sources >= 0, found.top_scores, np.nan)
    affinities = ((sources >= 0) & (targets >= 0)).astype(np.float64)
    clips = np.arange(true.count)
    return Outcomes(
        clips, sources, targets, affinities, confidences, true.top_classes(), found, threshold
    )


def _one_for_each_tag(tags: ClipTags, threshold: float) -> Outcomes:
    """A row for each class that is true of a clip or is scored there."""
    true, found, size = tags.true, tags.found, max(len(tags.classes), 1)
    both = np.append(true.owners * size + true.classes, found.owners * size + found.classes)
    cells, places = np.unique(both, return_inverse=True)
    annotated, scored = np.split(places, [len(true.owners)])
    clips, classes = np.divmod(cells, size)
    (sources, targets), confidences = np.full((2, len(cells)), -1), np.full(len(cells), np.nan)
    targets[annotated], sources[scored], confidences[scored] = (
        true.indexes,
        found.indexes,
        found.scores,
    )
    sources[(targets >= 0) & (confidences < threshold)] = -1
    guesses = Tags(len(cells), scored, found.classes, found.scores, found.indexes)
    affinities = ((sources >= 0) & (targets >= 0)).astype(np.float64)
    truths = np.where(targets >= 0, classes, NO_CLASS)
    return Outcomes(clips, sources, targets, affinities, confidences, truths, guesses, threshold)


@dataclass(frozen=True)
class ClipTask:
    """The tags of some clips."""

    tags: ClipTags
    settings: Settings

    @classmethod
    def judge(cls, batch: Batch, settings: Settings) -> tuple[ClipTask, BatchResult]:
        """A clip's score is the probability that its prediction gives to what is true of it."""
        tags, warnings = read_clip_tags(batch, settings)
        task, count = cls(tags, settings), len(batch)
        rows = task._outcomes
        if settings.task == MULTILABEL:
            likely = np.where(rows.targets >= 0, rows.probabilities, 1 - rows.guesses.top_scores)
            scores = np.ones(count)
            np.multiply.at(scores, rows.clips, likely.clip(_LEAST_LIKELY, 1 - _LEAST_LIKELY))
            metrics = {"jaccard": task._jaccards(), "average_precision": task._precisions()}
            kept = np.flatnonzero(~rows.ignored)
        else:
            scores, metrics = rows.probabilities, {"true_class_probability": rows.probabilities}
            kept = np.flatnonzero((rows.sources >= 0) | (rows.targets >= 0))
        matches = rows.take(kept)
        own = np.where(matches.paired, matches.probabilities, 0)
        return task, BatchResult(
            batch,
            build.numbers(scores.astype(np.float64)),
            build.records({name: build.numbers(one) for name, one in metrics.items()}, count),
            arrays.offsets_of(np.bincount(matches.clips, minlength=count)),
            functools.partial(matches.as_column, tags.classes, tags.paths, own),
            warnings,
        )

    @classmethod
    def recall(cls, whole: BatchResult, settings: Settings) -> ClipTask:
        """From results that were stored."""
        return cls(read_clip_tags(whole.batch, settings)[0], settings)

    def of(self, subset: Results) -> ClipTask:
        """A slice."""
        true, found = (side.take(subset.rows) for side in (self.tags.true, self.tags.found))
        return ClipTask(replace(self.tags, true=true, found=found), self.settings)

    def narrowed(self, names: Collection[str]) -> ClipTask:
        """The same, since all its metrics are quick."""
        return self

    @property
    def classes(self) -> list[str]:
        """The name of each class number."""
        return self.tags.classes

    @property
    def occurring(self) -> Bools:
        """Which classes are true or are named."""
        return tally(np.append(self._outcomes.truths, self._outcomes.named), len(self.classes)) > 0

    @functools.cached_property
    def numbers(self) -> Numbers:
        """The task's metrics."""
        rows, size = self._outcomes, len(self.classes)
        if self.settings.task == MULTILABEL:
            jaccard = Numbers({"jaccard": defined_mean(self._jaccards())})
            return rows.ranking(size) | jaccard | rows.naming(size)
        # A clip counts also when both sides are right that it has no class.
        every = replace(rows, targets=np.zeros_like(rows.targets))
        return every.accuracies(size) | rows.ranking(size) | rows.naming(size)

    def plots(self) -> list[Plot]:
        """The confusion matrix, where a clip has one class."""
        if self.settings.task == MULTILABEL:
            return []
        return confusion_plot(self.classes, self._outcomes.truths, self._outcomes.named)

    @functools.cached_property
    def _outcomes(self) -> Outcomes:
        threshold = self.settings.confidence_threshold
        if self.settings.task == MULTILABEL:  # There, a tag must score above the threshold.
            return _one_for_each_tag(self.tags, float(np.nextafter(threshold, 2)))
        return _one_each(self.tags, threshold)

    def _jaccards(self) -> Floats:
        rows, count = self._outcomes, self.tags.true.count
        shared, either = (
            np.bincount(rows.clips, one, count) for one in (rows.paired, ~rows.ignored)
        )
        return ratio(shared, either)

    def _precisions(self) -> Floats:
        """How well each clip's scores rank its own tags."""
        rows, found = self._outcomes, np.full(self.tags.true.count, np.nan)
        bounds = np.searchsorted(rows.clips, np.arange(len(found) + 1))
        for clip in np.unique(self.tags.true.owners).tolist():
            own = slice(bounds[clip], bounds[clip + 1])
            scores, is_true = rows.guesses.top_scores[own], rows.targets[own] >= 0
            ranking = Ranking.of(scores[scores > 0], is_true[scores > 0])
            reached = len(ranking.positives) / is_true.sum()
            found[clip] = reached and reached * ranking.average_precision()
        return found
