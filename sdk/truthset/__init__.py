"""Score a model once, keep every match, ask anything later."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from truthset_schemas import providers as _providers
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
    from truthset import workflow as workflow
    from truthset._results.evaluation import Evaluation
    from truthset._running.evaluate import evaluate
    from truthset._running.merge import merge
    from truthset._running.stratify import stratify
    from truthset._store.store import Store
    from truthset_evaluators.evaluator import Evaluator
    from truthset_schemas.cases import TestCase, TestSuite
    from truthset_schemas.models import Model, Predictions

__version__ = "0.1.0"

_providers.provide("case_from_table", "truthset.formats._tables.objects")
_providers.provide("predictions_from_table", "truthset.formats._tables.objects")
__all__ = [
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

# These need NumPy and Arrow, so they load when first used.
_HOMES = {
    "Evaluation": "truthset._results.evaluation",
    "Evaluator": "truthset_evaluators.evaluator",
    "Model": "truthset_schemas.models",
    "Predictions": "truthset_schemas.models",
    "Store": "truthset._store.store",
    "TestCase": "truthset_schemas.cases",
    "TestSuite": "truthset_schemas.cases",
    "evaluate": "truthset._running.evaluate",
    "merge": "truthset._running.merge",
    "stratify": "truthset._running.stratify",
}
_MODULES = (
    "analysis",
    "annotation",
    "asset",
    "errors",
    "evaluators",
    "formats",
    "harness",
    "io",
    "maite",
    "matching",
    "measures",
    "models",
    "metrics",
    "plot",
    "scene_graph",
    "sound",
    "workflow",
)

if not TYPE_CHECKING:  # Type checkers should still catch misspelt names.

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"truthset.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'truthset' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
