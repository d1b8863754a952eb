"""Test cases and suites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np

from truthset_schemas.case_content import CaseContent as CaseContent
from truthset_schemas.case_content import content_of_pairs
from truthset_schemas.changes import Changes, changes_between
from truthset_schemas.errors import InputError, ParameterError, listed, require_name, shown
from truthset_schemas.frozen import FrozenDict, FrozenList
from truthset_schemas.lazy import provided
from truthset_schemas.provenance import Provenance, ReaderChoice, as_choices
from truthset_schemas.sample import GroundTruth, TestSample
from truthset_schemas.scalars import to_python_scalar

S = TypeVar("S", bound=TestSample, covariant=True)
G = TypeVar("G", bound=GroundTruth, covariant=True)
S1 = TypeVar("S1", bound=TestSample)
G1 = TypeVar("G1", bound=GroundTruth)


class Stamp(NamedTuple):
    """The stored version of a case or a suite. Names are unique only within a workflow."""

    workflow: str | None
    version: int


class TestCase(Sequence[tuple[S, G]], Generic[S, G]):
    """A named, immutable sequence of `(sample, ground_truth)` pairs. Creating one does no I/O.

    Indexing gives a pair, and slicing gives a test case.

    Raises `TruthsetError` if the name is blank, an item is not such a pair, or a sample appears
    twice.

    Parameters
    ----------
    name
        The case's name in results and in a store.
    test_samples
        `(TestSample, GroundTruth)` pairs, or a dict from sample to ground truth.
    description
        What the case is for.
    labels
        The class names that the case is labelled for: a dict by the class numbers that files and
        models use, or a list that counts from 0.
    reader_choices
        How your own reader read the files. Each evaluation of the case records these.

    Examples
    --------
    >>> from truthset import GroundTruth, Text
    >>> case = TestCase("greetings", [(Text("hi"), GroundTruth()), (Text("yo"), GroundTruth())])
    >>> case[1]
    (Text(text='yo'), GroundTruth())
    """

    __test__ = False

    def __init__(
        self,
        name: str,
        test_samples: Iterable[tuple[S, G]],
        *,
        description: str = "",
        labels: Mapping[Any, str] | Sequence[str] | None = None,
        reader_choices: Iterable[ReaderChoice] | None = None,
    ) -> None:
        self._name = require_name("TestCase", name)
        self._description = validate_description("TestCase", description)
        self._labels = as_label_names(f"TestCase {name!r}", labels)
        origin = Provenance(choices=as_choices("TestCase", reader_choices))
        self._content = content_of_pairs(name, test_samples, origin)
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

        Raises `TruthsetError` if the table cannot be read, a required field has no column, or a
        cell is invalid.

        Parameters
        ----------
        table
            A pandas or Polars DataFrame, an Arrow table, a DuckDB relation, a list of dicts, or the
            path of a CSV, Parquet or JSON Lines file or of a workbook.
        sample, ground_truth
            The classes to build from each row.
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
        """The case's name in results and in a store."""
        return self._name

    @property
    def description(self) -> str:
        """What the case is for."""
        return self._description

    @property
    def version(self) -> int | None:
        """The version in the store that it was saved to or loaded from, or None."""
        return self._stamp.version if self._stamp else None

    @property
    def labels(self) -> Mapping[int | str, str] | None:
        """The class names by class number, or None if none were given."""
        return self._labels

    @property
    def sample_ids(self) -> Sequence[str]:
        """Each sample's `id` field as text if those are unique, or else a hash of the sample."""
        return self._content.sample_ids

    @property
    def reader_choices(self) -> Sequence[ReaderChoice]:
        """How its files were read. This is empty for a case that comes from a store."""
        return list(self._content.provenance.choices)

    def diff(self, newer: TestCase[Any, Any]) -> Changes:
        """Return the samples that `newer` adds, removes, relabels or otherwise changes.

        The result has the lists `added`, `removed`, `relabelled` and `changed`, and is falsy if all
        are empty.

        Raises `TruthsetError` if `newer` is not a `TestCase`.
        """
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
        # Under the same name, a store would save the slice as the case's next version.
        start, stop, step = index.indices(len(self))
        name = f"{self.name}[{start}:{stop}{'' if step == 1 else f':{step}'}]"
        part = content.take(np.arange(start, stop, step))
        return case_from_content(name, part, self.labels, self.description)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TestCase):
            return NotImplemented
        mine, theirs = (
            (case.name, case.description, case.labels, len(case)) for case in (self, other)
        )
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
    """Return a test case around content that a reader has already validated."""
    case: TestCase[Any, Any] = TestCase(name, (), description=description, labels=labels)
    case._content, case._stamp = content, stamp
    return case


def content_of(case: TestCase[Any, Any]) -> CaseContent:
    return case._content


def cases_of(tests: TestCase[Any, Any] | TestSuite) -> list[TestCase[Any, Any]]:
    """Return a suite's cases, or a single case in a list."""
    return [tests] if isinstance(tests, TestCase) else list(tests)


def stamp_of(tests: TestCase[Any, Any] | TestSuite) -> Stamp | None:
    return tests._stamp


def stamped_suite(suite: TestSuite, stamp: Stamp) -> TestSuite:
    """Set the stored version of a newly created suite, and return it."""
    object.__setattr__(suite, "_stamp", stamp)
    return suite


def label_names(cases: Sequence[TestCase[Any, Any]]) -> Mapping[int | str, str] | None:
    """Return the cases' merged class names, or None if a case has none or two disagree."""
    names: dict[int | str, str] = {}
    for case in cases:
        if case.labels is None:
            return None
        if any(names.setdefault(number, name) != name for number, name in case.labels.items()):
            return None
    return FrozenDict(names)


@dataclass(frozen=True)
class TestSuite:
    """Test cases that are evaluated together. A sample that is in several is scored once.

    Raises `TruthsetError` if the name is blank, `test_cases` is not a list of `TestCase`, or two
    cases share a name.

    Examples
    --------
    >>> suite = TestSuite("roads", [TestCase("day", []), TestCase("night", [])])
    >>> [case.name for case in suite]
    ['day', 'night']
    """

    __test__ = False

    name: str
    test_cases: Sequence[TestCase[Any, Any]]
    description: str = field(default="", kw_only=True)
    _stamp: Stamp | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_name("TestSuite", self.name)
        validate_description("TestSuite", self.description)
        given = self.test_cases
        cases = FrozenList(given if isinstance(given, Iterable) else [given])
        if isinstance(given, TestCase) or not all(isinstance(case, TestCase) for case in cases):
            problem = f"cannot be {shown(given)}: it takes a list of TestCase"
            raise ParameterError("test_cases", problem, "TestSuite")
        if repeated := [name for name, n in Counter(case.name for case in cases).items() if n > 1]:
            raise InputError(
                f"TestSuite {self.name!r} has more than one case named {listed(repeated)}: "
                "give each its own name"
            )
        object.__setattr__(self, "test_cases", cases)

    @property
    def version(self) -> int | None:
        """The version in the store that it was saved to or loaded from, or None."""
        return self._stamp.version if self._stamp else None

    def diff(self, newer: TestSuite) -> dict[str, Changes]:
        """Return the `Changes` of each case that has any, by name. A missing case counts as empty.

        Raises `TruthsetError` if `newer` is not a `TestSuite`.
        """
        if not isinstance(newer, TestSuite):
            raise InputError(f"TestSuite.diff takes a TestSuite, not {shown(newer)}")
        old, new = ({case.name: case for case in suite} for suite in (self, newer))
        diffs = {name: changes_between(old.get(name, ()), new.get(name, ())) for name in old | new}
        return {name: changes for name, changes in diffs.items() if changes}

    def __iter__(self) -> Iterator[TestCase[Any, Any]]:
        return iter(self.test_cases)

    def __len__(self) -> int:
        return len(self.test_cases)


def validate_description(owner: str, description: object) -> str:
    if not isinstance(description, str):
        raise ParameterError("description", f"cannot be {shown(description)}: it takes text", owner)
    return description


def as_label_names(owner: str, labels: Any) -> FrozenDict[int | str, str] | None:
    """Return class names by number, from such a mapping or a list that counts from 0."""
    if labels is None:
        return None
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        entries = labels.items() if isinstance(labels, Mapping) else enumerate(labels)
        names = FrozenDict((to_python_scalar(key), label) for key, label in entries)
        if all(type(key) in (int, str) and isinstance(text, str) for key, text in names.items()):
            return names
    raise InputError(
        f"{owner}: labels cannot be {shown(labels)}: "
        "it takes a list of class names, or a dict of them by number"
    )
