"""Decides whether a lower or a higher value of a metric is better."""

from __future__ import annotations

import re
from typing import NamedTuple

from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._metrics import SAMPLE_PREFIX, SCORE, aggregator_of, measure_of, metric_names
from truthset_evaluators.measures.definitions import Computed, Measure, inputs_of
from truthset_schemas.errors import ParameterError, shown

_LOWER_IS_BETTER = re.compile(
    "(error|err|loss|false|miss|mistake|failure|wrong|incorrect|substitution|deletion|insertion"
    "|rank|prank|distance|deviation|cost|latency|perplexity|brier|logloss"
    "|switch|fragmentation|lost)(s|es|ed)?"
    "|fp|fn|fpr|fnr|fmr|fnmr|eer|ece|mae|mape|mse|rmse|nll|wer|cer"
)
# These words override the others, as in `recall_at_fpr` and `mean_reciprocal_rank`.
_HIGHER_IS_BETTER = {"accuracy", "precision", "recall", "tpr", "reciprocal", "correlation"}


class Direction(NamedTuple):
    """A metric's direction. There is a warning if it was guessed."""

    lower_is_better: bool
    warnings: list[str]


def direction_of(name: str, stated: bool | None, *evaluations: Evaluation) -> Direction:
    """Return the stated direction, or else the first declared one, or else a guess."""
    if stated is not None and not isinstance(stated, bool):
        raise ParameterError(
            "lower_is_better", f"cannot be {shown(stated)}: it takes True or False"
        )
    for known in (stated, *(_declared(evaluation, name) for evaluation in evaluations)):
        if known is not None:
            return Direction(known, [])
    is_lower, bare_name = guess_lower_is_better(name), name.removeprefix(SAMPLE_PREFIX)
    measure = measure_of(evaluations[0], bare_name)
    if measure is None or isinstance(measure, Computed):
        info = run_of(evaluations[0])[0].info
        is_computed = "aggregate" in info.aggregation.overrides and bare_name == name
        call = "Computed(" if info.workflow is not None or is_computed else f"Mean({bare_name!r}, "
    else:
        call = f"{type(measure).__name__}(" + "".join(f"{arg!r}, " for arg in inputs_of(measure))
    warning = (
        f"{name!r} has no declared direction, so {'lower' if is_lower else 'higher'} is assumed to "
        f"be better, going by its name. Declare it in the evaluator, as in measures = "
        f"{{{bare_name!r}: {call}lower_is_better=...)}}, or state it with lower_is_better "
        "(--lower-is-better or --higher-is-better)"
    )
    return Direction(is_lower, [warning])


def _declared(evaluation: Evaluation, name: str) -> bool | None:
    measure = measure_of(evaluation, name)
    if measure is None and name not in metric_names(evaluation):
        if name == SCORE:
            return False  # A sample's score is higher-is-better by definition.
        if name.startswith(SAMPLE_PREFIX):
            measure = _measure_over(evaluation, name.removeprefix(SAMPLE_PREFIX))
    return None if measure is None else measure.lower_is_better


def _measure_over(evaluation: Evaluation, metric: str) -> Measure | None:
    """Return a measure that increases with a per-sample metric, or else one of the same name."""
    declared = aggregator_of(evaluation).declared.values()
    for measure in declared:
        if inputs_of(measure)[:1] == [metric] and measure.lower_is_better is not None:
            return measure
    return measure_of(evaluation, metric)


def guess_lower_is_better(name: str) -> bool:
    """Guess from the words in a metric's name, such as `error` or `loss`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    return any(map(_LOWER_IS_BETTER.fullmatch, words)) and not _HIGHER_IS_BETTER.intersection(words)
