"""Kolena's `kolena.workflow`, over the default store. The modules here have Kolena's names too."""

from truthset._kolena.timestamp import Timestamp
from truthset.workflow import annotation as annotation
from truthset.workflow import asset as asset
from truthset.workflow import io as io
from truthset.workflow import metrics as metrics
from truthset.workflow import plot as plot
from truthset.workflow.define_workflow import define_workflow
from truthset.workflow.evaluator import (
    Evaluator,
    EvaluatorConfiguration,
    MetricsTestCase,
    MetricsTestSample,
    MetricsTestSuite,
    ThresholdedMetrics,
)
from truthset.workflow.evaluator_function import (
    BasicEvaluatorFunction,
    EvaluationResults,
    TestCases,
    no_op_evaluator,
)
from truthset.workflow.model import Model
from truthset.workflow.test_case import TestCase
from truthset.workflow.test_run import TestRun, test
from truthset.workflow.test_suite import TestSuite
from truthset.workflow.workflow import Workflow
from truthset_schemas.data_object import DataObject
from truthset_schemas.plot import (
    AxisConfig,
    BarPlot,
    ConfusionMatrix,
    Curve,
    CurvePlot,
    Histogram,
    Plot,
)
from truthset_schemas.sample import (
    Audio,
    BaseVideo,
    Composite,
    Document,
    GroundTruth,
    Image,
    ImagePair,
    ImageText,
    Inference,
    Metadata,
    PointCloud,
    TestSample,
    Text,
    Video,
)

__all__ = [
    "Audio",
    "AxisConfig",
    "BarPlot",
    "BaseVideo",
    "BasicEvaluatorFunction",
    "Composite",
    "ConfusionMatrix",
    "Curve",
    "CurvePlot",
    "DataObject",
    "Document",
    "EvaluationResults",
    "Evaluator",
    "EvaluatorConfiguration",
    "GroundTruth",
    "Histogram",
    "Image",
    "ImagePair",
    "ImageText",
    "Inference",
    "Metadata",
    "MetricsTestCase",
    "MetricsTestSample",
    "MetricsTestSuite",
    "Model",
    "Plot",
    "PointCloud",
    "TestCase",
    "TestCases",
    "TestRun",
    "TestSample",
    "TestSuite",
    "Text",
    "ThresholdedMetrics",
    "Timestamp",
    "Video",
    "Workflow",
    "define_workflow",
    "no_op_evaluator",
    "test",
]
