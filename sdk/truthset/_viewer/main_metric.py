"""Chooses the metric to judge an evaluation by."""

from __future__ import annotations

from truthset._core.results.evaluation import Evaluation
from truthset._viewer.naming import info_of
from truthset.analysis._directions import direction_of
from truthset.analysis._metrics import UnknownMetricError, resolve_metric


def main_metric(evaluation: Evaluation, *, of_part: bool) -> str | None:
    """Return the name of the score or, if there is none, of the likeliest stand-in.

    That is the first metric with a declared direction, or else the first that is not a count.
    A workflow's suite has metrics of its own, which its cases and slices (`of_part`) lack.
    """
    whole = Evaluation(evaluation._run)
    parts = [whole]
    if info_of(whole).workflow is not None:
        parts = [*parts * (not of_part), *whole.cases.values()]
    else:
        try:
            return resolve_metric(whole, None).name
        except UnknownMetricError:
            pass
    for part in parts:
        numbers = {
            name: value for name, value in part.metrics.items() if not isinstance(value, str)
        }
        if numbers:
            return min(
                numbers,
                key=lambda name: (
                    bool(direction_of(name, None, whole).warnings),
                    isinstance(numbers[name], int),
                ),
            )
    return None
