"""The matches of all four tasks, and the metrics that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truthset_evaluators.ratios import defined_mean, ratio, share
from truthset_evaluators.sound.counts import Numbers, average_precisions, hit_rates, tally
from truthset_evaluators.sound.events import NO_CLASS, Tags
from truthset_native import Bools, Floats, Ints
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.match import STATUSES

_TOP = 3


@dataclass(frozen=True)
class Outcomes:
    """A row for each match, in the order of the clips. An index of -1 is an absent side.

    `guesses` has the scored classes of each row's source, and `truths` the class of its target.
    """

    clips: Ints
    sources: Ints
    targets: Ints
    affinities: Floats
    confidences: Floats
    truths: Ints
    guesses: Tags
    threshold: float

    def take(self, rows: Ints) -> Outcomes:
        """Some of the rows."""
        return Outcomes(
            self.clips[rows],
            self.sources[rows],
            self.targets[rows],
            self.affinities[rows],
            self.confidences[rows],
            self.truths[rows],
            self.guesses.take(rows),
            self.threshold,
        )

    @cached_property
    def named(self) -> Ints:
        """The class that each row's source names."""
        return self.guesses.top_classes(self.threshold)

    @cached_property
    def probabilities(self) -> Floats:
        """The score that each row's source gives to the true class."""
        return self.guesses.probabilities(np.arange(len(self.clips)), self.truths)

    @cached_property
    def paired(self) -> Bools:
        """Which rows have both sides."""
        return (self.sources >= 0) & (self.targets >= 0)

    @cached_property
    def ignored(self) -> Bools:
        """Which rows are a source alone that is below the threshold."""
        is_weak: Bools = (self.named == NO_CLASS) & (self.confidences < self.threshold)
        return (self.targets < 0) & is_weak

    def ranking(self, size: int) -> Numbers:
        """Average precision. A false alarm is a negative, and a miss is never found."""
        guesses = self.guesses
        is_true = self.truths[guesses.owners] == guesses.classes
        each = average_precisions(
            guesses.classes, guesses.scores, is_true, tally(self.truths, size)
        )
        return Numbers({"map": defined_mean(each)}, {"map": each})

    def naming(self, size: int) -> Numbers:
        """How often the class that is named is the true one."""
        true, is_right = tally(self.truths, size), self.named == self.truths
        hits = tally(self.truths[is_right], size)
        return hit_rates("", hits, true, tally(self.named, size)) | Numbers({}, {"support": true})

    def accuracies(self, size: int) -> Numbers:
        """Having no class counts as a class, which is named when no other is."""
        guesses, kept = self.guesses, ~self.ignored
        own, truths = self.probabilities[guesses.owners], self.truths[guesses.owners]
        is_ahead = (guesses.scores > own) | ((guesses.scores == own) & (guesses.classes < truths))
        ahead = np.bincount(guesses.owners, is_ahead, guesses.count)
        is_right = self.named == self.truths
        is_near = (self.truths != NO_CLASS) & (ahead < _TOP) & (self.probabilities > 0)
        classes, count = self.truths[kept] + 1, np.count_nonzero(kept)
        recalls = ratio(tally(classes, size + 1, is_right[kept]), tally(classes, size + 1))
        return Numbers(
            {
                "accuracy": share(is_right[kept].sum(), count),
                "balanced_accuracy": defined_mean(recalls),
                f"top_{_TOP}_accuracy": share((is_right | is_near)[kept].sum(), count),
            }
        )

    def placing(self) -> Numbers:
        """How many events were paired, whatever their classes."""
        pairs = int(self.paired.sum())
        return Numbers(
            {
                "pairs": pairs,
                "false_alarms": int(((self.targets < 0) & ~self.ignored).sum()),
                "misses": int((self.sources < 0).sum()),
                "mean_affinity": share(self.affinities.sum(), pairs),
            }
        )

    def as_column(self, classes: list[str], paths: tuple[str, str], scores: Floats) -> Column:
        """The records of `match_columns`. `paths` are the fields of the targets and the sources."""
        flags = [self.ignored, self.paired, self.targets < 0]
        names = ("ignored", "matched", "false_positive")
        statuses = np.select(
            flags, list(map(STATUSES.index, names)), STATUSES.index("false_negative")
        )
        fields = {
            "confidence": build.numbers(self.confidences),
            "affinity": build.numbers(self.affinities),
            "score": build.numbers(scores),
            "status": build.coded_texts(statuses, STATUSES),
        }
        for side, path, indexes, labels in (
            ("source", paths[1], self.sources, self.guesses.top_classes()),
            ("target", paths[0], self.targets, self.truths),
        ):
            fields[f"{side}_field"] = build.coded_texts(np.where(indexes >= 0, 0, -1), [path])
            fields[f"{side}_index"] = build.numbers(indexes, indexes >= 0)
            fields[f"{side}_label"] = build.coded_texts(labels, classes)
        return build.records(fields, len(self.clips))
