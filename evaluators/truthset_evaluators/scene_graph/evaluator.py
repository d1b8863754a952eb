"""The scene graph evaluator."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from truthset_evaluators.evaluator import Evaluator, Metrics, settings_as_json
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.resampling import MetricKey, Resampler
from truthset_evaluators.scene_graph.functions import checked_threshold
from truthset_evaluators.scene_graph.graphs import Graphs, read_graphs
from truthset_evaluators.scene_graph.match_rows import match_rows
from truthset_evaluators.scene_graph.matching import Judgement
from truthset_evaluators.scene_graph.summary import Summary, measures_for
from truthset_native import Ints
from truthset_schemas.columns import arrays, build
from truthset_schemas.errors import InputError, checked_count, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import BarPlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results, batch_of_one

_OWNER = "SceneGraphEvaluator"


@dataclass(frozen=True)
class _Settings:
    k: tuple[int, ...]
    relative_k: tuple[float, ...]
    iou_threshold: float
    graph_constraint: bool
    geometry: str | None
    ground_truth_field: str | None
    inference_field: str | None


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


class SceneGraphEvaluator(Evaluator):
    """Recall and mean recall of ranked triplets, instance recall and predicate rank, as in SGBench.

    Parameters
    ----------
    k
        How many triplets of an image count. The score is `R@50`, or else that of the largest.
    relative_k
        The same, as multiples of an image's number of true triplets.
    iou_threshold
        The least IoU at which a predicted instance is a true one.
    graph_constraint
        Whether only the first predicate for a matched pair can be right. Published numbers do not
        enforce that, so by default further ones count, with a warning.
    geometry
        `box` or `mask`. By default, masks if both sides have them.
    ground_truth_field, inference_field
        The field of the relations. Needed only if several could be meant.
    """

    task = "scene-graph"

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
        counts = sorted({checked_count(f"{_OWNER}: k", one) for one in _several(k) or [k]})
        factors = _several(relative_k)
        if not all(isinstance(one, int | float) and 0 < one < np.inf for one in factors):
            raise InputError(
                f"{_OWNER}: relative_k cannot be {shown(relative_k)}: it takes numbers above 0"
            )
        if geometry not in (None, "box", "mask"):
            raise InputError(
                f"{_OWNER}: geometry cannot be {shown(geometry)}: it takes 'box' or 'mask'"
            )
        self.score_metric = f"R@{50 if 50 in counts else counts[-1]}"
        self._settings = _Settings(
            tuple(counts),
            tuple(sorted(set(map(float, factors)))),
            checked_threshold(f"{_OWNER}: iou_threshold", iou_threshold),
            bool(graph_constraint),
            geometry,
            ground_truth_field,
            inference_field,
        )

    @AggregateMeasures
    def measures(self) -> Measures:
        """The definition and the direction of each metric."""
        return measures_for(self._settings.k + self._settings.relative_k)

    def _fixed_settings(self) -> Mapping[str, Any]:
        return settings_as_json(self._settings)

    def make_resampler(self, results: Results, wanted: Sequence[MetricKey]) -> Resampler:
        return self._summary(results.whole).resampler(results.rows, wanted)

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Score one image."""
        return self._judge(batch_of_one(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Score many images, without making an object for any triplet."""
        return self._judge(batch)

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """The recalls, and the number of `predicates` that the mean recalls are over."""
        subset = Results.of(results)
        numbers = self._summary(subset.whole).overall(subset.rows) if len(subset) else {}
        return self._with_measures(numbers, results)

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """The numbers of each predicate that is true somewhere."""
        subset = Results.of(results)
        return self._summary(subset.whole).per_predicate(subset.rows) if len(subset) else {}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Each predicate's recall, the most frequent first."""
        each, name = self.aggregate_labels(results), str(self.score_metric)
        labels: list[Any] = sorted(each, key=lambda label: -(each[label]["support"] or 0))
        values = [each[label][name] for label in labels]
        return [BarPlot("Recall by predicate", "Predicate", name, labels, values)] if labels else []

    def _judge(self, batch: Batch) -> BatchResult:
        settings = self._settings
        graphs = read_graphs(batch, settings.ground_truth_field, settings.inference_field)
        partners, overlaps = graphs.matched(settings.geometry, settings.iou_threshold)
        judged = Judgement(graphs, partners, settings.graph_constraint)
        summary, warnings = Summary(judged, settings.k + settings.relative_k), []
        if not settings.graph_constraint and (extra := int(judged.is_extra_guess.sum())):
            warnings.append(
                f"{extra:,} of {len(graphs.found.items):,} triplets give a matched pair a further "
                "predicate, against the graph constraint. They count, as in published numbers: to "
                "void them, pass graph_constraint=True (--graph-constraint)"
            )
        metrics = {name: build.numbers(values) for name, values in summary.per_image().items()}
        scores, records = metrics[str(self.score_metric)], build.records(metrics, len(batch))
        results = BatchResult(batch, scores, records, *match_rows(judged, overlaps), warnings)
        results.memo[settings] = summary
        return results

    def _summary(self, whole: BatchResult) -> Summary:
        settings = self._settings
        if settings not in whole.memo:
            graphs = read_graphs(whole.batch, settings.ground_truth_field, settings.inference_field)
            judged = Judgement(graphs, _stored_partners(whole, graphs), settings.graph_constraint)
            whole.memo[settings] = Summary(judged, settings.k + settings.relative_k)
        summary: Summary = whole.memo[settings]
        return summary


def _stored_partners(whole: BatchResult, graphs: Graphs) -> Ints:
    """Each predicted instance's true one, as it was matched earlier."""
    fields, images = whole.matches.fields(), arrays.owners_of(whole.match_offsets)
    sources, targets = (
        arrays.to_numpy(fields[f"{side}_index"].array, -1) for side in ("source", "target")
    )
    is_instance = arrays.is_among(fields["source_field"].array, graphs.found_instances.path)
    kept, partners = is_instance & (targets >= 0), np.full(len(graphs.found_instances), -1)
    rows = graphs.found_instances.offsets[images[kept]] + sources[kept]
    partners[rows] = graphs.true_instances.offsets[images[kept]] + targets[kept]
    return partners
