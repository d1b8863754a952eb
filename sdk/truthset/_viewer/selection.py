"""The state of a page, which is all in its URL."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

_TOKEN = re.compile(
    r"""'[^']*'|"[^"]*"|\$(\w*)\$.*?\$\1\$|/\*.*?\*/|--.*|[\w.]+|[][()]""", re.DOTALL
)


@dataclass(frozen=True)
class Selection:
    """A URL's query parameters.

    `where` and `case` slice everything. `label`, `true`, `predicted`, `error` and `change` filter
    only the gallery. In a cell of a confusion matrix, the side that is None is the background.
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

    def gallery_query(self, **filters: str | None) -> str:
        """Return the link to the samples of one class, confusion cell or error type."""
        cleared = dict.fromkeys(("label", "true", "predicted", "error"))
        return f"{self.query(**cleared | filters)}#samples"

    @property
    def gallery_filter(self) -> str | None:
        """The gallery's filter in words, if it has one."""
        if self.error is not None:
            return f"{self.error} errors"
        if self.true is not None or self.predicted is not None:
            ends = ("nothing" if end is None else end for end in (self.true, self.predicted))
            return " taken for ".join(ends)
        return None if self.label is None else f"class {self.label}"

    def with_predicate(self, predicate: str) -> str:
        """Return the query string with a predicate added to the filter."""
        conditions = dict.fromkeys([*self._conditions(), *split_conditions(predicate)])
        return self.query(where=" AND ".join(conditions))

    def has(self, condition: str) -> bool:
        """Return whether a condition is one of those that the filter joins with AND."""
        return condition in self._conditions()

    def toggled(self, condition: str) -> str:
        """Return the query string with a condition added to the filter, or removed from it."""
        conditions = self._conditions()
        if condition in conditions:
            conditions.remove(condition)
        else:
            conditions.append(condition)
        return self.query(where=" AND ".join(conditions) or None)

    def _conditions(self) -> list[str]:
        return split_conditions(self.where) if self.where else []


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
