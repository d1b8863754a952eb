"""The panoptic evaluator."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.evaluator import BatchSplitting, Evaluator, Metrics, with_subclass_measures
from truthset_evaluators.fields import Items, find_items, part_name
from truthset_evaluators.in_parts import checked, part_scorer
from truthset_evaluators.match_arrays import read_matches, take_or
from truthset_evaluators.measures.declared import AggregateMeasures, Measures, higher, lower
from truthset_evaluators.panoptic.matching import Segments, pair_segments
from truthset_evaluators.ratios import by_label, defined_mean, ratio, without_nan
from truthset_evaluators.resampling import MetricKey, Picker, Resampler, Tally
from truthset_native import FloatGrid, Floats, IntGrid
from truthset_schemas.annotation import Mask
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import listed
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.plot import BarPlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results, origins_of
from truthset_schemas.settings import Setting, validate_settings

_QUALITIES = ("pq", "sq", "rq")
_COUNTS = ("true_positives", "false_positives", "false_negatives")


class PanopticEvaluator(Evaluator):
    """Panoptic quality (PQ), and its factors segmentation quality and recognition quality.

    Each side holds a list of labelled masks that do not overlap. Pixels in no true mask are void.
    A true mask marked `crowd` or `ignore` is never matched or missed. Each sample's score is the PQ
    of all its classes together.

    Parameters
    ----------
    stuff
        The classes that are stuff, and not things. By default, those in the ground truth's field
        `stuff`. With neither, the metrics of things and of stuff are None.
    ground_truth_field, inference_field
        The field to score, dotted if it is nested. Needed only if several hold masks.
    """

    task = "panoptic"
    score_metric = "pq"
    batch_splitting: BatchSplitting = "across_machines"

    @validate_settings(stuff=Setting(str, "a list of class names", many=True, then=sorted))
    def __init__(
        self,
        *,
        stuff: Sequence[str] | None = None,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        self._settings: dict[str, Any] = {
            "stuff": stuff,
            "ground_truth_field": ground_truth_field,
            "inference_field": inference_field,
        }

    @AggregateMeasures
    def measures(self) -> Measures:
        """Return the definition and the direction of each metric."""
        measures = higher(_COUNTS[0]) | lower(*_COUNTS[1:])
        for name in _QUALITIES:
            measures |= higher(name, f"{name}_things", f"{name}_stuff", per_class=name)
        return measures

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        return dict(self._settings)

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Match one image's segments."""
        return self._match(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Match the segments of many images, and return a `BatchResult`."""
        return self._match(batch)

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return a copy that checks `stuff` against the classes of all parts."""
        return part_scorer(self)

    @with_subclass_measures()
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the means over all classes, over things and over stuff, and then the counts."""
        summary = _Summary.of(results)
        return without_nan(summary.overall(summary.by_class))

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the qualities and counts of each class that has a segment that is not ignored."""
        summary = _Summary.of(results)
        return by_label(summary.classes, summary.by_class)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return a bar for each class's PQ."""
        summary = _Summary.of(results)
        values = summary.by_class["pq"].tolist()
        return [BarPlot("PQ", "Class", "PQ", [*summary.classes], values)] if values else []

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a resampler that sums each class's counts in each draw."""
        return _Summary.of(results).resampler(metrics)

    def _match(self, batch: Batch) -> BatchResult:
        numbers: dict[str, int] = {}
        true, predicted = (
            Segments(self._items(batch, owner, option, origin.path), numbers)
            for owner, option, origin in zip(
                (batch.ground_truths, batch.inferences),
                ("ground_truth_field", "inference_field"),
                origins_of(batch),
                strict=True,
            )
        )
        crowd = true.items.numbers("crowd", False) | true.items.numbers("ignore", False)
        pairing = pair_segments(predicted, true, crowd)

        # A row for each prediction, and then for each true segment that is left.
        left = np.setdiff1d(np.arange(len(true.items)), pairing.targets)
        samples = np.append(predicted.items.samples, true.items.samples[left])
        order = np.argsort(samples, kind="stable")
        sources = np.append(np.arange(len(predicted.items)), np.full(len(left), -1))[order]
        targets = np.append(pairing.targets, left)[order]
        ious = np.append(pairing.ious, np.zeros(len(left)))[order]
        ignored = np.append(pairing.is_excused & (pairing.targets < 0), crowd[left])[order]
        source_classes = take_or(predicted.classes, sources)
        target_classes = take_or(true.classes, targets)
        samples, classes = samples[order], np.maximum(source_classes, target_classes)
        is_stuff = self._is_stuff(batch, list(numbers), samples, classes)
        matches = MatchColumns(
            source_field=predicted.items.path,
            source_index=take_or(predicted.items.indexes, sources),
            source_label=source_classes,
            target_field=true.items.path,
            target_index=take_or(true.items.indexes, targets),
            target_label=target_classes,
            label_names=list(numbers),
            affinity=ious,
            score=np.where(ignored, np.nan, ious),
            ignored=ignored,
            metrics={"is_stuff": [None] * len(ious) if is_stuff is None else is_stuff},
        )
        weights = np.where(ious > 0, 1, 0.5) * ~ignored
        scores = ratio(*(np.bincount(samples, values, len(batch)) for values in (ious, weights)))
        counts = np.bincount(samples, minlength=len(batch))
        check = functools.partial(_misnamed, self._settings["stuff"] or ())
        warnings = checked(self, [*numbers, *(batch.labels or ())], check)
        return BatchResult.from_arrays(
            batch, scores=scores, matches=matches, match_counts=counts, warnings=warnings
        )

    def _items(self, batch: Batch, owner: Column, option: str, file: str | None) -> Items:
        return find_items(
            owner,
            batch.sample_ids,
            [lambda layout: layout.is_of(Mask), lambda layout: bool(part_name(layout, Mask))],
            wanted="masks",
            name=self._settings[option],
            option=option,
            file=file,
        )

    def _is_stuff(self, batch: Batch, names: list[str], samples: Any, classes: Any) -> Any:
        """Return whether each match's class is stuff in its sample, or None if nothing says."""
        if (stuff := self._settings["stuff"]) is not None:
            return np.array([name in stuff for name in names], np.bool_)[classes]
        column = batch.ground_truths.fields().get("stuff")
        if column is None or column.layout.kind not in ("list", "tuple"):
            return None
        listed, offsets = column.items()
        if listed.layout.kind != "str":
            return None
        codes, values = arrays.codes_of(listed.array)
        numbers = {name: number for number, name in enumerate(names)}
        known = np.array([*(numbers.get(value, -1) for value in values), -1])[codes]
        keys = (arrays.owners_of(offsets) * len(names) + known)[known >= 0]
        return np.isin(samples * len(names) + classes, keys)


def _misnamed(stuff: Sequence[str], classes: Sequence[str]) -> list[str]:
    """A class of stuff need not occur, but one should, and none only in another spelling."""
    absent = [name for name in stuff if name not in classes]
    if len(absent) < len(stuff):
        spellings = {name.casefold() for name in classes}
        absent = [name for name in absent if name.casefold() in spellings]
    problem = f"stuff names {listed(absent)}, but the classes are {listed(sorted(set(classes)))}"
    return [f"{problem}. Each that it does not name is a thing"] if absent and classes else []


class _Summary:
    """Each class's matches are pooled over the samples, and its qualities are then averaged."""

    @classmethod
    def of(cls, results: Sequence[SampleEvaluation]) -> _Summary:
        subset = Results.of(results)
        return subset.cached(_Summary, lambda: cls(subset))

    def __init__(self, results: Results) -> None:
        whole = results.whole
        matches = whole.cached(read_matches, lambda: read_matches(whole))
        rows = whole.match_rows(results.rows)
        samples = np.repeat(np.arange(len(results)), np.diff(whole.match_offsets)[results.rows])
        counted = ~matches.has_kind("ignored")[rows]
        rows, samples = rows[counted], samples[counted]
        codes = np.maximum(matches.source_labels, matches.target_labels)[rows]
        self.classes = in_natural_order(matches.names[code] for code in np.unique(codes).tolist())
        positions = {name: position for position, name in enumerate(self.classes)}
        classes = np.array([positions.get(name, -1) for name in matches.names], np.int64)[codes]
        kinds = (matches.has_kind(kind) for kind in ("matched", "false_positive", "false_negative"))
        self._tallies = [
            Tally(samples, classes, len(self.classes), amounts[rows])
            for amounts in (matches.affinities, *kinds)
        ]
        self._groups: dict[str, Any] = {"": slice(None), "_things": [], "_stuff": []}
        metrics = whole.matches.fields().get("metrics")
        flags = None if metrics is None else metrics.fields().get("is_stuff")
        if flags is not None and flags.layout.kind == "bool":
            things, stuff = (
                np.bincount(classes, arrays.is_among(flags.array, flag)[rows], len(positions)) > 0
                for flag in (False, True)
            )
            self._groups |= {"_things": things & ~stuff, "_stuff": stuff}
        once = np.ones((1, len(results)), np.int64)
        self.by_class = _qualities(*(tally(once)[0] for tally in self._tallies))

    def overall(self, by_class: Mapping[str, NDArray[Any]]) -> dict[str, float]:
        means = {
            name + suffix: defined_mean(by_class[name][group])
            for suffix, group in self._groups.items()
            for name in _QUALITIES
        }
        return means | {name: int(by_class[name].sum()) for name in _COUNTS}

    def resampler(self, metrics: Sequence[MetricKey]) -> Resampler:
        pick = Picker(metrics, self.classes)

        def measure(*totals: Floats) -> FloatGrid:
            by_class = _qualities(*totals)
            return pick(1, self.overall(by_class), by_class)

        def draw(weights: IntGrid) -> FloatGrid:
            return np.vstack(list(map(measure, *(tally(weights) for tally in self._tallies))))

        return draw


def _qualities(ious: Floats, *counts: Floats) -> dict[str, NDArray[Any]]:
    """As in panopticapi, SQ is 0 for a class that occurs and is never matched."""
    hits, total = counts[0], counts[0] + (counts[1] + counts[2]) / 2
    sq = np.where(total > 0, np.nan_to_num(ratio(ious, hits)), np.nan)
    whole = {name: values.astype(np.int64) for name, values in zip(_COUNTS, counts, strict=True)}
    return {"pq": ratio(ious, total), "sq": sq, "rq": ratio(hits, total)} | whole
