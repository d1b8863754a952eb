"""Test cases and suites."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np

from truthset_native import Ints
from truthset_schemas.changes import Changes, changes_between
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.fingerprint import fingerprint
from truthset_schemas.composite import check_mirror
from truthset_schemas.errors import InputError, checked_name, listed, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.identity import content_key, stated_ids
from truthset_schemas.lazy import provided
from truthset_schemas.sample import GroundTruth, TestSample
from truthset_schemas.scalars import unwrapped

S = TypeVar("S", bound=TestSample, covariant=True)
G = TypeVar("G", bound=GroundTruth, covariant=True)
S1 = TypeVar("S1", bound=TestSample)
G1 = TypeVar("G1", bound=GroundTruth)


@dataclass(frozen=True)
class Provenance:
    """What a reader has to say about the file behind a test case or a set of predictions.

    `unreadable` maps an annotation's optional part, such as `mask`, to why it could not be read.
    That is an error only for an evaluator that needs the part.
    """

    path: str | None = None
    warnings: tuple[str, ...] = ()
    unreadable: Mapping[str, str] = field(default_factory=FrozenDict)
    source: object = field(default=None, compare=False)  # Kept alive, for the samples' sake.

    @classmethod
    def of_all(cls, several: Sequence[Provenance]) -> Provenance:
        """All that was said of several files. It has a path only if they share one."""
        paths = {one.path for one in several}
        return cls(
            paths.pop() if len(paths) == 1 else None,
            tuple(warning for one in several for warning in one.warnings),
            {part: why for one in several for part, why in one.unreadable.items()},
        )


@dataclass(frozen=True)
class CaseContent:
    """The rows of a test case."""

    sample_ids: Sequence[str]
    samples: Column
    ground_truths: Column
    provenance: Provenance = Provenance()

    @functools.cached_property
    def hash(self) -> str:
        """Identifies the rows, whatever the case is called."""
        return fingerprint(build.texts(self.sample_ids), self.samples, self.ground_truths)

    @functools.cached_property
    def sample_keys(self) -> Sequence[str]:
        """A hash of each sample, which changes with any of its fields."""
        return list(map(content_key, self.samples))

    def take(self, rows: Ints) -> CaseContent:
        """Some of the rows."""
        return replace(
            self,
            sample_ids=FrozenList(self.sample_ids[row] for row in rows.tolist()),
            samples=self.samples.take(rows),
            ground_truths=self.ground_truths.take(rows),
        )


class Stamp(NamedTuple):
    """Which version in a store a case or a suite is. Each workflow has its own names."""

    workflow: str | None
    version: int


class TestCase(Sequence[tuple[S, G]], Generic[S, G]):
    """A named, immutable sequence of `(sample, ground_truth)` pairs. Making one does no I/O.

    Parameters
    ----------
    labels
        The classes that the case is labelled for, by the numbers that files and models use, or as
        a list that counts from 0.

    Examples
    --------
    >>> from truthset_schemas.sample import Text
    >>> len(TestCase("greetings", [(Text("hi"), GroundTruth()), (Text("yo"), GroundTruth())]))
    2
    """

    __test__ = False

    def __init__(
        self,
        name: str,
        test_samples: Iterable[tuple[S, G]],
        *,
        description: str = "",
        labels: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> None:
        self._name = checked_name("TestCase", name)
        self._description = checked_description("TestCase", description)
        self._labels = checked_labels(f"TestCase {name!r}", labels)
        self._content = _content_of_pairs(name, test_samples)
        self._stamp: Stamp | None = None

    @classmethod
    def from_table(
        cls,
        name: str,
        table: Any,
        *,
        sample: type[S1],
        ground_truth: type[G1],
        columns: Mapping[str, str] | None = None,
        description: str = "",
        labels: Mapping[Any, str] | Sequence[str] | None = None,
    ) -> TestCase[S1, G1]:
        """Return a test case with a sample and a ground truth for each row of a table.

        Each field is filled from the column of its name, and a missing cell is None. The column
        `id`, if there is one, gives the sample ids. Other columns go to the sample's `metadata`, if
        it has that field.

        Parameters
        ----------
        table
            A pandas or Polars DataFrame, an Arrow table, a DuckDB relation, a list of dicts, or the
            path of a CSV, Parquet or JSON Lines file.
        columns
            The column to read for a field, or for `id`, where the names differ.

        Examples
        --------
        >>> from truthset import Text
        >>> rows = [{"id": 7, "body": "hi"}]
        >>> TestCase.from_table(
        ...     "greetings", rows, sample=Text, ground_truth=GroundTruth, columns={"text": "body"}
        ... )[0]
        (Text(text='hi'), GroundTruth())
        """
        read = provided("case_from_table")
        return case_from_content(
            name, read(name, table, sample, ground_truth, columns), labels, description
        )

    @property
    def name(self) -> str:
        """What the case is called in results."""
        return self._name

    @property
    def description(self) -> str:
        """What the case is for."""
        return self._description

    @property
    def version(self) -> int | None:
        """Its version in the store that it came from, or None."""
        return self._stamp.version if self._stamp else None

    @property
    def labels(self) -> Mapping[int | str, str] | None:
        """Each class's name by its number, if they were given."""
        return self._labels

    @property
    def sample_ids(self) -> Sequence[str]:
        """Each sample's `id` field as text if that tells them apart, or else a hash of it."""
        return self._content.sample_ids

    def diff(self, newer: TestCase[Any, Any]) -> Changes:
        """Return the samples that `newer` adds, removes, relabels or otherwise changes."""
        if not isinstance(newer, TestCase):
            raise InputError(f"TestCase.diff takes a TestCase, not {shown(newer)}")
        return changes_between(self, newer)

    def __len__(self) -> int:
        return len(self._content.sample_ids)

    def __iter__(self) -> Iterator[tuple[S, G]]:
        return zip(self._content.samples, self._content.ground_truths, strict=True)

    @overload
    def __getitem__(self, index: int) -> tuple[S, G]: ...
    @overload
    def __getitem__(self, index: slice) -> TestCase[S, G]: ...
    def __getitem__(self, index: int | slice) -> tuple[S, G] | TestCase[S, G]:
        content = self._content
        if not isinstance(index, slice):
            return content.samples[index], content.ground_truths[index]
        # Under the same name, a store would take the part for the case's next version.
        start, stop, step = index.indices(len(self))
        name = f"{self.name}[{start}:{stop}{'' if step == 1 else f':{step}'}]"
        part = content.take(np.arange(start, stop, step))
        return case_from_content(name, part, self.labels, self.description)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TestCase):
            return NotImplemented
        mine, theirs = ((one.name, one.description, one.labels, len(one)) for one in (self, other))
        return mine == theirs and all(a == b for a, b in zip(self, other, strict=True))

    def __hash__(self) -> int:
        return hash((self.name, len(self)))

    def __repr__(self) -> str:
        version = "" if self.version is None else f" version {self.version}"
        return f"<TestCase {self.name!r}{version}: {len(self):,} samples>"


def case_from_content(
    name: str,
    content: CaseContent,
    labels: Mapping[Any, str] | Sequence[str] | None,
    description: str = "",
    stamp: Stamp | None = None,
) -> TestCase[Any, Any]:
    """Wrap rows that a reader has already checked."""
    case: TestCase[Any, Any] = TestCase(name, (), description=description, labels=labels)
    case._content, case._stamp = content, stamp
    return case


def content_of(case: TestCase[Any, Any]) -> CaseContent:
    """The columns behind a case."""
    return case._content


def cases_of(tests: TestCase[Any, Any] | TestSuite) -> list[TestCase[Any, Any]]:
    """A suite's cases, or a case alone."""
    return [tests] if isinstance(tests, TestCase) else list(tests)


def stamp_of(tests: TestCase[Any, Any] | TestSuite) -> Stamp | None:
    """Where in a store a case or a suite came from."""
    return tests._stamp


def stamped_suite(suite: TestSuite, stamp: Stamp) -> TestSuite:
    """Mark a suite that was just made as a stored version."""
    object.__setattr__(suite, "_stamp", stamp)
    return suite


def label_names(cases: Sequence[TestCase[Any, Any]]) -> Mapping[int | str, str] | None:
    """The cases' classes by number, if they all have some and agree on what each number is."""
    names: dict[int | str, str] = {}
    for case in cases:
        if case.labels is None or any(
            names.setdefault(*one) != one[1] for one in case.labels.items()
        ):
            return None
    return FrozenDict(names)


@dataclass(frozen=True)
class TestSuite:
    """Test cases that are evaluated together. A sample that several hold is scored once."""

    __test__ = False

    name: str
    test_cases: Sequence[TestCase[Any, Any]]
    description: str = field(default="", kw_only=True)
    _stamp: Stamp | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        checked_name("TestSuite", self.name)
        checked_description("TestSuite", self.description)
        given = self.test_cases
        cases = FrozenList(given if isinstance(given, Iterable) else [given])
        if isinstance(given, TestCase) or not all(isinstance(one, TestCase) for one in cases):
            raise InputError(
                f"TestSuite.test_cases cannot be {shown(given)}: it takes a list of TestCase"
            )
        if repeated := [name for name, n in Counter(one.name for one in cases).items() if n > 1]:
            raise InputError(
                f"TestSuite {self.name!r} has more than one case named {listed(repeated)}: "
                "give each its own name"
            )
        object.__setattr__(self, "test_cases", cases)

    @property
    def version(self) -> int | None:
        """Its version in the store that it came from, or None."""
        return self._stamp.version if self._stamp else None

    def diff(self, newer: TestSuite) -> dict[str, Changes]:
        """Return the changes to each case that has any. A case that one suite lacks is empty."""
        if not isinstance(newer, TestSuite):
            raise InputError(f"TestSuite.diff takes a TestSuite, not {shown(newer)}")
        old, new = ({case.name: case for case in suite} for suite in (self, newer))
        found = {name: changes_between(old.get(name, ()), new.get(name, ())) for name in old | new}
        return {name: changes for name, changes in found.items() if changes}

    def __iter__(self) -> Iterator[TestCase[Any, Any]]:
        return iter(self.test_cases)

    def __len__(self) -> int:
        return len(self.test_cases)


def checked_description(owner: str, description: object) -> str:
    """Return the description of a case or a suite, which must be text."""
    if not isinstance(description, str):
        raise InputError(f"{owner}.description cannot be {shown(description)}: it takes text")
    return description


def checked_labels(owner: str, labels: Any) -> FrozenDict[int | str, str] | None:
    """Return class names by number, given as that or as a list that counts from 0."""
    if labels is None:
        return None
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        entries = labels.items() if isinstance(labels, Mapping) else enumerate(labels)
        checked = FrozenDict((unwrapped(key), label) for key, label in entries)
        if all(type(key) in (int, str) and isinstance(text, str) for key, text in checked.items()):
            return checked
    raise InputError(
        f"{owner}: labels cannot be {shown(labels)}: "
        "it takes a list of class names, or a dict of them by number"
    )


def _content_of_pairs(name: str, pairs: Any) -> CaseContent:
    wanted = "(TestSample, GroundTruth) pairs"
    if not isinstance(pairs, Iterable):
        raise InputError(f"TestCase {name!r} takes {wanted}, not {shown(pairs)}")
    samples, ground_truths = [], []
    for position, pair in enumerate(pairs.items() if isinstance(pairs, Mapping) else pairs):
        sample, truth = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (None, None)
        if not (isinstance(sample, TestSample) and isinstance(truth, GroundTruth)):
            raise InputError(
                f"TestCase {name!r} takes {wanted}, but item {position} is {shown(pair)}"
            )
        check_mirror(sample, truth)
        samples.append(sample)
        ground_truths.append(truth)
    stated = stated_ids(samples)
    ids = FrozenList(_keys_of_distinct(name, samples) if stated is None else stated)
    content = CaseContent(ids, Column.of(samples), Column.of(ground_truths))
    if stated is None:
        vars(content)["sample_keys"] = ids
    return content


def _keys_of_distinct(name: str, samples: list[TestSample]) -> list[str]:
    keys = list(map(content_key, samples))
    first: dict[str, int] = {}
    for position, key in enumerate(keys):
        if first.setdefault(key, position) != position:
            raise InputError(
                f"TestCase {name!r} holds {shown(samples[position])} twice, as items "
                f"{first[key]} and {position}: drop one, or give samples an `id` field"
            )
    return keys
