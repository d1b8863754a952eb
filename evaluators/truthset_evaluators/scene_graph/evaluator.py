"""The scene graph evaluator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np

from truthset_evaluators.error_analysis import ErrorAnalysis
from truthset_evaluators.evaluator import (
    Evaluator,
    Metrics,
    settings_as_json,
    with_subclass_measures,
)
from truthset_evaluators.in_parts import checked, part_scorer
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.resampling import MetricKey, Resampler
from truthset_evaluators.scene_graph.error_analysis import SceneGraphErrorAnalysis
from truthset_evaluators.scene_graph.graphs import Graphs, read_graphs
from truthset_evaluators.scene_graph.matches import TripletMatches, match_columns
from truthset_evaluators.scene_graph.summary import Summary, measures_for
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import option
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import BarPlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import Setting, one_of, validate_settings


def _not_empty(values: tuple[int, ...]) -> tuple[int, ...]:
    if not values:
        raise ValueError
    return values


_K = Setting(int, "one or more whole numbers from 1 up", many=True, then=_not_empty, ge=1)
_IOU = Setting(float, "a number from 0 to 1", ge=0, le=1, bools=True)
_RELATIVE_K = Setting(float, "numbers above 0", many=True, bools=True, gt=0, allow_inf_nan=False)


@dataclass(frozen=True)
class _Settings:
    k: tuple[int, ...]
    relative_k: tuple[float, ...]
    iou_threshold: float
    graph_constraint: bool
    geometry: str | None
    ground_truth_field: str | None
    inference_field: str | None


class SceneGraphEvaluator(Evaluator):
    """Recall and mean recall of ranked triplets, instance recall and predicate rank, as in SGBench.

    An invalid setting raises `TruthsetError`.

    Parameters
    ----------
    k
        How many top triplets of each image count. The score is `R@50`, or else `R@` the largest k.
    relative_k
        The same, as multiples of an image's number of true triplets.
    iou_threshold
        The minimum IoU at which a predicted instance matches a true one.
    graph_constraint
        If True, only the first predicate for a matched pair can be correct. Published results do
        not enforce this, so by default the others count too, with a warning.
    geometry
        `box` or `mask`. By default, masks if both sides have them.
    ground_truth_field, inference_field
        The field that holds the relations. Needed only if several fields qualify.

    Examples
    --------
    >>> SceneGraphEvaluator(k=[10, 20]).score_metric
    'R@20'
    """

    task = "scene-graph"
    batch_splitting = "never"

    @validate_settings(
        k=_K, relative_k=_RELATIVE_K, iou_threshold=_IOU, geometry=one_of("box", "mask")
    )
    def __init__(
        self,
        *,
        k: int | Sequence[int] = (20, 50, 100),
        relative_k: float | Sequence[float] = (1.0, 2.0, 10.0),
        iou_threshold: float = 0.5,
        graph_constraint: bool = False,
        geometry: Literal["box", "mask"] | None = None,
        ground_truth_field: str | None = None,
        inference_field: str | None = None,
    ) -> None:
        ks, factors = cast(Sequence[int], k), cast(Sequence[float], relative_k)
        self.score_metric = f"R@{50 if 50 in ks else max(ks)}"
        self._settings = _Settings(
            tuple(sorted(set(ks))),
            tuple(sorted(set(factors))),
            iou_threshold,
            bool(graph_constraint),
            geometry,
            ground_truth_field,
            inference_field,
        )

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return measures_for(self._settings.k + self._settings.relative_k)

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        return settings_as_json(self._settings)

    def make_resampler(self, results: Results, metrics: Sequence[MetricKey]) -> Resampler:
        """Return a resampler that computes only what the requested metrics need."""
        return self._summary(results.whole).resampler(results.rows, metrics)

    def explain_errors(self, results: Results) -> ErrorAnalysis:
        """Return an analysis in which only the true triplets count, at the k of the score."""
        ks = self._settings.k
        scored = (k for k in ks if str(self.score_metric).endswith(f"@{k}"))
        return SceneGraphErrorAnalysis(results, next(scored, max(ks)))

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Return the matches, score and metrics of one image."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Return the results of many images, without creating an object for any triplet."""
        return self._evaluate(batch)

    def for_parts(self, batch: Batch) -> Evaluator:
        """Return a copy that warns of the graph constraint once, for all parts."""
        return part_scorer(self)

    @with_subclass_measures()
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return the recalls, and the number of `predicates` that the mean recalls average."""
        subset = Results.of(results)
        return self._summary(subset.whole).overall(subset.rows) if len(subset) else {}

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """Return the metrics of each predicate that occurs in the ground truth."""
        subset = Results.of(results)
        return self._summary(subset.whole).per_predicate(subset.rows) if len(subset) else {}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return a bar plot of each predicate's recall, with the most frequent first."""
        metrics, name = self.aggregate_labels(results), str(self.score_metric)
        labels: list[Any] = sorted(metrics, key=lambda label: -(metrics[label]["support"] or 0))
        values = [metrics[label][name] for label in labels]
        return [BarPlot("Recall by predicate", "Predicate", name, labels, values)] if labels else []

    def _evaluate(self, batch: Batch) -> BatchResult:
        settings = self._settings
        graphs = read_graphs(batch, settings.ground_truth_field, settings.inference_field)
        pred2gt, ious = graphs.match_instances(settings.geometry, settings.iou_threshold)
        matches = TripletMatches(graphs, pred2gt, settings.graph_constraint)
        summary, warnings = Summary(matches, settings.k + settings.relative_k), []
        if not settings.graph_constraint:
            extra = int(matches.breaks_constraint().sum()), len(graphs.predicted.items)
            warnings = checked(self, [extra], _constraint_warnings)
        metrics, (columns, counts) = summary.per_image(), match_columns(matches, ious)
        results = BatchResult.from_arrays(
            batch,
            scores=metrics[str(self.score_metric)],
            metrics=metrics,
            matches=columns,
            match_counts=counts,
            warnings=warnings,
        )
        results.cached(settings, lambda: summary)
        return results

    def _summary(self, whole: BatchResult) -> Summary:
        settings = self._settings

        def from_stored() -> Summary:
            graphs = read_graphs(whole.batch, settings.ground_truth_field, settings.inference_field)
            pred2gt = _stored_pred2gt(whole, graphs)
            matches = TripletMatches(graphs, pred2gt, settings.graph_constraint)
            return Summary(matches, settings.k + settings.relative_k)

        return whole.cached(settings, from_stored)


def _constraint_warnings(counts: Sequence[tuple[int, int]]) -> list[str]:
    """Each pair of counts is of the triplets that break the constraint, and of all triplets."""
    extra, total = map(sum, zip(*counts, strict=True))
    warning = (
        f"{extra:,} of {total:,} triplets give a matched pair a second predicate, against the "
        "graph constraint. They count, as in published results: to exclude them, set "
        f"{option('graph_constraint')}"
    )
    return [warning] if extra else []


def _stored_pred2gt(whole: BatchResult, graphs: Graphs) -> Ints:
    """The true instance of each predicted one, or -1, read from stored matches."""
    fields, images = whole.matches.fields(), arrays.owners_of(whole.match_offsets)
    sources, targets = (
        arrays.to_numpy(fields[f"{side}_index"].array, -1) for side in ("source", "target")
    )
    predicted, true = graphs.predicted_instances, graphs.true_instances
    kept = arrays.is_among(fields["source_field"].array, predicted.path) & (targets >= 0)
    pred2gt, images = np.full(len(predicted), -1), images[kept]
    pred2gt[predicted.offsets[images] + sources[kept]] = true.offsets[images] + targets[kept]
    return pred2gt
