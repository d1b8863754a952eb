"""The novelty evaluator."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.evaluator import Evaluator, Metrics, with_subclass_measures
from truthset_evaluators.measures.declared import AggregateMeasures, Measures, higher, lower
from truthset_evaluators.novelty.outcomes import Outcomes, outcomes_of
from truthset_evaluators.novelty.ranking import NO_RANK
from truthset_evaluators.novelty.summary import TOP_K, summarize
from truthset_native import Ints
from truthset_schemas.columns import arrays
from truthset_schemas.errors import ParameterError, counted, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.match_columns import MatchColumns
from truthset_schemas.plot import Curve, CurvePlot, Plot
from truthset_schemas.results import Batch, BatchResult, Results
from truthset_schemas.settings import COUNT, validate_settings


class NoveltyEvaluator(Evaluator):
    """SAIL-ON's metrics of how soon an agent detects novelty, and how well it classifies after.

    The samples are a stream, in the order of their test case. The types are `truthset.formats`'
    `NoveltySample`, `NoveltyGroundTruth` and `NoveltyInference`, or any with fields of those names.
    A metric's name joins SAIL-ON's two keys, as in `m_acc/full_top1`. Of tied scores, the lowest
    column wins. An invalid setting raises `TruthsetError`.

    Parameters
    ----------
    unknown_column
        The column of a classification file that means "unknown". The id is column 0, so class `c`
        is column `c + 1`. By default the ground truth's `unknown_column`, or else the last.
    baseline
        A baseline agent's evaluation on the same test, or its metrics. It adds `m_nrp`.
    """

    task = "novelty"
    score_metric = "m_acc/full_top1"
    batch_splitting = "never"

    @validate_settings(unknown_column=COUNT)
    def __init__(self, *, unknown_column: int | None = None, baseline: Any = None) -> None:
        self._unknown_column = unknown_column
        self._baseline = None if baseline is None else _baseline_accuracy(baseline)

    @AggregateMeasures
    def measures(self) -> Measures:
        """The direction of each family of metrics. Later patterns take precedence."""
        errors = [
            f"{family}{kind}_*"
            for family in ("m_ndp*/", "m_acc_failed/*_")
            for kind in ("FP", "FN")
        ]
        delays = "m_num/*", "m_num_stats/P_indx_*", "m_is_cdt_and_is_early/Is Early"
        lower_is_better = lower(*errors, *delays, "m_acc/*_std_*", "rank")
        return higher("m_*/*", "nmi", "nmi_samples", "unknown_score", "cluster") | lower_is_better

    def required_configuration(self) -> Mapping[str, Any]:
        """Return every setting, with its default filled in."""
        return {"unknown_column": self._unknown_column, "baseline": self._baseline}

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Return one sample's result. It scores 1 if its class has the top score, or else 0."""
        return self._evaluate(Batch.from_sample(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Return the results of many samples, without creating an object for any."""
        return self._evaluate(batch)

    @with_subclass_measures(not_averaged=("rank", "unknown_score", "cluster"))
    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Return every metric. A slice is a stream of its own, so positions count within it."""
        return summarize(self._outcomes(results), self._baseline) if len(results) else {}

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Return plots of novelty and accuracy over the rounds."""
        return _plots(self._outcomes(results)) if len(results) else []

    def _evaluate(self, batch: Batch) -> BatchResult:
        outcomes = outcomes_of(batch, self._unknown_column)
        ranks, metrics = outcomes.ranks, {}
        if ranks is not None:
            metrics["rank"] = arrays.to_arrow(ranks, ranks != NO_RANK)
        if outcomes.unknown is not None:
            metrics["unknown_score"] = outcomes.unknown
        if (characterized := outcomes.clusters >= 0).any():
            metrics["cluster"] = arrays.to_arrow(outcomes.clusters, characterized)
        results = BatchResult.from_arrays(
            batch,
            scores=None if ranks is None else ranks == 1,
            metrics=metrics,
            matches=functools.partial(_matches, outcomes),
            match_counts=np.full(len(batch), ranks is not None),
            warnings=_warnings(outcomes),
        )
        results.cached((Outcomes, self._unknown_column), lambda: outcomes)
        return results

    def _outcomes(self, results: Sequence[SampleEvaluation]) -> Outcomes:
        subset, column = Results.of(results), self._unknown_column
        whole = subset.whole
        outcomes = whole.cached((Outcomes, column), lambda: outcomes_of(whole.batch, column))
        return outcomes if subset.is_whole else outcomes.take(subset.rows)


def _baseline_accuracy(baseline: Any) -> dict[str, float | None]:
    metrics, names = getattr(baseline, "metrics", baseline), [f"m_acc/pre_top{k}" for k in TOP_K]
    if not isinstance(metrics, Mapping) or not all(
        isinstance(metrics.get(name, ""), int | float | None) for name in names
    ):
        problem = (
            f"cannot be {shown(baseline)}: it takes a novelty evaluation that has classification, "
            f"or a dict with {' and '.join(names)}"
        )
        raise ParameterError("baseline", problem, "NoveltyEvaluator")
    return {name: metrics[name] for name in names}


def _warnings(outcomes: Outcomes) -> list[str]:
    if outcomes.ranks is None or outcomes.labels is None:
        return []
    # A negative label is SAIL-ON's way to say that a novel class has no column.
    unscored = outcomes.labels[(outcomes.ranks == NO_RANK) & (outcomes.labels >= 0)]
    if not len(unscored):
        return []
    return [
        f"the classification has no score for the true class of "
        f"{counted(len(unscored), 'sample')}, which count as wrong: "
        f"the classes go up to {unscored.max()}, counted from 0"
    ]


def _matches(outcomes: Outcomes) -> MatchColumns:
    """A match for each sample, between its top-scoring class and its true class."""
    labels, predicted = outcomes.labels, outcomes.predicted
    if labels is None or predicted is None:
        return MatchColumns(affinity=[], source_value=np.zeros(0, np.int64))
    return MatchColumns(
        source_value=predicted,  # The class is in no field of the inference, only its score.
        source_label=_as_text(predicted),
        target_field="label",
        target_index=np.zeros(len(labels), np.int64),
        target_label=_as_text(labels),
        confidence=outcomes.confidence,
        affinity=np.ones(len(labels)),
        score=predicted == labels,
    )


def _as_text(classes: Ints) -> Any:
    unique, codes = np.unique(classes, return_inverse=True)
    return arrays.coded_text(codes, list(map(str, unique.tolist())))


def _plots(outcomes: Outcomes) -> list[Plot]:
    """Plot the agent's novelty scores against the truth, and its accuracy."""
    if outcomes.rounds is None:
        return []
    rounds, inverse, sizes = np.unique(outcomes.rounds, return_inverse=True, return_counts=True)

    def plot(title: str, y_label: str, series: dict[str, NDArray[Any] | None]) -> Plot:
        curves = [
            Curve(rounds.tolist(), (np.bincount(inverse, values) / sizes).tolist(), label)
            for label, values in series.items()
            if values is not None
        ]
        return CurvePlot(title, "Round", y_label, curves)

    novelty = {
        "World changed (agent)": outcomes.detection,
        "Unknown class (agent)": outcomes.unknown,
        "Novel (truth)": outcomes.novel,
    }
    plots = [plot("Novelty over rounds", "Mean novelty score", novelty)]
    if (ranks := outcomes.ranks) is not None:
        accuracy: dict[str, NDArray[Any] | None] = {f"Top {k}": ranks <= k for k in TOP_K}
        plots.append(plot("Accuracy over rounds", "Accuracy", accuracy))
    return plots
