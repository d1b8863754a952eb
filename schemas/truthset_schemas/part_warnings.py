"""Warnings about the parts of a batch, which add up to those about the whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any


class CountedWarning(str):
    """A warning whose text is `message(total)`. Those of one `kind` in a batch's parts add up."""

    kind: str
    total: Any
    message: Callable[[Any], str]

    def __new__(cls, kind: str, total: Any, message: Callable[[Any], str]) -> CountedWarning:
        warning = super().__new__(cls, message(total))
        warning.kind, warning.total, warning.message = kind, total, message
        return warning

    def __reduce__(self) -> tuple[Any, ...]:
        return CountedWarning, (self.kind, self.total, self.message)


class PooledCheck(str):
    """Stands for the warnings, or the error, that `check` gives for the evidence of all parts."""

    evidence: Sequence[Any]
    check: Callable[[Any], list[str]]

    def __new__(cls, evidence: Sequence[Any], check: Callable[[Any], list[str]]) -> PooledCheck:
        pooled = super().__new__(cls)
        pooled.evidence, pooled.check = evidence, check
        return pooled

    def __reduce__(self) -> tuple[Any, ...]:
        return PooledCheck, (self.evidence, self.check)


def joined_warnings(warnings: Iterable[str]) -> list[str]:
    """Return the warnings of a batch's parts without repeats, and then the counted ones."""
    plain, counted, pooled = dict[str, None](), dict[str, CountedWarning](), []
    for warning in warnings:
        if isinstance(warning, PooledCheck):
            pooled.append(warning)
        elif not isinstance(warning, CountedWarning):
            plain[warning] = None
        elif first := counted.get(warning.kind):
            total = first.total + warning.total
            counted[first.kind] = CountedWarning(first.kind, total, first.message)
        else:
            counted[warning.kind] = warning
    found = pooled[0].check([item for one in pooled for item in one.evidence]) if pooled else []
    return [*plain, *(counted[kind] for kind in sorted(counted)), *found]
