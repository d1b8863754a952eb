"""Short ways for a built-in evaluator to declare the many numbers that its `aggregate` gives."""

from __future__ import annotations

from truthset_evaluators.measures.definitions import Computed, Measure


def higher(*names: str, per_class: str | None = None) -> dict[str, Measure]:
    """Numbers of which more is better."""
    return dict.fromkeys(names, Computed(lower_is_better=False, per_class=per_class))


def lower(*names: str) -> dict[str, Measure]:
    """Numbers of which less is better."""
    return dict.fromkeys(names, Computed(lower_is_better=True))


def average_precisions(*names: str, per_class: str | None = None) -> dict[str, Measure]:
    """Average precisions, and means of them."""
    measure = Computed(lower_is_better=False, per_class=per_class, is_average_precision=True)
    return dict.fromkeys(names, measure)
