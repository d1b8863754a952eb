"""Ensures that a metric has the same definition in two evaluations before they are compared."""

from __future__ import annotations

from dataclasses import replace

from truthset._core.results.aggregator import MissingEvaluatorError, are_close
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run import Run
from truthset._core.results.run_data import PLAIN
from truthset.analysis._metrics import UnknownMetricError, method_for, metric_names, metric_value
from truthset.analysis._pairing import Pairs
from truthset_evaluators.code_hash import has_changed
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.measures.definitions import Mean, formula_of
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.classes import short_name

_CUSTOM = "the user's code"


def _definition(run: Run, key: MetricKey) -> object:
    aggregation, measures = run.info.aggregation, run.aggregator.measures
    if gives(measures, key):
        return formula_of(measures[key.name])
    if method_for(key) in aggregation.overrides:
        return _CUSTOM
    return Mean(key.name) if aggregation.base == PLAIN else aggregation.base


def align_definitions(pairs: Pairs, *keys: MetricKey) -> tuple[Pairs, list[str]]:
    """Recompute the baseline's metrics as the candidate defines them. Also return any warnings.

    Raises `MissingEvaluatorError` if the evaluator was edited in between and is not available.
    """
    before, after = run_of(pairs.baseline)[0], run_of(pairs.candidate)[0]
    # The mean of a per-sample metric has no definition that could change.
    shared = [key for key in keys if _has_metric(pairs.candidate, key)]
    shared = [
        key
        for key in shared
        if _has_metric(pairs.baseline, key) or gives(after.aggregator.measures, key)
    ]
    custom = [key for key in shared if _definition(after, key) == _CUSTOM]
    codes = before.info.aggregation.code, after.info.aggregation.code
    is_edited = any(_definition(before, key) != _definition(after, key) for key in shared)
    is_edited |= bool(custom) and has_changed(*codes)
    # The candidate's evaluator can recompute the baseline only if their settings are equal.
    can_reuse = before.info.configuration == after.info.configuration and not after.info.workflow
    evaluator = after.evaluator if custom and can_reuse else None
    if custom and evaluator is None:
        name = short_name(after.info.evaluator)
        advice = "open both with evaluator=... (--evaluator)"
        between = f"between evaluations {before.info.id} and {after.info.id}"
        if is_edited and codes[1] is not None:
            raise MissingEvaluatorError(
                f"{name} was edited {between}, so their stored {custom[0].name} may not mean the "
                f"same. To check that, {advice}"
            )
        warning = f"it is not known whether {name} was edited {between}. To check that, {advice}"
        return pairs, [warning] if codes[0] != codes[1] else []
    # The code hash misses some edits, so also recompute if the evaluator's class differs.
    if not (is_edited or (evaluator is not None and type(before.evaluator) is not type(evaluator))):
        return pairs, []
    run = before.recomputed(evaluator, aggregation=after.info.aggregation)
    old, new, notes = Evaluation(before), Evaluation(run), []
    for key in shared:
        if not _has_metric(old, key):
            continue
        if not are_close(was := metric_value(old, key), now := metric_value(new, key)):
            notes.append(
                f"the baseline's {key.name}{'' if key.label is None else f' of {key.label!r}'} is "
                f"recomputed as the candidate defines it: on all its samples it was {was}, "
                f"and is {now}"
            )
    baseline = Evaluation(run, pairs.baseline._picked, pairs.baseline._case)
    return replace(pairs, baseline=baseline), notes[:1]


def _has_metric(evaluation: Evaluation, key: MetricKey) -> bool:
    try:
        return key.name in metric_names(evaluation, key.label)
    except UnknownMetricError:
        return False
