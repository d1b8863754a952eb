"""The same as `truthset.plot`."""

from truthset.plot import *  # noqa: F403
from truthset.plot import __all__ as __all__
