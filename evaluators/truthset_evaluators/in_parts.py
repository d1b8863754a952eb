"""What built-in evaluators use to give the parts of a batch the checks of the whole."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from truthset_evaluators.evaluator import Evaluator
from truthset_schemas.part_warnings import PooledCheck

E = TypeVar("E", bound=Evaluator)
T = TypeVar("T")
_WHOLE = "_of_whole_batch"


def part_scorer(evaluator: E, of_whole: object = ()) -> E:
    """Return a copy for `for_parts` to return, which knows something of the whole batch."""
    scorer = copy.copy(evaluator)
    vars(scorer)[_WHOLE] = of_whole
    return scorer


def known_of_whole(evaluator: Evaluator) -> Any:
    """Return what `part_scorer` was given, or None for an evaluator of whole batches."""
    return vars(evaluator).get(_WHOLE)


def checked(
    evaluator: Evaluator, evidence: Sequence[T], check: Callable[[Sequence[T]], list[str]]
) -> list[str]:
    """Return `check(evidence)`. In a part, it waits for the evidence of all parts."""
    return check(evidence) if known_of_whole(evaluator) is None else [PooledCheck(evidence, check)]
