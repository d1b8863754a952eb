"""Sound events, under the names that bioacoustics knows.

A `Clip` is a `TestSample`, a `ClipAnnotation` a `GroundTruth`, a `ClipPrediction` an `Inference`,
an `EvaluationSet` a `TestCase` and a `ClipEvaluation` a `SampleEvaluation`.
"""

from truthset._core.results.evaluation import Evaluation
from truthset_evaluators.sound.evaluator import SoundEventEvaluator
from truthset_evaluators.sound.functions import compute_affinity, match_geometries
from truthset_schemas.match import Match, SampleEvaluation
from truthset_schemas.sound.clips import (
    Clip,
    ClipAnnotation,
    ClipPrediction,
    EvaluationSet,
    Feature,
    OperatingPoint,
    PredictedTag,
    Recording,
    SoundEvent,
    SoundEventAnnotation,
    SoundEventPrediction,
    Tag,
    Term,
)
from truthset_schemas.sound.geometry import (
    BoundingBox,
    Geometry,
    LineString,
    MultiLineString,
    MultiPoint,
    MultiPolygon,
    Point,
    Polygon,
    TimeInterval,
    TimeStamp,
)

ClipEvaluation = SampleEvaluation

__all__ = [
    "BoundingBox",
    "Clip",
    "ClipAnnotation",
    "ClipEvaluation",
    "ClipPrediction",
    "Evaluation",
    "EvaluationSet",
    "Feature",
    "Geometry",
    "LineString",
    "Match",
    "MultiLineString",
    "MultiPoint",
    "MultiPolygon",
    "OperatingPoint",
    "Point",
    "Polygon",
    "PredictedTag",
    "Recording",
    "SoundEvent",
    "SoundEventAnnotation",
    "SoundEventEvaluator",
    "SoundEventPrediction",
    "Tag",
    "Term",
    "TimeInterval",
    "TimeStamp",
    "compute_affinity",
    "match_geometries",
]
