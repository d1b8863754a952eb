"""Makes sure that a metric means the same in two evaluations before they are compared."""

from __future__ import annotations

from dataclasses import replace

from truthset._results.aggregator import MissingEvaluatorError, are_close
from truthset._results.evaluation import Evaluation, run_of
from truthset._results.recomputing import recomputed
from truthset._results.run import PLAIN, Run
from truthset.analysis._measuring import metric_names, value_of
from truthset.analysis._pairing import Pairs
from truthset_evaluators.code_hash import has_changed
from truthset_evaluators.measures.computing import gives
from truthset_evaluators.measures.definitions import Mean, formula_of
from truthset_evaluators.resampling import Wanted
from truthset_schemas.classes import short_name

_USERS_CODE = "the user's code"


def _definition(run: Run, wanted: Wanted) -> object:
    own, measures = run.info.aggregation, run.aggregator.measures
    if gives(measures, wanted):
        return formula_of(measures[wanted.name])
    if ("aggregate" if wanted.label is None else "aggregate_labels") in own.overrides:
        return _USERS_CODE
    return Mean(wanted.name) if own.base == PLAIN else own.base


def under_one_definition(pairs: Pairs, wanted: Wanted) -> tuple[Pairs, list[str]]:
    """The pairs with the baseline's metric as the candidate defines it, and any warning.

    Raises `MissingEvaluatorError` if the evaluator was edited between them, and is not at hand.
    """
    before, after = run_of(pairs.baseline)[0], run_of(pairs.candidate)[0]
    if wanted.name not in metric_names(pairs.candidate, wanted.label):
        return pairs, []  # It is the mean of one of the samples' own numbers.
    old, new = _definition(before, wanted), _definition(after, wanted)
    codes = before.info.aggregation.code, after.info.aggregation.code
    is_edited = old != new or (new == _USERS_CODE and has_changed(*codes))
    edit = (
        f"{short_name(after.info.evaluator)} was edited between evaluations {before.info.id} and "
        f"{after.info.id}"
    )
    if after.info.workflow is not None:  # Its samples' metrics cannot be told from its summing up.
        return pairs, [f"{edit}, so {wanted.name} may not mean the same in both"] * is_edited
    evaluator = None
    if new == _USERS_CODE:
        # An evaluator that reads another field of the inferences is of no use to the baseline.
        if before.info.configuration == after.info.configuration:
            evaluator = after.evaluator
        if is_edited and evaluator is None:
            raise MissingEvaluatorError(
                f"{edit}, so their stored {wanted.name} may not mean the same. To recompute both, "
                "open them with store.evaluation(..., evaluator=...)"
            )
    # Values that the code reads may have changed too, so stored numbers are checked if they can be.
    if not (is_edited or (evaluator is not None and before.evaluator is None)):
        return pairs, []
    run = recomputed(before, after.info.aggregation, evaluator)
    stated, now = (value_of(Evaluation(one), wanted) for one in (before, run))
    notes = [
        f"the baseline's {wanted.name} is recomputed as the candidate defines it: on all its "
        f"samples it was {stated}, and is {now}"
    ]
    baseline = Evaluation(run, pairs.baseline._picked, pairs.baseline._case)
    return replace(pairs, baseline=baseline), [] if are_close(stated, now) else notes
