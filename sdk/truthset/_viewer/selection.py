"""The state of a page, which is all in its URL."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|\$(\w*)\$.*?\$\1\$|/\*.*?\*/|--.*|[\w.]+|[][()]""", re.DOTALL
)


@dataclass(frozen=True)
class Focus:
    """A class, a cell of a confusion matrix or an error type. A cell's absent side is None."""

    label: str | None = None
    true: str | None = None
    predicted: str | None = None
    error: str | None = None

    def __str__(self) -> str:
        if self.error is not None:
            return f"{self.error} errors"
        if self.label is not None:
            return f"class {self.label}"
        ends = ("nothing" if end is None else end for end in (self.true, self.predicted))
        return " taken for ".join(ends)


@dataclass(frozen=True)
class Selection:
    """A URL's query parameters.

    `where` and `case` slice everything. `label`, `true`, `predicted` and `error` are the focus,
    which drives the gallery and the pages of its samples.
    """

    where: str | None = None
    case: str | None = None
    baseline: str | None = None
    label: str | None = None
    true: str | None = None
    predicted: str | None = None
    error: str | None = None
    change: str | None = None
    order: str | None = None
    page: str | None = None
    plot: str | None = None

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> Selection:
        values = {field.name: query.get(field.name) for field in dataclasses.fields(cls)}
        values["where"] = (values["where"] or "").strip() or None
        return cls(**values)

    @property
    def slice(self) -> Selection:
        """Only the parameters that affect metrics."""
        return Selection(self.where, self.case)

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def query(self, **changes: Any) -> str:
        """Return the query string with some changes. The gallery returns to its first page."""
        changed = dataclasses.replace(self, **{"page": None, **changes})
        return f"?{urlencode(changed.parameters, quote_via=quote, errors='replace')}"

    @property
    def focus(self) -> Focus | None:
        """The focus. Of several in a URL, an error type comes first, and then a cell."""
        if self.error is not None:
            return Focus(error=self.error)
        if self.true is not None or self.predicted is not None:
            return Focus(true=self.true, predicted=self.predicted)
        return None if self.label is None else Focus(self.label)

    @property
    def shown_change(self) -> str:
        """Which of a comparison's changed samples its gallery has."""
        return "fixed" if self.change == "fixed" else "broken"

    def unfocused(self) -> str:
        """Return the query string without the focus."""
        return self.query(**vars(Focus()))

    def alone_in(self, cases: Container[str | None]) -> str:
        """Return the query string of one side of a comparison, which has these test cases."""
        return self.query(
            baseline=None, change=None, case=self.case if self.case in cases else None
        )

    def gallery_query(self, **focus: str | None) -> str:
        """Return the link to the samples of one class, confusion cell or error type."""
        return f"{self.query(**vars(Focus(**focus)))}#samples"

    def with_predicate(self, predicate: str) -> str:
        """Return the query string with a predicate added to the filter."""
        return self.with_conditions([*self.conditions, *split_conditions(predicate)]).query()

    @property
    def conditions(self) -> list[str]:
        """The conditions that the filter joins with AND."""
        return split_conditions(self.where) if self.where else []

    def with_conditions(self, conditions: Iterable[str]) -> Selection:
        """Return the selection with another filter."""
        return dataclasses.replace(self, where=" AND ".join(dict.fromkeys(conditions)) or None)


def split_conditions(predicate: str) -> list[str]:
    """Split a predicate at its top-level ANDs. If that is unsafe, bracket it as one condition."""
    parts, start, depth, can_split = [], 0, 0, True
    for token in _TOKEN.finditer(predicate):
        word = token[0].upper()
        depth += (word in ("(", "[", "CASE")) - (word in (")", "]", "END"))
        if word.startswith("--"):  # The filter is one line, so a comment would swallow additions.
            return split_conditions(predicate[: token.start()].strip() or "true")
        if not depth and word in ("OR", "BETWEEN"):
            can_split = False
        if not depth and word == "AND":
            parts.append(predicate[start : token.start()].strip())
            start = token.end()
    return [*parts, predicate[start:].strip()] if can_split else [f"({predicate})"]
