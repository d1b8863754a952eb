"""Score a model once, keep every match, ask anything later."""

from __future__ import annotations

from typing import TYPE_CHECKING

from truthset._core.version import __version__ as __version__
from truthset_schemas import lazy as _lazy
from truthset_schemas.data_object import DataObject
from truthset_schemas.errors import TruthsetError, TruthsetWarning
from truthset_schemas.match import Match, SampleEvaluation, SampleResult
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

if TYPE_CHECKING:
    from truthset import analysis as analysis
    from truthset import annotation as annotation
    from truthset import asset as asset
    from truthset import cocoapi as cocoapi
    from truthset import drawing as drawing
    from truthset import errors as errors
    from truthset import evaluators as evaluators
    from truthset import formats as formats
    from truthset import harness as harness
    from truthset import io as io
    from truthset import maite as maite
    from truthset import matching as matching
    from truthset import measures as measures
    from truthset import metrics as metrics
    from truthset import models as models
    from truthset import plot as plot
    from truthset import scene_graph as scene_graph
    from truthset import sound as sound
    from truthset import testing as testing
    from truthset import workflow as workflow
    from truthset._core.results.evaluation import Evaluation
    from truthset._core.running.accumulating.accumulator import Accumulator
    from truthset._core.running.evaluate import evaluate
    from truthset._core.running.merge import merge
    from truthset._core.running.stratify import stratify
    from truthset._core.store.store import Store
    from truthset._core.tasks import Task
    from truthset_evaluators.evaluator import Evaluator
    from truthset_schemas.cases import TestCase, TestSuite
    from truthset_schemas.models import Model, Predictions


__all__ = [
    "Accumulator",
    "Audio",
    "BaseVideo",
    "Composite",
    "DataObject",
    "Document",
    "Evaluation",
    "Evaluator",
    "GroundTruth",
    "Image",
    "ImagePair",
    "ImageText",
    "Inference",
    "Match",
    "Metadata",
    "Model",
    "PointCloud",
    "Predictions",
    "SampleEvaluation",
    "SampleResult",
    "Store",
    "Task",
    "TestCase",
    "TestSample",
    "TestSuite",
    "Text",
    "TruthsetError",
    "TruthsetWarning",
    "Video",
    "evaluate",
    "merge",
    "stratify",
]

if not TYPE_CHECKING:  # Type checkers should still catch misspelt names.
    _MODULES = (
        "analysis annotation asset cocoapi dataset drawing errors evaluators formats harness io"
    )
    _MODULES += " maite matching measures metrics models plot scene_graph sound testing workflow"
    _lazy.load_on_use(
        globals(),
        {name: f"truthset.{name}:" for name in _MODULES.split()}
        | _lazy.exports("truthset._core.results.evaluation", "Evaluation")
        | _lazy.exports("truthset._core.running.accumulating.accumulator", "Accumulator")
        | _lazy.exports("truthset._core.running.evaluate", "evaluate")
        | _lazy.exports("truthset._core.running.merge", "merge")
        | _lazy.exports("truthset._core.running.stratify", "stratify")
        | _lazy.exports("truthset._core.store.store", "Store")
        | _lazy.exports("truthset._core.tasks", "Task")
        | _lazy.exports("truthset_evaluators.evaluator", "Evaluator")
        | _lazy.exports("truthset_schemas.cases", "TestCase", "TestSuite")
        | _lazy.exports("truthset_schemas.models", "Model", "Predictions"),
    )

# What the schemas and the core offer, but a higher layer implements.
_lazy.provide("built_in_tasks", "truthset._tasks:BUILT_IN")
_lazy.provide("case_from_table", "truthset._core.from_table:case_from_table")
_lazy.provide("predictions_from_table", "truthset._core.from_table:predictions_from_table")
_lazy.provide("plot_display", "truthset._viewer.figures:notebook_bundle")
_lazy.provide("save_plot", "truthset._viewer.saving:save_plot")
_lazy.provide("evaluation_display", "truthset._viewer.notebook")
_lazy.provide("derived_views", "truthset.analysis._views:DerivedViews")
_lazy.provide("leaderboard", "truthset.analysis._leaderboard:leaderboard")
_lazy.provide("workflow_evaluator", "truthset._kolena.evaluator_adapter:adapt_stored")
