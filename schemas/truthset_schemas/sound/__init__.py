"""Recordings, and the sounds that are marked or predicted in them."""

from truthset_schemas.sound import clips, geometry, tags

__all__ = ["clips", "geometry", "tags"]
