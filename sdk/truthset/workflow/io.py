"""The same as `truthset.io`."""

from truthset.io import *  # noqa: F403
from truthset.io import __all__ as __all__
