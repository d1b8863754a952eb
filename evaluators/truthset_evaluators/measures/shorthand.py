"""Shorthand for declaring the many `Computed` metrics that an `aggregate` returns."""

from __future__ import annotations

from truthset_evaluators.measures.definitions import Computed, Measure


def higher(*names: str, per_class: str | None = None) -> dict[str, Measure]:
    """Declare metrics for which higher is better."""
    return dict.fromkeys(names, Computed(lower_is_better=False, per_class=per_class))


def lower(*names: str) -> dict[str, Measure]:
    """Declare metrics for which lower is better."""
    return dict.fromkeys(names, Computed(lower_is_better=True))


def average_precisions(*names: str, per_class: str | None = None) -> dict[str, Measure]:
    """Declare average precisions, or means of them."""
    measure = Computed(lower_is_better=False, per_class=per_class, is_average_precision=True)
    return dict.fromkeys(names, measure)
