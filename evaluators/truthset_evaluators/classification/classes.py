"""Settles which classes there are, and refuses sides that disagree about that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.classification.answers import Answers, Named
from truthset_native import Ints
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.results import Batch

# The usual names of a negative class and a positive one.
_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive"))


def usual_pair(names: Iterable[str]) -> tuple[str, str] | None:
    """The negative and the positive class, if these are some of a well-known pair."""
    spellings = {name.lower(): name for name in names}
    for negative, positive in _PAIRS:
        if spellings and spellings.keys() <= {negative, positive}:
            return spellings.get(negative, negative), spellings.get(positive, positive)
    return None


class Classes:
    """The classes in order: the test case's, or else all that occur."""

    def __init__(self, batch: Batch, truth: Answers, found: Answers) -> None:
        assert truth.named is not None
        self._sample_ids = batch.sample_ids
        self.by_number: Mapping[Any, str] = batch.label_names or {}
        if not self.by_number and any(value is True for value in truth.named.values):
            self.by_number = {0: "false", 1: "true"}
        self._spelt = {str(number): name for number, name in self.by_number.items()}
        self._spelt |= {name: name for name in self.by_number.values()}
        self.is_declared = bool(self.by_number or batch.labels)

        self.true = self._occurring(truth.named)
        self.predicted = self._occurring(found.named)
        self.scored = (
            self._occurring(found.scored) if found.table is None else self._of_table(found)
        )
        if self.is_declared:
            self.names = list(dict.fromkeys(self.by_number.values())) or in_natural_order(
                batch.labels or ()
            )
            declared = f"the test case's labels, {listed(self.names, 10)}"
            self._require(truth, self.true, self.names, declared)
            if set(self.true) <= set(self.scored):  # A model may know more classes.
                self.names = list(dict.fromkeys([*self.names, *self.scored]))
            self._require(found, [*self.predicted, *self.scored], self.names, declared)
        else:
            self.names = in_natural_order([*self.true, *self.predicted, *self.scored])
            self._refuse_respellings(truth, found)

    def name_of(self, value: Any) -> str:
        """The class that a name, a number or a truth value stands for."""
        text = str(int(value) if isinstance(value, bool) else value)
        return self._spelt.get(text, text)

    def codes(self, named: Named) -> Ints:
        """Each item's position in `names`."""
        return self.positions(map(self.name_of, named.values))[named.codes]

    def positions(self, names: Iterable[str]) -> Ints:
        """The position of each class in `names`."""
        known = {name: position for position, name in enumerate(self.names)}
        return np.array([known.get(name, -1) for name in names], np.int64)

    def require_scored(self, truth: Answers, found: Answers) -> None:
        """Refuse a true class for which a model that scores every class has no score."""
        self._require(
            truth,
            self.true,
            self.scored,
            f"the classes of {found.place}, {listed(self.scored, 10)}",
        )

    def _occurring(self, named: Named | None) -> list[str]:
        used = np.flatnonzero(np.bincount(named.codes)) if named else ()
        return [self.name_of(named.values[code]) for code in used if named]

    def _of_table(self, found: Answers) -> list[str]:
        assert found.table is not None
        if found.columns is not None:
            return list(map(self.name_of, found.columns))
        width = len(found.table)
        if not self.by_number:
            return list(map(str, range(width)))
        if width != len(self.by_number):
            raise InputError(
                f"{found.place} has {counted(width, 'score')} a sample, but the test case has "
                f"{counted(len(self.by_number), 'label')}: {listed(self.by_number.values(), 10)}"
            )
        numbers: list[Any] = list(self.by_number)
        return [
            self.by_number[one]
            for one in (sorted(numbers) if all(type(one) is int for one in numbers) else numbers)
        ]

    def _require(
        self, side: Answers, names: Sequence[str], known: Sequence[str], source: str
    ) -> None:
        allowed = set(known)
        if strays := [name for name in dict.fromkeys(names) if name not in allowed]:
            raise InputError(
                f"{side.place} has {listed(strays)}{self._where(side, strays)}, which is not among "
                f"{source}"
            )

    def _where(self, side: Answers, names: Sequence[str]) -> str:
        named = side.named or side.scored
        if named is None:
            return ""
        codes = [code for code, value in enumerate(named.values) if self.name_of(value) in names]
        rows = np.unique(named.samples[np.isin(named.codes, codes)]).tolist()
        return f" (in the samples {listed(self._sample_ids[row] for row in rows)})" if rows else ""

    def _refuse_respellings(self, truth: Answers, found: Answers) -> None:
        true = {name.strip().casefold(): name for name in self.true}
        said = {*self.predicted, *self.scored}
        for name in sorted(said.difference(self.true)):
            twin = true.get(name.strip().casefold())
            if twin is not None and twin not in said:
                raise InputError(
                    f"{found.place} has {name!r}{self._where(found, [name])} where {truth.place} "
                    f"has {twin!r}: spell them alike, or give the test case both as labels"
                )
