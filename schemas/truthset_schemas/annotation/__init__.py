"""Annotations. `truthset.annotation` lists the public ones."""

from truthset_schemas.annotation.masks import *  # noqa: F403
from truthset_schemas.annotation.rotated import *  # noqa: F403
from truthset_schemas.annotation.shapes import *  # noqa: F403
