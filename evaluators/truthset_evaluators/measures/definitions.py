"""The measures that an evaluator can declare, and their JSON form."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NoReturn

from truthset_schemas.errors import InputError, StoreError, shown


@dataclass(frozen=True, kw_only=True)
class Measure:
    """The definition of one metric. This is the base of the other classes here.

    Attributes
    ----------
    lower_is_better
        Which way is better. If it is left out, it is guessed from the name, with a warning.
    description
        What the metric means, for those who read the results.
    """

    lower_is_better: bool | None = None
    description: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.lower_is_better, bool | None):
            self._refuse("lower_is_better", "True or False")
        if not isinstance(self.description, str):
            self._refuse("description", "text")

    def _refuse(self, name: str, wanted: str) -> NoReturn:
        value = shown(getattr(self, name))
        raise InputError(f"{type(self).__name__}.{name} cannot be {value}: it takes {wanted}")

    def _set_float(self, name: str, wanted: str, low: float, high: float) -> None:
        value = getattr(self, name)
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (is_number and math.isfinite(value) and low <= value <= high):
            self._refuse(name, wanted)
        object.__setattr__(self, name, float(value))


@dataclass(frozen=True)
class SampleMeasure(Measure):
    """A measure over the samples' own metrics."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in _inputs(self).items():
            if not isinstance(value, str):
                self._refuse(name, "the name of one of the samples' metrics")


@dataclass(frozen=True)
class Sum(SampleMeasure):
    """The total of one of the samples' metrics, over the samples that have a value for it."""

    metric: str


@dataclass(frozen=True)
class Mean(SampleMeasure):
    """The mean of one of the samples' metrics, over the samples that have a value for it.

    True counts as 1, and False as 0.
    """

    metric: str


@dataclass(frozen=True)
class Ratio(SampleMeasure):
    """The total of one of the samples' metrics, divided by the total of another.

    A sample counts only if it has a value for both. The ratio is None if it would divide by 0.

    Examples
    --------
    >>> Ratio("edits", "words", lower_is_better=True).denominator
    'words'
    """

    numerator: str
    denominator: str


@dataclass(frozen=True)
class Quantile(SampleMeasure):
    """The `q` quantile of one of the samples' metrics, with `q` from 0 to 1.

    It is interpolated linearly between the two nearest values, as `numpy.quantile` does.
    """

    metric: str
    q: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_float("q", "a number from 0 to 1, such as 0.95", 0, 1)


@dataclass(frozen=True, kw_only=True)
class MatchMeasure(Measure):
    """A measure over the matches, which also has a value for each class."""

    lower_is_better: bool | None = False
    average: Literal["micro", "macro"] = "micro"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.average not in ("micro", "macro"):
            self._refuse("average", "'micro' or 'macro'")


@dataclass(frozen=True, kw_only=True)
class CountMeasure(MatchMeasure):
    """A ratio of counts of matches."""

    confidence_threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.confidence_threshold is not None:
            self._set_float("confidence_threshold", "a finite number", -math.inf, math.inf)


@dataclass(frozen=True, kw_only=True)
class Precision(CountMeasure):
    """The share of the predictions that are true positives, overall and for each class.

    A pair is a true positive unless its score is 0 or its labels differ. Then it is both a false
    positive and a miss. Ignored matches do not count.

    Attributes
    ----------
    average
        `micro` pools the counts of all classes. `macro` is the mean over the classes that have a
        prediction or a true object, in which an undefined value counts as 0.
    confidence_threshold
        The `score` from which a prediction counts, inclusive. By default, all do.
    """


@dataclass(frozen=True, kw_only=True)
class Recall(CountMeasure):
    """The share of the true objects that are found. Its options are those of `Precision`."""


@dataclass(frozen=True, kw_only=True)
class F1(CountMeasure):
    """The harmonic mean of precision and recall. Its options are those of `Precision`."""


@dataclass(frozen=True, kw_only=True)
class AveragePrecision(MatchMeasure):
    """The mean, over the true objects, of the precision at the confidence that finds each.

    An object that is never found adds 0. Every prediction needs a `score`. As in scikit-learn,
    nothing is interpolated, and equal scores share one threshold. For COCO's AP on your own
    geometry, use `DetectionEvaluator`.

    Attributes
    ----------
    average
        `macro` is the mean over the classes that have a true object. `micro` ranks the
        predictions of all classes together.
    """

    average: Literal["micro", "macro"] = "macro"


@dataclass(frozen=True)
class Computed(Measure):
    """A number that the evaluator's `aggregate` or `aggregate_labels` gives.

    Only its meaning is declared, so a slice of a stored evaluation needs the evaluator for it. In
    its name, `*` stands for any text, which declares a family such as `error_at_*`.

    Attributes
    ----------
    per_class
        The metric of each class that this one sums up, such as `f1` for `f1_macro`. By default,
        the one with the same name.
    is_average_precision
        Whether it is an average precision, whose interval allows for rare classes.
    """

    _: KW_ONLY
    per_class: str | None = None
    is_average_precision: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.per_class, str | None):
            self._refuse("per_class", "the name of a metric of each class")
        if not isinstance(self.is_average_precision, bool):
            self._refuse("is_average_precision", "True or False")


KINDS: dict[str, type[Measure]] = {
    cls.__name__: cls
    for cls in (Sum, Mean, Ratio, Quantile, Precision, Recall, F1, AveragePrecision, Computed)
}


def _inputs(measure: Measure) -> dict[str, Any]:
    names = ("metric", "numerator", "denominator")
    return {name: getattr(measure, name) for name in names if hasattr(measure, name)}


def inputs_of(measure: Measure) -> list[str]:
    """Return the names of the sample metrics that a measure reads."""
    return list(_inputs(measure).values())


def formula_of(measure: Measure) -> Measure:
    """Return the measure without its direction and description, which do not affect its value."""
    return dataclasses.replace(measure, lower_is_better=None, description="")


def to_json(measure: Measure) -> dict[str, Any]:
    """Return the form in which a store keeps a measure."""
    return {"kind": type(measure).__name__, **dataclasses.asdict(measure)}


def from_json(data: Mapping[str, Any]) -> Measure:
    """Undo `to_json`."""
    try:
        return KINDS[data["kind"]](**{key: value for key, value in data.items() if key != "kind"})
    except (KeyError, TypeError):
        raise StoreError(f"the stored measure {shown(data)} needs a later truthset") from None
