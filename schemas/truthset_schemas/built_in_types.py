"""Imports the built-in data types that stored columns name, so that `find_class` sees them."""

from truthset_schemas import annotation, asset, novelty, sample, scene_graph, tracking
from truthset_schemas.sound import clips

__all__ = ["annotation", "asset", "clips", "novelty", "sample", "scene_graph", "tracking"]

sample.define_extras()
