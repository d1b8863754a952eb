"""The novelty evaluator."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truthset_evaluators.evaluator import Evaluator, Metrics
from truthset_evaluators.measures.declared import AggregateMeasures, Measures
from truthset_evaluators.measures.shorthand import higher, lower
from truthset_evaluators.novelty.outcomes import Outcomes, outcomes_of
from truthset_evaluators.novelty.plots import plots_of
from truthset_evaluators.novelty.ranking import NO_RANK
from truthset_evaluators.novelty.summary import TOP_K, summarize
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, checked_count, counted, shown
from truthset_schemas.match import SampleEvaluation, SampleResult
from truthset_schemas.plot import Plot
from truthset_schemas.results import Batch, BatchResult, Results, batch_of_one


class NoveltyEvaluator(Evaluator):
    """SAIL-ON's metrics of how soon an agent detects novelty, and how well it classifies after.

    The samples are a stream, in the order of their test case. The types are `truthset.formats`'
    `NoveltySample`, `NoveltyGroundTruth` and `NoveltyInference`, or any with fields of those names.
    A metric's name joins SAIL-ON's two keys, as in `m_acc/full_top1`. Of tied scores, the lowest
    column wins.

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
    _sample_metrics = ("rank", "unknown_score", "cluster")

    def __init__(self, *, unknown_column: int | None = None, baseline: Any = None) -> None:
        if unknown_column is not None:
            unknown_column = checked_count("NoveltyEvaluator: unknown_column", unknown_column)
        self._unknown_column = unknown_column
        self._baseline = None if baseline is None else _baseline_accuracy(baseline)

    @AggregateMeasures
    def measures(self) -> Measures:
        """The direction of each family of metrics. Those that are listed later take precedence."""
        errors = [
            f"{family}{kind}_*"
            for family in ("m_ndp*/", "m_acc_failed/*_")
            for kind in ("FP", "FN")
        ]
        delays = "m_num/*", "m_num_stats/P_indx_*", "m_is_cdt_and_is_early/Is Early"
        unwanted = lower(*errors, *delays, "m_acc/*_std_*", "rank")
        return higher("m_*/*", "nmi", "nmi_samples", "unknown_score", "cluster") | unwanted

    def _fixed_settings(self) -> Mapping[str, Any]:
        return {"unknown_column": self._unknown_column, "baseline": self._baseline}

    def evaluate_sample(self, sample: Any, ground_truth: Any, inference: Any) -> SampleResult:
        """Score one sample: 1 if its class has the highest score, and otherwise 0."""
        return self._judge(batch_of_one(sample, ground_truth, inference))[0]

    def evaluate_batch(self, batch: Batch) -> Sequence[SampleResult]:
        """Score many samples, without making an object for any."""
        return self._judge(batch)

    def aggregate(self, results: Sequence[SampleEvaluation]) -> Metrics:
        """Every metric. A slice is scored as a stream of its own, so positions count within it."""
        numbers = summarize(self._outcomes(results), self._baseline) if len(results) else {}
        return self._with_measures(numbers, results)

    def plots(self, results: Sequence[SampleEvaluation]) -> Sequence[Plot]:
        """Novelty and accuracy over the rounds."""
        return plots_of(self._outcomes(results)) if len(results) else []

    @property
    def _key(self) -> tuple[str, int | None]:
        return "novelty", self._unknown_column

    def _judge(self, batch: Batch) -> BatchResult:
        outcomes, count = outcomes_of(batch, self._unknown_column), len(batch)
        ranks, metrics = outcomes.ranks, {}
        if ranks is not None:
            metrics["rank"] = build.numbers(ranks, ranks != NO_RANK)
        if outcomes.unknown is not None:
            metrics["unknown_score"] = build.numbers(outcomes.unknown)
        if (characterized := outcomes.clusters >= 0).any():
            metrics["cluster"] = build.numbers(outcomes.clusters, characterized)
        results = BatchResult(
            batch,
            build.numbers(np.full(count, np.nan) if ranks is None else (ranks == 1) * 1.0),
            build.records(metrics, count),
            arrays.offsets_of(np.full(count, ranks is not None)),
            functools.partial(_matches, outcomes),
            _warnings(outcomes),
        )
        results.memo[self._key] = outcomes
        return results

    def _outcomes(self, results: Sequence[SampleEvaluation]) -> Outcomes:
        subset = Results.of(results)
        whole = subset.whole
        if self._key not in whole.memo:
            whole.memo[self._key] = outcomes_of(whole.batch, self._unknown_column)
        outcomes: Outcomes = whole.memo[self._key]
        return outcomes if subset.is_whole else outcomes.take(subset.rows)


def _baseline_accuracy(baseline: Any) -> dict[str, float | None]:
    metrics, names = getattr(baseline, "metrics", baseline), [f"m_acc/pre_top{k}" for k in TOP_K]
    if not isinstance(metrics, Mapping) or not all(
        isinstance(metrics.get(name, ""), int | float | None) for name in names
    ):
        raise InputError(
            f"NoveltyEvaluator: baseline cannot be {shown(baseline)}: it takes a novelty "
            f"evaluation that has classification, or a dict with {' and '.join(names)}"
        )
    return {name: metrics[name] for name in names}


def _warnings(outcomes: Outcomes) -> list[str]:
    if outcomes.ranks is None or outcomes.labels is None:
        return []
    # A negative label is SAIL-ON's way to say that a novel class has no column.
    beyond = outcomes.labels[(outcomes.ranks == NO_RANK) & (outcomes.labels >= 0)]
    if not len(beyond):
        return []
    return [
        f"the classification has no score for the true class of {counted(len(beyond), 'sample')}, "
        f"which count as wrong: the classes go up to {beyond.max()}, counted from 0"
    ]


def _matches(outcomes: Outcomes) -> Column:
    """A match for each sample, of its highest class with its true one."""
    labels, predicted, confidence = outcomes.labels, outcomes.predicted, outcomes.confidence
    if labels is None or predicted is None or confidence is None:
        labels = predicted = np.zeros(0, np.int64)
        confidence = np.zeros(0)
    zeros = np.zeros(len(labels), np.int64)
    fields = {
        "source_field": build.coded_texts(zeros - 1, []),  # Only its score implies the class.
        "source_index": build.numbers(zeros, zeros > 0),
        "source_value": build.numbers(predicted),
        "target_field": build.coded_texts(zeros, ["label"]),
        "target_index": build.numbers(zeros),
        "confidence": build.numbers(confidence),
        "affinity": build.numbers(zeros + 1.0),
        "score": build.numbers((predicted == labels) * 1.0),
        "status": build.coded_texts(zeros, ["matched"]),
    }
    for side, classes in ("source", predicted), ("target", labels):
        distinct, codes = np.unique(classes, return_inverse=True)
        fields[f"{side}_label"] = build.coded_texts(codes, list(map(str, distinct.tolist())))
    return build.records(fields, len(labels))
