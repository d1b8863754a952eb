"""Makes sure that a metric means the same in two evaluations before they are compared."""

from __future__ import annotations

from dataclasses import replace

from truthset._core.results.aggregator import MissingEvaluatorError, are_close
from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.recomputing import recomputed
from truthset._core.results.run import PLAIN, Run
from truthset.analysis._measuring import UnknownMetricError, metric_names, value_of
from truthset.analysis._pairing import Pairs
from truthset_evaluators.code_hash import has_changed
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.measures.definitions import Mean, formula_of
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.classes import short_name

_USERS_CODE = "the user's code"


def _definition(run: Run, wanted: MetricKey) -> object:
    own, measures = run.info.aggregation, run.aggregator.measures
    if gives(measures, wanted):
        return formula_of(measures[wanted.name])
    if ("aggregate" if wanted.label is None else "aggregate_labels") in own.overrides:
        return _USERS_CODE
    return Mean(wanted.name) if own.base == PLAIN else own.base


def under_one_definition(pairs: Pairs, *wanted: MetricKey) -> tuple[Pairs, list[str]]:
    """The pairs with the baseline's numbers as the candidate defines them, and any warnings.

    Raises `MissingEvaluatorError` if the evaluator was edited between them, and is not at hand.
    """
    before, after = run_of(pairs.baseline)[0], run_of(pairs.candidate)[0]
    # The mean of one of the samples' own numbers has no definition to edit.
    own = [one for one in wanted if _has(pairs.candidate, one)]
    own = [one for one in own if _has(pairs.baseline, one) or gives(after.aggregator.measures, one)]
    by_code = [one for one in own if _definition(after, one) == _USERS_CODE]
    codes = before.info.aggregation.code, after.info.aggregation.code
    is_edited = any(_definition(before, one) != _definition(after, one) for one in own)
    is_edited |= bool(by_code) and has_changed(*codes)
    # An evaluator that reads another field of the inferences is of no use to the baseline.
    can_lend = before.info.configuration == after.info.configuration and not after.info.workflow
    evaluator = after.evaluator if by_code and can_lend else None
    if by_code and evaluator is None:
        name, advice = (
            short_name(after.info.evaluator),
            "open both with evaluator=... (--evaluator)",
        )
        between = f"between evaluations {before.info.id} and {after.info.id}"
        if is_edited and codes[1] is not None:
            raise MissingEvaluatorError(
                f"{name} was edited {between}, so their stored {by_code[0].name} may not mean the "
                f"same. To check that, {advice}"
            )
        doubt = f"it is not known whether {name} was edited {between}. To check that, {advice}"
        return pairs, [doubt] * (codes[0] != codes[1])
    # A hash misses some edits, so the numbers of another class or of a store are checked too.
    if not (is_edited or (evaluator is not None and type(before.evaluator) is not type(evaluator))):
        return pairs, []
    run = recomputed(before, after.info.aggregation, evaluator)
    old, new, notes = Evaluation(before), Evaluation(run), []
    for one in own:
        if _has(old, one) and not are_close(was := value_of(old, one), now := value_of(new, one)):
            notes.append(
                f"the baseline's {one.name}{'' if one.label is None else f' of {one.label!r}'} is "
                f"recomputed as the candidate defines it: on all its samples it was {was}, "
                f"and is {now}"
            )
    baseline = Evaluation(run, pairs.baseline._picked, pairs.baseline._case)
    return replace(pairs, baseline=baseline), notes[:1]


def _has(evaluation: Evaluation, wanted: MetricKey) -> bool:
    try:
        return wanted.name in metric_names(evaluation, wanted.label)
    except UnknownMetricError:
        return False
