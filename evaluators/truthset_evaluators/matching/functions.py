"""A user's affinity or distance function, applied to all pairs of one sample."""

from __future__ import annotations

import functools
import math
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truthset_evaluators.matching.affinities import comparison_of, overlapping_pairs
from truthset_evaluators.matching.pairs import Pairs, are_many
from truthset_native import Bools, FloatGrid
from truthset_schemas.errors import InputError, shown
from truthset_schemas.plain import as_array
from truthset_schemas.scalars import to_python_scalar


def vectorized(function: Callable[[Sequence[Any], Sequence[Any]], Any]) -> Callable[..., Any]:
    """Mark an affinity or a distance function as one that compares all pairs at once.

    The function receives one sample's list of sources and its list of targets, neither of them
    empty. It must return an array or a tensor of shape (n_sources, n_targets). Returns a
    wrapper to pass as `affinity` or `distance`.

    Examples
    --------
    >>> from truthset.matching import match
    >>> @vectorized
    ... def gap(sources, targets):
    ...     return abs(np.subtract.outer(sources, targets))
    >>> [pair.status for pair in match([1.0, 7.0], [1.5], distance=gap, threshold=1)]
    ['matched', 'false_positive']
    """

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **options)

    vars(wrapper)["is_vectorized"] = True
    return wrapper


@dataclass(frozen=True)
class PairFunction:
    """An affinity or a distance. Its *similarity* is the affinity, or minus the distance."""

    function: Callable[..., Any]
    is_distance: bool

    @property
    def noun(self) -> str:
        """The name of the parameter that the function was passed as."""
        return "distance" if self.is_distance else "affinity"

    def overlapping(
        self, sources: Sequence[Any], targets: Sequence[Any], minimum: float
    ) -> Pairs | None:
        """The pairs above 0 that reach `minimum`, or None where `similarities` must be used."""
        if self.is_distance or not are_many(len(sources) * len(targets)):
            return None
        return overlapping_pairs(self.function, sources, targets, minimum)

    def similarities(
        self, sources: Sequence[Any], targets: Sequence[Any], allowed: Bools
    ) -> FloatGrid:
        """The similarity matrix, with minus infinity for pairs that are not `allowed`."""
        if not allowed.any():
            return np.full(allowed.shape, -np.inf)
        built_in = None if self.is_distance else comparison_of(self.function, sources, targets)
        if built_in is not None:
            return np.where(allowed, built_in.matrix(*allowed.shape), -np.inf)
        inner = self.function
        while isinstance(inner, functools.partial):
            inner = inner.func
        if getattr(inner, "is_vectorized", False) is True:
            matrix = self._call_vectorized(sources, targets)
        else:
            matrix = self._call_pairwise(sources, targets, allowed)
        is_valid = matrix >= 0 if self.is_distance else matrix < math.inf
        for row, column in np.argwhere(allowed & ~is_valid)[:1].tolist():
            raise self._invalid_value(sources[row], targets[column], matrix[row, column].item())
        return np.where(allowed, -matrix if self.is_distance else matrix, -np.inf)

    def _call_vectorized(self, sources: Sequence[Any], targets: Sequence[Any]) -> FloatGrid:
        result = self.function(list(sources), list(targets))
        matrix, shape = as_array(result), (len(sources), len(targets))
        if matrix.shape != shape or matrix.dtype.kind not in "biuf":
            got = f"the shape {matrix.shape}" if matrix.dtype.kind in "biuf" else shown(result)
            raise InputError(
                f"a vectorized {self.noun} must give numbers of the shape {shape}, with a row for "
                f"each source, but it gave {got}"
            )
        return np.asarray(matrix, np.float64)

    def _call_pairwise(
        self, sources: Sequence[Any], targets: Sequence[Any], allowed: Bools
    ) -> FloatGrid:
        values = []
        for row, column in np.argwhere(allowed).tolist():
            value = self.function(sources[row], targets[column])
            if type(value) is not float and not isinstance(
                value := to_python_scalar(value), numbers.Real
            ):
                raise self._invalid_value(sources[row], targets[column], value)
            values.append(value)
        matrix = np.zeros(allowed.shape)
        matrix[allowed] = values
        return matrix

    def _invalid_value(self, source: Any, target: Any, value: Any) -> InputError:
        expected = "a number from 0 up" if self.is_distance else "a finite number"
        return InputError(
            f"the {self.noun} of {shown(source)} and {shown(target)} is {shown(value)}, "
            f"not {expected}"
        )


def as_affinity(similarity: Any, is_distance: bool) -> Any:
    """Convert a similarity to the affinity that a match reports: `1 / (1 + d)` for a distance."""
    return 1 / (1 - similarity) if is_distance else similarity


def pair_score(affinity: Any, min_affinity: float) -> Any:
    """The score of a correct pair. It is always positive, because a wrong pair scores 0.

    It equals the affinity, unless `min_affinity` is negative.
    """
    if min_affinity < 0:
        return np.where(affinity < 0, 1 / (1 + abs(affinity)), 1 + affinity)
    return affinity if min_affinity else np.maximum(affinity, sys.float_info.min)
