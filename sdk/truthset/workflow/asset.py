"""The same as `truthset.asset`."""

from truthset.asset import *  # noqa: F403
from truthset.asset import __all__ as __all__
