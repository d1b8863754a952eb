"""Classification of whole clips, by one tag or by several."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.plots import confusion_plot
from truthset_evaluators.ratios import defined_mean, ratio
from truthset_evaluators.sound.events import NO_CLASS
from truthset_evaluators.sound.matches import Matches, MetricValues, retrieval
from truthset_evaluators.sound.reading import ClipTags, read_clip_tags
from truthset_evaluators.sound.settings import MULTILABEL, Settings
from truthset_native import Floats, Ints
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult

_EPSILON = 2.0**-23  # Probabilities are clipped, so that one certain mistake does not score 0.


def _single_label_matches(tags: ClipTags, threshold: float) -> Matches:
    """A row for each clip, even if neither side has a class."""
    true, predicted = tags.true, tags.predicted
    sources, targets = (np.append(side.indexes, -1)[side.best] for side in (predicted, true))
    confidences = np.where(sources >= 0, predicted.top_scores, np.nan)
    affinities = ((sources >= 0) & (targets >= 0)).astype(np.float64)
    clips = np.arange(true.count)
    return Matches(
        clips, sources, targets, affinities, confidences, true.top_classes(), predicted, threshold
    )


def _multilabel_matches(tags: ClipTags, threshold: float) -> Matches:
    """A row for each class that is annotated or scored in each clip."""
    true, predicted, size = tags.true, tags.predicted, max(len(tags.classes), 1)
    keys = np.append(true.owners * size + true.classes, predicted.owners * size + predicted.classes)
    keys, inverse = np.unique(keys, return_inverse=True)
    annotated, scored = np.split(inverse, [len(true.owners)])
    clips, classes = np.divmod(keys, size)
    (sources, targets), confidences = np.full((2, len(keys)), -1), np.full(len(keys), np.nan)
    targets[annotated] = true.indexes
    sources[scored], confidences[scored] = predicted.indexes, predicted.scores
    sources[(targets >= 0) & (confidences < threshold)] = -1
    by_row = replace(predicted, count=len(keys), owners=scored)
    affinities = ((sources >= 0) & (targets >= 0)).astype(np.float64)
    classes = np.where(targets >= 0, classes, NO_CLASS)
    return Matches(clips, sources, targets, affinities, confidences, classes, by_row, threshold)


@dataclass(frozen=True)
class ClipTask:
    """The tags of some clips. It has the same methods as `EventTask`."""

    tags: ClipTags
    settings: Settings

    @classmethod
    def evaluate(cls, batch: Batch, settings: Settings) -> tuple[ClipTask, BatchResult]:
        """A clip's score is the probability that its prediction gives to its true labels."""
        tags, warnings = read_clip_tags(batch, settings)
        task = cls(tags, settings)
        rows = task.matches
        if settings.task == MULTILABEL:
            likelihoods = np.where(rows.targets >= 0, rows.probabilities, 1 - rows.tags.top_scores)
            scores = np.ones(len(batch))
            np.multiply.at(scores, rows.clips, likelihoods.clip(_EPSILON, 1 - _EPSILON))
            metrics = {"jaccard": task._jaccards(), "average_precision": task._average_precisions()}
            matches = rows.take(np.flatnonzero(~rows.ignored))
        else:
            scores, metrics = rows.probabilities, {"true_class_probability": rows.probabilities}
            matches = rows.take(np.flatnonzero((rows.sources >= 0) | (rows.targets >= 0)))
        return task, BatchResult.from_arrays(
            batch,
            scores=scores,
            metrics=metrics,
            matches=functools.partial(matches.columns, tags.classes, tags.fields, matches.scores()),
            match_counts=np.bincount(matches.clips, minlength=len(batch)),
            warnings=warnings,
        )

    @classmethod
    def from_stored(cls, whole: BatchResult, settings: Settings) -> ClipTask:
        return cls(read_clip_tags(whole.batch, settings)[0], settings)

    def take(self, clips: Ints) -> ClipTask:
        true, predicted = self.tags.true.take(clips), self.tags.predicted.take(clips)
        return ClipTask(replace(self.tags, true=true, predicted=predicted), self.settings)

    @property
    def classes(self) -> list[str]:
        return self.tags.classes

    @functools.cached_property
    def matches(self) -> Matches:
        threshold = self.settings.confidence_threshold
        if self.settings.task == MULTILABEL:  # Here the threshold is exclusive.
            return _multilabel_matches(self.tags, float(np.nextafter(threshold, 2)))
        return _single_label_matches(self.tags, threshold)

    @functools.cached_property
    def metrics(self) -> MetricValues:
        matches, n_classes = self.matches, len(self.classes)
        ranking, by_class = matches.ranking_metrics(n_classes), matches.class_metrics(n_classes)
        if self.settings.task == MULTILABEL:
            return ranking | MetricValues({"jaccard": defined_mean(self._jaccards())}) | by_class
        # No clip is ignored: predicting no class for a clip that has none is correct.
        unignored = replace(matches, targets=np.zeros_like(matches.targets))
        return unignored.accuracies(n_classes) | ranking | by_class

    def plots(self) -> list[Plot]:
        """The confusion matrix, unless the task is multilabel."""
        if self.settings.task == MULTILABEL:
            return []
        matches = self.matches
        return confusion_plot(self.classes, matches.true_classes, matches.predicted_classes)

    def _jaccards(self) -> Floats:
        matches, n_clips = self.matches, self.tags.true.count
        intersection = np.bincount(matches.clips, matches.paired, n_clips)
        return ratio(intersection, np.bincount(matches.clips, ~matches.ignored, n_clips))

    def _average_precisions(self) -> Floats:
        """The average precision of each clip's ranking of the classes."""
        matches, n_clips = self.matches, self.tags.true.count
        scores, is_true = matches.tags.top_scores, matches.targets >= 0
        retrieved, precisions = retrieval(matches.clips, scores, is_true, n_clips)
        return ratio(retrieved, np.bincount(matches.clips, is_true, n_clips)) * precisions
