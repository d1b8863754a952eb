"""A MAITE metric as an evaluator."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from truthset._core.results.evaluators import aggregation_code
from truthset.maite._labels import (
    Labels,
    Names,
    add_missing_labels,
    as_index2label,
    id_of,
    index2label_of,
)
from truthset.maite._objects import metadata_of
from truthset.maite._sources import source_of
from truthset.maite._tracking.streams import has_tracks, video_metadata
from truthset.maite._tracking.targets import video_sources
from truthset_evaluators.code_hash import Code
from truthset_evaluators.evaluator import Evaluator, Metrics
from truthset_schemas.errors import UsageError, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plain import as_array
from truthset_schemas.results import Batch, Results

_ByLabel = Mapping[str, Metrics]
_BATCH_SIZE = 64
_LONGEST_VECTOR = 1000
_ONE_AT_A_TIME = threading.RLock()  # A metric has state.


class MetricEvaluator(Evaluator):
    """Resets the metric and runs it again for each subset of the samples."""

    batch_splitting = "never"  # There is no work to share, and a metric may not be picklable.

    def __init__(self, metric: Any, names: Names | None, return_key: str | None) -> None:
        self.metric, self._names = metric, names
        self.task = id_of(metric, type(metric).__name__)
        self.score_metric = return_key
        self.configuration = {"metric": self.task, "index2label": names}

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """An empty result, since a MAITE metric has no result for one datum."""
        return SampleResult()

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """The metric's numbers. Those within a dict or an array are named `outer.inner`."""
        return self._computed(results)[0]

    def aggregate_labels(self, results: Sequence[SampleEvaluation]) -> Mapping[str, Metrics]:
        """The numbers of a metric that has CheckMAITE's per-class form."""
        return self._computed(results)[1]

    def _computed(self, results: Sequence[SampleEvaluation]) -> tuple[Metrics, _ByLabel]:
        subset = Results.of(results)
        return subset.cached(self, lambda: self._run(subset) if len(subset) else ({}, {}))

    def _run(self, subset: Results) -> tuple[Metrics, _ByLabel]:
        batch = subset.whole.batch
        true, predicted, names = subset.whole.cached(self, lambda: self._sources(batch))
        with _ONE_AT_A_TIME:
            self.metric.reset()
            for start in range(0, len(subset), _BATCH_SIZE):
                rows = subset.rows[start : start + _BATCH_SIZE]
                samples, truths = batch.samples.values_at(rows), batch.ground_truths.values_at(rows)
                metadata = [
                    metadata_of(sample, batch.sample_ids[row], truth, true.paths)
                    | (video_metadata(sample) if true.task == "tracking" else {})
                    for sample, truth, row in zip(samples, truths, rows.tolist(), strict=True)
                ]
                targets = (list(map(side.target, rows.tolist())) for side in (predicted, true))
                self.metric.update(*targets, metadata)
            computed = self.metric.compute()
        if not isinstance(computed, Mapping):
            raise UsageError(f"the metric {self.task!r} must compute a dict, not {shown(computed)}")
        metrics, labels = dict(_flattened(computed, "")), {}
        if metrics.pop("per_class_flag", None) is not None:
            for number in filter(lambda number: str(number) in metrics, list(names)):
                labels[names[number]] = {self.score_metric or "value": metrics.pop(str(number))}
        return metrics, labels

    def _sources(self, batch: Batch) -> tuple[Any, Any, Names]:
        if has_tracks(batch):
            return video_sources(batch, self._names)
        true = source_of(batch.ground_truths, batch.sample_ids, predicted=False)
        predicted = source_of(batch.inferences, batch.sample_ids, predicted=True, task=true.task)
        names = self._names or add_missing_labels(
            as_index2label(batch.label_names), [*true.labels, *predicted.labels]
        )
        true.number_by(names)
        predicted.number_by(names)
        return true, predicted, names


@aggregation_code.register
def _(evaluator: MetricEvaluator) -> str:
    return Code(evaluator, "aggregate", "aggregate_labels", base=MetricEvaluator).hash()


def _flattened(values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, float | None]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is None:
            yield f"{prefix}{key}", None
        elif (array := as_array(value)).dtype.kind in "biuf":
            if array.size == 1:
                yield f"{prefix}{key}", array.item()
            elif array.ndim == 1 and len(array) <= _LONGEST_VECTOR:
                yield from _flattened(dict(enumerate(array.tolist())), f"{prefix}{key}.")


def from_metric(
    metric: Any, *, index2label: Labels | None = None, return_key: str | None = None
) -> Evaluator:
    """Return a MAITE metric as an evaluator, so that `where` and `by` give its value on any slice.

    Parameters
    ----------
    index2label
        The class numbers that the metric is given. By default, the test case's.
    return_key
        The result that is the evaluation's `score`. By default, the metric's own `return_key`.

    Raises
    ------
    TruthsetError
        If the metric lacks `reset`, `update` or `compute`.
    """
    methods = (getattr(metric, name, None) for name in ("reset", "update", "compute"))
    if isinstance(metric, type) or not all(map(callable, methods)):
        raise UsageError(
            f"from_metric takes a MAITE metric, with reset, update and compute, not {shown(metric)}"
        )
    return_key = return_key or getattr(metric, "return_key", None)
    return MetricEvaluator(metric, index2label_of(index2label), return_key)
