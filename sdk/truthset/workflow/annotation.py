"""The same as `truthset.annotation`."""

from truthset.annotation import *  # noqa: F403
from truthset.annotation import __all__ as __all__
