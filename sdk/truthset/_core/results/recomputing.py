"""Recomputes a stored run's metrics if its evaluator was edited, so that old and new never mix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from truthset._core.results.aggregator import are_close
from truthset._core.results.evaluation import Evaluation, parts_of, run_of
from truthset._core.results.evaluators import aggregation_code, aggregation_of, overrides_of
from truthset._core.results.run import Run
from truthset_evaluators.code_hash import has_changed
from truthset_evaluators.evaluator import Evaluator
from truthset_evaluators.measures.declared import declared_measures
from truthset_evaluators.measures.definitions import to_json
from truthset_schemas.classes import short_name
from truthset_schemas.errors import UsageError


def with_evaluator(run: Run, evaluator: Evaluator) -> tuple[Run, str | None]:
    """Return a stored run under the evaluator's current definitions, and a warning or None.

    Measures that the evaluator no longer declares are kept, unless it has its own `aggregate`.
    """
    stored = run.info.aggregation
    declared = {name: to_json(measure) for name, measure in declared_measures(evaluator).items()}
    if run.info.workflow is not None:
        _check_workflow(run, code := aggregation_code(evaluator))
        measures = {**stored.measures, **declared}
        return run.with_info(aggregation=replace(stored, code=code, measures=measures)), None
    has_code = bool(stored.overrides or overrides_of(evaluator))
    if not has_code and declared.items() <= stored.measures.items():
        return run, None
    current = aggregation_of(evaluator, run.scored.results)
    if "aggregate" not in current.overrides + stored.overrides:
        current = replace(current, measures={**current.measures, **stored.measures, **declared})
    fresh = run.recomputed(evaluator, aggregation=current, score_metric=evaluator.score_metric)
    if (change := next(_changes(Evaluation(run), Evaluation(fresh)), None)) is None:
        return fresh, None
    note = (
        f"{short_name(run.info.evaluator)} has changed since evaluation {run.info.id} was stored: "
        f"{change}. All its numbers here are recomputed. The store and its SQL keep the old ones"
    )
    return fresh.with_info(warnings=(*run.info.warnings, note)), note


def _check_workflow(run: Run, code: str) -> None:
    """Raise `UsageError` if a case's metrics changed. Sample and suite metrics cannot follow."""
    if has_changed(run.info.aggregation.code, code):
        for name, case in Evaluation(run).cases.items():
            now = Evaluation(run, run_of(case)[1]).metrics
            for metric, value in case.metrics.items():
                if not isinstance(value, str) and not are_close(value, now.get(metric)):
                    raise UsageError(
                        f"{run.info.evaluator} has been edited since evaluation {run.info.id} was "
                        f"stored: {metric} in {name!r} was {_shown(value)}, and is now "
                        f"{_shown(now.get(metric))}. Test the model again"
                    )


def _changes(stored: Evaluation, fresh: Evaluation) -> Iterator[str]:
    for (case, before), (_, after) in zip(parts_of(stored), parts_of(fresh), strict=True):
        rows = [("", before.metrics, after.metrics)]
        rows += [
            (f" of {label!r}", row, after.labels.get(label, {}))
            for label, row in before.labels.items()
        ]
        rows.append(("", {"the score": before.score}, {"the score": after.score}))
        scope = "" if case is None or not run_of(stored)[0].info.is_suite else f" in {case!r}"
        for label, old, new in rows:
            for name, value in old.items():
                if not are_close(value, new.get(name)):
                    now = _shown(new[name]) if name in new else "gone"
                    yield f"{name}{label}{scope} was {_shown(value)}, and is now {now}"


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6g}"
