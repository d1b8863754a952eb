"""What a page is about, which is all in its URL."""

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
    """A URL's parameters.

    `where` and `case` slice everything. `label`, `true`, `predicted`, `error` and `change` narrow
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
    def of(cls, query: Mapping[str, str]) -> Selection:
        """Read a URL's parameters."""
        given = {one.name: query.get(one.name) for one in dataclasses.fields(cls)}
        given["where"] = (given["where"] or "").strip() or None
        return cls(**given)

    @property
    def slice(self) -> Selection:
        """The part that every number depends on."""
        return Selection(self.where, self.case)

    @property
    def parameters(self) -> dict[str, str]:
        """What is set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def query(self, **changes: Any) -> str:
        """The end of a URL, after some changes. The gallery goes back to its first page."""
        changed = dataclasses.replace(self, **{"page": None, **changes})
        return f"?{urlencode(changed.parameters, quote_via=quote, errors='replace')}"

    def showing(self, **wanted: str | None) -> str:
        """The end of the URL whose gallery has the samples of one class, cell or type of error."""
        cleared = dict.fromkeys(("label", "true", "predicted", "error"))
        return f"{self.query(**cleared | wanted)}#samples"

    @property
    def narrowing(self) -> str | None:
        """In words, what the gallery is narrowed to."""
        if self.error is not None:
            return f"{self.error} errors"
        if self.true is not None or self.predicted is not None:
            ends = ("nothing" if one is None else one for one in (self.true, self.predicted))
            return " taken for ".join(ends)
        return None if self.label is None else f"class {self.label}"

    def narrowed(self, predicate: str) -> str:
        """The end of the URL whose filter has a predicate added."""
        conditions = dict.fromkeys([*self._conditions(), *conditions_in(predicate)])
        return self.query(where=" AND ".join(conditions))

    def has(self, condition: str) -> bool:
        """Whether a condition is one of those that clicks have joined."""
        return condition in self._conditions()

    def toggled(self, condition: str) -> str:
        """The end of the URL whose filter has a condition added, or taken out if it is there."""
        conditions = self._conditions()
        if condition in conditions:
            conditions.remove(condition)
        else:
            conditions.append(condition)
        return self.query(where=" AND ".join(conditions) or None)

    def _conditions(self) -> list[str]:
        return conditions_in(self.where) if self.where else []


def conditions_in(predicate: str) -> list[str]:
    """The parts that AND joins. What cannot be split safely is one part, in brackets."""
    parts, start, depth, is_plain = [], 0, 0, True
    for token in _TOKEN.finditer(predicate):
        word = token[0].upper()
        depth += (word in ("(", "[", "CASE")) - (word in (")", "]", "END"))
        if word.startswith("--"):  # The box has one line, so this would hide what is added.
            return conditions_in(predicate[: token.start()].strip() or "true")
        if not depth and word in ("OR", "BETWEEN"):
            is_plain = False
        if not depth and word == "AND":
            parts.append(predicate[start : token.start()].strip())
            start = token.end()
    return [*parts, predicate[start:].strip()] if is_plain else [f"({predicate})"]
