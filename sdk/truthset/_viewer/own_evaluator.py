"""Gives `--evaluator` to the evaluations that it scored, and says when a page needs it."""

from __future__ import annotations

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._core.results.run_data import RunInfo
from truthset._core.store.evaluations import StoredRun
from truthset.analysis._board_values import has_scored
from truthset_schemas.classes import short_name
from truthset_schemas.errors import StoreError, TruthsetError

_NOT_USED = "--evaluator cannot be used for this evaluation: "


def open_with(run: StoredRun, evaluator: object) -> Evaluation:
    """Open a run. If the evaluator's class scored it but does not fit, a warning says why."""
    if not has_scored(evaluator, run):
        return run.evaluation(None)
    try:
        return run.evaluation(evaluator)
    except StoreError:
        raise
    except TruthsetError as error:
        warnings = *run.info.warnings, f"{_NOT_USED}{error}"
        return Evaluation(run_of(run.evaluation(None))[0].with_info(warnings=warnings))


def evaluator_advice(info: RunInfo, subject: str) -> str:
    """Say that `subject`, a plural, needs the run's evaluator, and how to pass it."""
    name, (module, _, path) = short_name(info.evaluator), info.evaluator.rpartition(":")
    need = f"{subject} need the evaluator {name}, whose code a store does not keep."
    if refusal := next((text for text in info.warnings if text.startswith(_NOT_USED)), None):
        return f"{need} {refusal}"
    if "<locals>" in path or not name.isidentifier():
        return (
            f"{need} Run again with --evaluator FILE.py:NAME, where NAME is a variable holding it."
        )
    place = "FILE.py" if module in ("", "__main__") else module
    has_arguments = info.configuration and info.workflow is None
    arguments = ", and --set NAME=VALUE for each of its arguments" if has_arguments else ""
    return f"{need} Run again with --evaluator {place}:{name}{arguments}."
