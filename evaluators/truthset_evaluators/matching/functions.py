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

from truthset_evaluators.matching.affinities import affinity_matrix
from truthset_native import Bools, FloatGrid
from truthset_schemas.errors import InputError, shown
from truthset_schemas.plain import as_array
from truthset_schemas.scalars import unwrapped


def vectorized(function: Callable[[Sequence[Any], Sequence[Any]], Any]) -> Callable[..., Any]:
    """Mark an affinity or a distance function as one that compares all pairs at once.

    It is given one sample's list of sources and its list of targets, neither of them empty. It
    returns an array or a tensor with a row for each source and a column for each target.

    Examples
    --------
    >>> from truthset.matching import match
    >>> @vectorized
    ... def apart(sources, targets):
    ...     return abs(np.subtract.outer(sources, targets))
    >>> [one.status for one in match([1.0, 7.0], [1.5], distance=apart, threshold=1)]
    ['matched', 'false_positive']
    """

    @functools.wraps(function)
    def marked(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **options)

    vars(marked)["is_vectorized"] = True
    return marked


@dataclass(frozen=True)
class PairFunction:
    """An affinity or a distance. Its *similarity* is the affinity, or minus the distance."""

    function: Callable[..., Any]
    is_distance: bool

    @property
    def noun(self) -> str:
        """What the user calls it."""
        return "distance" if self.is_distance else "affinity"

    def similarities(
        self, sources: Sequence[Any], targets: Sequence[Any], allowed: Bools
    ) -> FloatGrid:
        """A row for each source. A pair that is not allowed has minus infinity."""
        if not allowed.any():
            return np.full(allowed.shape, -np.inf)
        matrix = None if self.is_distance else affinity_matrix(self.function, sources, targets)
        if matrix is not None:
            return np.where(allowed, matrix, -np.inf)
        inner = self.function
        while isinstance(inner, functools.partial):
            inner = inner.func
        if getattr(inner, "is_vectorized", False) is True:
            matrix = self._at_once(sources, targets)
        else:
            matrix = self._pair_by_pair(sources, targets, allowed)
        is_fine = matrix >= 0 if self.is_distance else matrix < math.inf
        for row, column in np.argwhere(allowed & ~is_fine)[:1].tolist():
            raise self._refusal(sources[row], targets[column], matrix[row, column].item())
        return np.where(allowed, -matrix if self.is_distance else matrix, -np.inf)

    def _at_once(self, sources: Sequence[Any], targets: Sequence[Any]) -> FloatGrid:
        given = self.function(list(sources), list(targets))
        matrix, shape = as_array(given), (len(sources), len(targets))
        if matrix.shape != shape or matrix.dtype.kind not in "biuf":
            got = f"the shape {matrix.shape}" if matrix.dtype.kind in "biuf" else shown(given)
            raise InputError(
                f"a vectorized {self.noun} must give numbers of the shape {shape}, with a row for "
                f"each source, but it gave {got}"
            )
        return np.asarray(matrix, np.float64)

    def _pair_by_pair(
        self, sources: Sequence[Any], targets: Sequence[Any], allowed: Bools
    ) -> FloatGrid:
        values = []
        for row, column in np.argwhere(allowed).tolist():
            value = self.function(sources[row], targets[column])
            if type(value) is not float and not isinstance(value := unwrapped(value), numbers.Real):
                raise self._refusal(sources[row], targets[column], value)
            values.append(value)
        matrix = np.zeros(allowed.shape)
        matrix[allowed] = values
        return matrix

    def _refusal(self, source: Any, target: Any, value: Any) -> InputError:
        wanted = "a number from 0 up" if self.is_distance else "a finite number"
        return InputError(
            f"the {self.noun} of {shown(source)} and {shown(target)} is {shown(value)}, "
            f"not {wanted}"
        )


def as_affinity(similarity: Any, is_distance: bool) -> Any:
    """What a match reports: an affinity as it is, and a distance `d` as `1 / (1 + d)`."""
    return 1 / (1 - similarity) if is_distance else similarity


def pair_score(affinity: Any, least: float) -> Any:
    """The score of a right pair, which must be above the 0 of a wrong one.

    It is the affinity, unless the `least` affinity of a pair allows one below 0.
    """
    if least < 0:
        return np.where(affinity < 0, 1 / (1 + abs(affinity)), 1 + affinity)
    return affinity if least else np.maximum(affinity, sys.float_info.min)
