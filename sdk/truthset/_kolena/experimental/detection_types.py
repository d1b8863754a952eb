"""The types of the ready-made object detection workflow."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from truthset._kolena.evaluator import (
    EvaluatorConfiguration,
    MetricsTestCase,
    MetricsTestSample,
    MetricsTestSuite,
)
from truthset._kolena.model import define_workflow
from truthset_schemas import sample
from truthset_schemas.annotation.shapes import (
    LabeledBoundingBox,
    LabeledPolygon,
    ScoredLabel,
    ScoredLabeledBoundingBox,
    ScoredLabeledPolygon,
)
from truthset_schemas.errors import ParameterError, shown
from truthset_schemas.settings import FLAG, FRACTION

F1_OPTIMAL = "F1-Optimal"
_NAMESPACE = "object_detection."  # Stored names have no module, and these repeat their bases'.


def validate_strategy(strategy: object, owner: str | None = None, more: str = "") -> float | str:
    """Return a fixed threshold as a float, or else `F1_OPTIMAL`. `more` names other choices."""
    if isinstance(strategy, str) and strategy == F1_OPTIMAL:
        return strategy
    try:
        return float(FRACTION.validate("threshold_strategy", strategy))
    except ParameterError:
        problem = (
            f"cannot be {shown(strategy)}: it takes {F1_OPTIMAL!r}{more} or a number from 0 to 1"
        )
        raise ParameterError("threshold_strategy", problem, owner) from None


@dataclass(frozen=True)
class TestSample(sample.Image):
    """An image with metadata."""

    _namespace = _NAMESPACE
    metadata: sample.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class GroundTruth(sample.GroundTruth):
    """An image's objects. A prediction that matches one of `ignored_bboxes` does not count.

    `n_bboxes` is always the length of `bboxes`.
    """

    _namespace = _NAMESPACE
    bboxes: list[LabeledBoundingBox | LabeledPolygon]
    ignored_bboxes: list[LabeledBoundingBox | LabeledPolygon] = field(default_factory=list)
    n_bboxes: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_bboxes", len(self.bboxes))


@dataclass(frozen=True)
class Inference(sample.Inference):
    """An image's predictions. If it is `ignored`, neither they nor its objects count."""

    _namespace = _NAMESPACE
    bboxes: list[ScoredLabeledBoundingBox | ScoredLabeledPolygon]
    ignored: bool = False


_, TestCase, TestSuite, Model = define_workflow(
    "Object Detection", TestSample, GroundTruth, Inference
)


@dataclass(frozen=True)
class TestSampleMetricsSingleClass(MetricsTestSample):
    """An image's results when labels play no part. `thresholds` is the confidence threshold."""

    _namespace = _NAMESPACE
    TP: list[ScoredLabeledBoundingBox | ScoredLabeledPolygon]
    FP: list[ScoredLabeledBoundingBox | ScoredLabeledPolygon]
    FN: list[LabeledBoundingBox | LabeledPolygon]
    count_TP: int
    count_FP: int
    count_FN: int
    has_TP: bool
    has_FP: bool
    has_FN: bool
    ignored: bool
    max_confidence_above_t: float | None
    min_confidence_above_t: float | None
    thresholds: float


@dataclass(frozen=True)
class TestSampleMetrics(MetricsTestSample):
    """An image's results with several classes.

    `Confused` has the false positives that overlap a missed object of another class.
    `thresholds` has the confidence threshold of each class that is predicted in the image.
    """

    _namespace = _NAMESPACE
    TP: list[ScoredLabeledBoundingBox | ScoredLabeledPolygon]
    FP: list[ScoredLabeledBoundingBox | ScoredLabeledPolygon]
    FN: list[LabeledBoundingBox | LabeledPolygon]
    Confused: list[ScoredLabeledBoundingBox | ScoredLabeledPolygon]
    count_TP: int
    count_FP: int
    count_FN: int
    count_Confused: int
    has_TP: bool
    has_FP: bool
    has_FN: bool
    has_Confused: bool
    ignored: bool
    max_confidence_above_t: float | None
    min_confidence_above_t: float | None
    thresholds: list[ScoredLabel]


@dataclass(frozen=True)
class TestCaseMetricsSingleClass(MetricsTestCase):
    """A test case's results when labels play no part. `nIgnored` counts images."""

    _namespace = _NAMESPACE
    Objects: int
    Inferences: int
    TP: int
    FN: int
    FP: int
    nIgnored: int
    Precision: float
    Recall: float
    F1: float
    AP: float


@dataclass(frozen=True)
class ClassMetricsPerTestCase(MetricsTestCase):
    """One class's results in a test case. `nImages` counts the images with an object of it."""

    _namespace = _NAMESPACE
    Class: str
    nImages: int
    Threshold: float
    Objects: int
    Inferences: int
    TP: int
    FN: int
    FP: int
    Precision: float
    Recall: float
    F1: float
    AP: float


@dataclass(frozen=True)
class TestCaseMetrics(MetricsTestCase):
    """A test case's results with several classes.

    The means are over the classes that have a counted object or prediction.
    """

    _namespace = _NAMESPACE
    PerClass: list[ClassMetricsPerTestCase]
    Objects: int
    Inferences: int
    TP: int
    FN: int
    FP: int
    nIgnored: int
    macro_Precision: float
    macro_Recall: float
    macro_F1: float
    mean_AP: float
    micro_Precision: float
    micro_Recall: float
    micro_F1: float


@dataclass(frozen=True)
class TestSuiteMetrics(MetricsTestSuite):
    """The number of distinct images, the mean of the cases' AP, and a single class's threshold."""

    _namespace = _NAMESPACE
    n_images: int
    mean_AP: float
    threshold: float | None = None


@dataclass(frozen=True)
class ThresholdConfiguration(EvaluatorConfiguration):
    """The inclusive thresholds of one evaluation. Raises `TruthsetError` if one is invalid.

    Attributes
    ----------
    threshold_strategy
        The score from which a prediction counts, or `F1-Optimal` for the score that gives each
        class its best F1 on the suite's first test case. It does not affect AP.
    iou_threshold
        The IoU from which a prediction can match an object.
    min_confidence_score
        Predictions below this score are dropped before matching.
    multiclass
        Whether labels must match. By default, they must if there are several.
    """

    threshold_strategy: Literal["F1-Optimal"] | float = "F1-Optimal"
    iou_threshold: float = 0.5
    min_confidence_score: float = 0.0
    multiclass: bool | None = None

    def __post_init__(self) -> None:
        owner = type(self).__name__
        settings = {"iou_threshold": FRACTION, "min_confidence_score": FRACTION}
        settings |= {} if self.multiclass is None else {"multiclass": FLAG}
        for name, setting in settings.items():
            object.__setattr__(self, name, setting.validate(name, getattr(self, name), owner))
        strategy = validate_strategy(self.threshold_strategy, owner)
        object.__setattr__(self, "threshold_strategy", strategy)

    def display_name(self) -> str:
        """Return the settings in words."""
        kind = {None: "", True: "Multiclass, ", False: "SingleClass, "}[self.multiclass]
        return (
            f"{kind}Confidence Threshold: {self.threshold_strategy}, IoU: {self.iou_threshold}, "
            f"min confidence ≥ {self.min_confidence_score}"
        )
