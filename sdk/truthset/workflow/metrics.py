"""The same as `truthset.metrics`."""

from truthset.metrics import *  # noqa: F403
from truthset.metrics import __all__ as __all__
