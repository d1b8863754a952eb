"""Which way a metric is better: as the user says, as its evaluator declares, or by a guess."""

from __future__ import annotations

import re
from typing import NamedTuple

from truthset._core.results.evaluation import Evaluation, run_of
from truthset.analysis._measuring import OF_SAMPLES, SCORE, aggregator_of, measure_of, metric_names
from truthset_evaluators.measures.definitions import Computed, Measure, inputs_of
from truthset_schemas.errors import InputError, shown

_UNWANTED = re.compile(
    "(error|err|loss|false|miss|mistake|failure|wrong|incorrect|substitution|deletion|insertion"
    "|rank|prank|distance|deviation|cost|latency|perplexity|brier|logloss)(s|es|ed)?"
    "|fp|fn|fpr|fnr|fmr|fnmr|eer|ece|mae|mape|mse|rmse|nll|wer|cer"
)
# These outweigh the others, as in `recall_at_fpr` and `mean_reciprocal_rank`.
_WANTED = {"accuracy", "precision", "recall", "tpr", "reciprocal", "correlation"}


class Direction(NamedTuple):
    """`warnings` holds one if the direction is only guessed."""

    lower_is_better: bool
    warnings: list[str]


def direction_of(name: str, stated: bool | None, *evaluations: Evaluation) -> Direction:
    """As stated, or else as the first of the evaluations that declares it, or else guessed."""
    if stated is not None and not isinstance(stated, bool):
        raise InputError(f"lower_is_better cannot be {shown(stated)}: it takes True or False")
    for known in (stated, *(_declared(one, name) for one in evaluations)):
        if known is not None:
            return Direction(known, [])
    is_lower, own = guess_lower_is_better(name), name.removeprefix(OF_SAMPLES)
    measure = measure_of(evaluations[0], own)
    if measure is None or isinstance(measure, Computed):
        is_computed = "aggregate" in run_of(evaluations[0])[0].info.aggregation.overrides
        is_of_workflow = run_of(evaluations[0])[0].info.workflow is not None
        call = "Computed(" if is_of_workflow or (is_computed and own == name) else f"Mean({own!r}, "
    else:
        call = f"{type(measure).__name__}({''.join(f'{one!r}, ' for one in inputs_of(measure))}"
    warning = (
        f"{name!r} has no declared direction, so {'lower' if is_lower else 'higher'} is assumed to "
        f"be better, going by its name. Declare it in the evaluator, as in measures = {{{own!r}: "
        f"{call}lower_is_better=...)}}, or state it with lower_is_better (--lower-is-better or "
        "--higher-is-better)"
    )
    return Direction(is_lower, [warning])


def _declared(evaluation: Evaluation, name: str) -> bool | None:
    measure = measure_of(evaluation, name)
    if measure is None and name not in metric_names(evaluation):
        if name == SCORE:
            return False  # By definition, a sample's score says how good it is.
        if name.startswith(OF_SAMPLES):
            measure = _measure_over(evaluation, name.removeprefix(OF_SAMPLES))
    return None if measure is None else measure.lower_is_better


def _measure_over(evaluation: Evaluation, metric: str) -> Measure | None:
    """A measure that rises with one of the samples' metrics, or else one of the same name."""
    declared = aggregator_of(evaluation).declared.values()
    over = (one for one in declared if inputs_of(one)[:1] == [metric])
    return next((one for one in over if one.lower_is_better is not None), None) or measure_of(
        evaluation, metric
    )


def guess_lower_is_better(name: str) -> bool:
    """Whether a metric's name has a word for something that is not wanted."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    return any(map(_UNWANTED.fullmatch, words)) and not _WANTED.intersection(words)
