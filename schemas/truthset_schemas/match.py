"""The results of evaluating one sample."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import repeat
from typing import Any, Literal

from truthset_schemas.errors import InputError, shown
from truthset_schemas.frozen import NO_ENTRIES, FrozenDict, FrozenList
from truthset_schemas.plain import plain_dict

Status = Literal["matched", "false_positive", "false_negative", "ignored"]
STATUSES: tuple[Status, ...] = ("matched", "false_positive", "false_negative", "ignored")


def _set_number(owner: object, name: str, optional: bool) -> None:
    value = getattr(owner, name)
    if (type(value) is float and math.isfinite(value)) or (optional and value is None):
        return
    try:
        number = math.inf if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    if not (math.isfinite(number) or (optional and math.isnan(number))):
        wanted = "a finite number or None" if optional else "a finite number"
        raise InputError(
            f"{type(owner).__name__}.{name} cannot be {shown(value)}: it takes {wanted}"
        )
    object.__setattr__(owner, name, None if math.isnan(number) else number)


def _set_metrics(owner: Any) -> None:
    metrics = owner.metrics
    if type(metrics) is FrozenDict and not metrics:
        return
    try:
        if not isinstance(metrics, Mapping):
            raise InputError(f"it takes a dict of names and values, not {shown(metrics)}")
        object.__setattr__(owner, "metrics", plain_dict(metrics))
    except InputError as error:
        raise InputError(f"{type(owner).__name__}.metrics: {error}") from None


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


@dataclass(frozen=True)
class Match:
    """A prediction paired with a ground-truth object, or either one left unpaired.

    Raises `TruthsetError` if `source` and `target` are both None, `affinity` or `score` is not a
    finite number, or `metrics` is not a dict of plain data. A score of NaN becomes None.

    Attributes
    ----------
    source
        The prediction, or None for a false negative.
    target
        The ground-truth object, or None for a false positive.
    affinity
        The geometric similarity of the two, such as their IoU. It is 0 when one is absent.
    score
        The quality of the match, including its label. None if it is not scored.
    metrics
        Further values, by name.
    ignored
        Whether the match counts neither for nor against the model.
    state
        Bytes that the evaluator keeps with the match for `aggregate`. They are stored, but are not
        visible in SQL.
    labels
        The classes that the source and the target count under, where those are not their own
        `label`, as when classes are merged.

    Examples
    --------
    >>> Match("cat", None).status
    'false_positive'
    """

    source: Any = None
    target: Any = None
    affinity: float = 0.0
    score: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=lambda: NO_ENTRIES)
    _: KW_ONLY
    ignored: bool = False
    state: bytes | None = field(default=None, repr=False, compare=False)
    labels: tuple[str | None, str | None] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.source is None and self.target is None:
            raise InputError("Match.source and Match.target cannot both be None")
        _set_number(self, "affinity", optional=False)
        _set_number(self, "score", optional=True)
        _set_metrics(self)
        if self.labels is not None and not _is_pair(self.labels):
            raise InputError(
                f"Match.labels cannot be {shown(self.labels)}: it takes a tuple of the source's "
                "class and the target's"
            )

    @property
    def status(self) -> Status:
        """One of `matched`, `false_positive`, `false_negative` and `ignored`."""
        return status_of(self.source, self.target, self.ignored)


def status_of(source: Any, target: Any, ignored: bool) -> Status:
    if ignored:
        return "ignored"
    if source is None:
        return "false_negative"
    return "false_positive" if target is None else "matched"


@dataclass(frozen=True)
class SampleResult:
    """The return value of `Evaluator.evaluate_sample`. A score or metric of NaN becomes None.

    Raises `TruthsetError` if an item is not a `Match`, `score` is infinite or not a number, or
    `metrics` is not a dict of plain data.

    Attributes
    ----------
    matches
        The sample's matches, if the evaluator makes any.
    score
        One number that summarizes the sample, or None.
    metrics
        The sample's metrics, by name.

    Examples
    --------
    >>> SampleResult(score=float("nan"), metrics={"edits": 2})
    SampleResult(matches=[], score=None, metrics={'edits': 2})
    """

    matches: Sequence[Match] = ()
    score: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=FrozenDict)

    def __post_init__(self) -> None:
        matches = FrozenList(self.matches) if isinstance(self.matches, Iterable) else None
        if matches is None or not all(map(isinstance, matches, repeat(Match))):
            raise InputError(
                f"SampleResult.matches cannot be {shown(self.matches)}: it takes a list of Match"
            )
        object.__setattr__(self, "matches", matches)
        _set_number(self, "score", optional=True)
        _set_metrics(self)


@dataclass(frozen=True)
class SampleEvaluation:
    """One sample with its ground truth, its inference and the evaluator's result for it."""

    sample: Any
    ground_truth: Any
    inference: Any
    matches: Sequence[Match] = field(default_factory=FrozenList)
    score: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=FrozenDict)
    sample_id: str = ""

    @property
    def annotations(self) -> Any:
        """An alias of `ground_truth`, as soundevent names it."""
        return self.ground_truth

    @property
    def predictions(self) -> Any:
        """An alias of `inference`, as soundevent names it."""
        return self.inference
