"""Scene graphs: SGBench's functions on arrays, and the types that an evaluation uses.

Importing this loads nothing heavier than NumPy.
"""

from typing import TYPE_CHECKING

from truthset._tasks.scene_graph.masks import (
    load_layered_seg_mask,
    load_rgb_seg_mask,
    rgb2id,
    write_layered_seg_mask,
)
from truthset_evaluators.scene_graph.functions import (
    instance_recall,
    match_boxes,
    match_instances,
    match_masks,
    pair_recall,
    predicate_rank,
    recall,
    remap_triplets,
)
from truthset_schemas.lazy import exports, load_on_use
from truthset_schemas.scene_graph import Relation, SceneGraph, SceneGraphImage, SceneGraphPrediction

if TYPE_CHECKING:
    from truthset_evaluators.scene_graph.evaluator import SceneGraphEvaluator

load_on_use(globals(), exports("truthset_evaluators.scene_graph.evaluator", "SceneGraphEvaluator"))

__all__ = [
    "Relation",
    "SceneGraph",
    "SceneGraphEvaluator",
    "SceneGraphImage",
    "SceneGraphPrediction",
    "instance_recall",
    "load_layered_seg_mask",
    "load_rgb_seg_mask",
    "match_boxes",
    "match_instances",
    "match_masks",
    "pair_recall",
    "predicate_rank",
    "recall",
    "remap_triplets",
    "rgb2id",
    "write_layered_seg_mask",
]
