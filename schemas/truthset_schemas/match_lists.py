"""One sample's matches as a list for each field, which costs far less than an object for each."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from truthset_schemas.match import Match, SampleResult

_FEWEST_TO_PACK = 10  # With fewer, the lists cost more than the objects.


class MatchLists(NamedTuple):
    """The fields of some matches. Their values must be valid, for they are not checked again."""

    source: list[Any]
    target: list[Any]
    affinity: list[float]
    score: list[float | None]
    metrics: list[Any]
    ignored: list[bool]
    state: Sequence[bytes | None] = ()  # These two may be empty, if all are None.
    labels: Sequence[Any] = ()

    @classmethod
    def of(cls, matches: Sequence[Match]) -> MatchLists:
        if isinstance(matches, _Packed):
            return matches.lists
        states, labels = [match.state for match in matches], [match.labels for match in matches]
        return cls(
            [match.source for match in matches],
            [match.target for match in matches],
            [match.affinity for match in matches],
            [match.score for match in matches],
            [match.metrics for match in matches],
            [match.ignored for match in matches],
            states if states.count(None) < len(states) else (),
            labels if any(labels) else (),
        )

    def matches(self) -> list[Match]:
        matches = list(map(object.__new__, repeat(Match, len(self.source))))
        for match, source, target, affinity, score, metrics, ignored in zip(
            matches, *self[:6], strict=True
        ):
            fields = match.__dict__  # Twice as quick to fill as by `object.__setattr__`.
            fields["source"], fields["target"], fields["affinity"] = source, target, affinity
            fields["score"], fields["metrics"], fields["ignored"] = score, metrics, ignored
        for name, values in (("state", self.state), ("labels", self.labels)):
            for match, value in zip(matches, values, strict=False):
                match.__dict__[name] = value
        return matches


class _Packed(Sequence[Match]):
    def __init__(self, lists: MatchLists) -> None:
        self.lists = lists

    def __len__(self) -> int:
        return len(self.lists.source)

    def __iter__(self) -> Iterator[Match]:
        return iter(self.lists.matches())

    def __getitem__(self, index: Any) -> Any:
        return self.lists.matches()[index]


def packed(result: SampleResult) -> SampleResult:
    """Return the result with matches that are made again each time that they are read.

    Kept as objects, a run's matches would take the garbage collector longer than scoring takes.
    """
    if len(result.matches) < _FEWEST_TO_PACK or set(map(type, result.matches)) != {Match}:
        return result
    result = copy.copy(result)
    object.__setattr__(result, "matches", _Packed(MatchLists.of(result.matches)))
    return result
